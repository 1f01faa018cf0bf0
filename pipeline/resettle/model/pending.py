"""Why a pod stays Pending, and what would mend that."""

import numpy as np

from resettle.model.arrays import Mask, has_any
from resettle.model.cluster import ClusterModel
from resettle.model.constraints import ZONE
from resettle.model.growth import LIMIT
from resettle.model.scheduler import Scheduler
from resettle.refusal import Refusal

ROOM = "room"
LACK_OF_NODES = (ROOM, "nodes")  # the reasons that more nodes would do away with
_DISK = Refusal(
    "volume",
    "its volume cannot be used on any node that is left",
    "keep a replica elsewhere, or use storage that spans zones",
)
_UNSUITED = Refusal(
    "nodes",
    "no node that is left suits its node selector, node affinity and tolerations",
    "add such a node elsewhere, or widen those rules",
)
_COUNTS_LOST_DOMAIN = Refusal(
    "lost-domain",
    "its hard spread constraint still counts the lost nodes",
    "set nodeTaintsPolicy: Honor on it, or make it ScheduleAnyway",
)
BEYOND_NODES = (_DISK.reason, _COUNTS_LOST_DOMAIN.reason)  # no room anywhere would mend these
# The cause is the first filter after which no node is left, so those that last longest lead.
# A remedy starts with what can be done to the cluster, and has a change to the pod after ", or ".
_BY_FILTER = {
    "VolumeBinding": _DISK,
    "VolumeZone": _DISK,
    "NodeName": Refusal(
        "nodes", "it is pinned to one node", "keep that node, or take nodeName out of its template"
    ),
    "NodeAffinity": _UNSUITED,
    "TaintToleration": _UNSUITED,
    "NodeUnschedulable": Refusal("nodes", "the nodes that suit it are cordoned", "uncordon one"),
    "PodTopologySpread": Refusal(
        "nodes",
        "its hard spread constraint allows no node that suits it",
        "add a node in its emptiest domain, or make it ScheduleAnyway",
    ),
    "InterPodAntiAffinity": Refusal(
        "nodes",
        "required anti-affinity rules out each node that suits it",
        "add a node in another domain, or make the rule a preferred one",
    ),
    "InterPodAffinity": Refusal(
        "nodes",
        "no node that suits it is beside the pods that it requires",
        "bring those pods back, or make the rule a preferred one",
    ),
    "NodePorts": Refusal(
        "nodes", "its host port is taken on each node that suits it", "add a node"
    ),
    "VolumeRestrictions": Refusal(
        "nodes", "another pod holds its claim", "give it a claim of its own"
    ),
    "NodeVolumeLimits": Refusal(
        "nodes", "each node that suits it is at its attach limit", "add a node"
    ),
}


def why_pending(scheduler: Scheduler, row: int) -> Refusal:
    """Why no node takes it, and why no group adds one that would."""
    own = _why_no_node(scheduler, row)
    obstacle = scheduler.growth and scheduler.growth.obstacle(row)
    if not obstacle:
        return own
    message = f"{own.message}, and {obstacle.message}"
    limit = obstacle.message if obstacle.reason == LIMIT else None
    return own._replace(message=message, remedy=obstacle.remedy or own.remedy, limit=limit)


def _why_no_node(scheduler: Scheduler, row: int) -> Refusal:
    cluster, changes = scheduler.cluster, scheduler.cluster.nodes.changes
    left = ~(changes.lost | changes.removed)
    if not has_any(left):
        return Refusal("nodes", "no node is left", "add nodes elsewhere")
    rejected = scheduler.filters.rejected(row)
    refusal = _first_obstacle(cluster, row, left, dict(rejected))
    if refusal.reason == _DISK.reason or not cluster.volumes.claims(row):
        return refusal
    others = [nodes for name, nodes in rejected.items() if _BY_FILTER.get(name) is not _DISK]
    return (
        _tied(scheduler, row, left, refusal) if has_any(left & ~np.any(others, axis=0)) else refusal
    )


