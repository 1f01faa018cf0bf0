"""Why a pod stays Pending, and what would mend that."""

import numpy as np

from resettle.model.arrays import Mask
from resettle.model.cluster import ClusterModel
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
# The cause is the first filter after which no node is left, so those that last longest lead.
_BY_FILTER = {
    "VolumeBinding": _DISK,
    "VolumeZone": _DISK,
    "NodeName": Refusal("nodes", "it is pinned to one node", "take nodeName out of its template"),
    "NodeAffinity": _UNSUITED,
    "TaintToleration": _UNSUITED,
    "NodeUnschedulable": Refusal("nodes", "the nodes that suit it are cordoned", "uncordon one"),
    "PodTopologySpread": Refusal(
        "nodes",
        "its hard spread constraint allows no node that suits it",
        "make it ScheduleAnyway, or raise its maxSkew",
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
    if not left.any():
        return Refusal("nodes", "no node is left", "add nodes elsewhere")
    rejected = scheduler.filters.rejected(row)
    for name, refusal in _BY_FILTER.items():
        passing = left & ~rejected.pop(name, ~cluster.nodes.all)
        if not passing.any():
            is_lost = name == "PodTopologySpread" and _counts_lost_domain(cluster, row)
            return _COUNTS_LOST_DOMAIN if is_lost else refusal
        left = passing
    return _no_room(cluster, row, left, rejected)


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
        if (allowed & rejected.get(f"NodeResourcesFit ({name})", False)).any()
    ]
    message = f"no node that it may use has the {' or '.join(lacking) or 'room'} to spare"
    resources = [resource for resource, _ in cluster.specs[row].requests]
    offered = cluster.ledger.allocatable[resources].T
    fitting = (offered // cluster.specs.amounts(row)[resources]).min(axis=1) * allowed
    fitting = fitting[: cluster.nodes.listed]
    if not fitting.any():
        return Refusal(ROOM, message, "add a larger node, or lower its requests")
    model = cluster.nodes.names[int(np.argmax(fitting))].partition("+")[0]
    return Refusal(ROOM, message, f"add nodes; try --add {model}=COUNT")