def _tied(scheduler: Scheduler, row: int, left: Mask, there: Refusal) -> Refusal:
    """Some node would take it but for its volumes."""
    cluster = scheduler.cluster
    volumes, zones = cluster.volumes, cluster.nodes.topology(ZONE)
    claim = min(volumes.claims(row), key=lambda each: np.count_nonzero(volumes.reach_of(each)))
    nodes = np.flatnonzero(left & volumes.reach_of(claim))
    names = [zones.names[each] for each in np.flatnonzero(zones.count(nodes))]
    is_zonal = len(nodes) > 1 or np.count_nonzero(zones.of_node == zones.of_node[nodes[0]]) == 1
    place = f"in zone {' or '.join(names)}"
    if not (names and is_zonal):
        place, is_zonal = f"on {cluster.nodes.names[nodes[0]]}", False
    why = "no node suits it" if there.message == _UNSUITED.message else there.message
    volume = f"the volume of its claim {claim.name.partition('/')[2]}"
    if there.filters:
        allowing = zones.count(nodes[scheduler.filters.zones_allowing(row)[nodes]])
        if is_zonal and allowing.any():
            where = " or ".join(zones.names[each] for each in np.flatnonzero(allowing))
            remedy = f"add a node that suits it in zone {where}, or move its data"
            there = there._replace(remedy=remedy)
        elif there.remedy.startswith("add "):  # no new node could both take it and reach its volume
            _, joint, change = there.remedy.partition(", or ")
            there = there._replace(remedy=f"move its data{joint}{change}")
    return there._replace(message=f"{volume} can be used only {place}, where {why}")


def _first_obstacle(
    cluster: ClusterModel, row: int, left: Mask, rejected: dict[str, Mask]
) -> Refusal:
    for name, refusal in _BY_FILTER.items():
        if name not in rejected:
            continue
        if not has_any(passing := left & ~rejected.pop(name)):
            if name == "PodTopologySpread" and _counts_lost_domain(cluster, row):
                refusal = _COUNTS_LOST_DOMAIN
            elif name == "NodePorts":
                refusal = _port_taken(cluster, row, left) or refusal
            return refusal._replace(filters={name: int(np.count_nonzero(left))})
        left = passing
    return _no_room(cluster, row, left, rejected)


def _port_taken(cluster: ClusterModel, row: int, nodes: Mask) -> Refusal | None:
    for port in cluster.specs[row].ports:
        users = cluster.specs.clashing(port)
        for user in users[np.append(nodes, False)[cluster.ledger.held_on(users)]].tolist():
            holder = cluster.pods.identity(pod := cluster.pods.pod_of(user))
            message = (
                f"its host port {port.number} is taken on each node that suits it, "
                f"as by {holder.namespace}/{holder.workload}"
            )
            return _BY_FILTER["NodePorts"]._replace(message=message, pod=pod)
    return None


def _counts_lost_domain(cluster: ClusterModel, row: int) -> bool:
    spreads = cluster.constraints.spreads(row, cluster.specs[row], cluster.profile(row), hard=True)
    nodes = cluster.nodes
    return any(
        each.min_domains
        <= nodes.changes.remember(nodes.domains_up, each.topology)
        < each.topology.size
        for each in spreads
    )


def _no_room(cluster: ClusterModel, row: int, allowed: Mask, rejected: dict[str, Mask]) -> Refusal:
    lacking = [
        name
        for name in cluster.specs.resources
        if has_any(allowed & rejected.get(f"NodeResourcesFit ({name})", False))
    ]
    message = f"no node that it may use has the {' or '.join(lacking) or 'room'} to spare"
    resources = [resource for resource, _ in cluster.specs[row].requests]
    offered = cluster.ledger.allocatable[resources]
    fitting = (offered // cluster.specs.amounts(row)[resources, None]).min(axis=0) * allowed
    fitting = fitting[: cluster.nodes.listed]
    if not fitting.any():
        return Refusal(ROOM, message, "add a larger node, or lower its requests")
    model = cluster.nodes.names[int(np.argmax(fitting))].partition("+")[0]
    return Refusal(ROOM, message, f"add nodes; try --add {model}=COUNT")
