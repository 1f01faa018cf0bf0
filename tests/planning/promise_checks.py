"""The promises about outages, harm and empty nodes, checked on manifests.

Nothing here imports resettle, so that a fault in its rules cannot hide itself.
"""

from collections import Counter
from typing import NamedTuple

from tests.builders import ZONE
from tests.planning.promised_worlds import (
    CONTROL_PLANE,
    OPT_OUT,
    SPOT,
    is_ready,
    name_of,
    selects,
    workload_of,
)


class Going(NamedTuple):
    pod: str
    is_surged: bool
    node: str  # where its replacement lands


def make_moves(world, moves):
    """Makes them all at once. Yields each workload that is harmed, and the harm."""
    pods = {move: world.get("Pod", move.pod) for move in moves}
    evicted = [pod for move, pod in pods.items() if not move.is_surged]
    served, off_spot = _ready_behind(world), _off_spot(world)
    during = [pod for pod in world.all("Pod") if is_ready(pod) and pod not in evicted]
    for pod in filter(is_ready, evicted):
        if not any(workload_of(each) == workload_of(pod) for each in during):
            yield workload_of(pod), "workload dark"
    for budget in world.all("PodDisruptionBudget"):
        lost = sum(is_ready(pod) and workload_of(pod) == name_of(budget) for pod in evicted)
        if lost > budget["status"]["disruptionsAllowed"]:
            yield name_of(budget), "budget broken"
    for move, pod in pods.items():
        template = world.owner_of(pod)["spec"]["template"]["spec"]
        if template["containers"][0]["image"] != pod["spec"]["containers"][0]["image"]:
            yield workload_of(pod), "image deployed"
        if any(
            m["mountPath"] == "/data" for m in template["containers"][0].get("volumeMounts", ())
        ):
            yield workload_of(pod), "data lost"
        world.replace(pod, move.node)
    afterwards = _ready_behind(world)
    for service, before in served.items():
        if before and (all(pod in evicted for pod in before) or not afterwards[service]):
            yield workload_of(before[0]), "Service dark"
    for name in off_spot - _off_spot(world):
        yield name, "only on spot"


def losses(world, empty, is_consolidation):
    """What would be lost if these nodes were deleted."""
    for pod in world.all("Pod"):
        if pod["spec"]["nodeName"] in empty:
            if world.owner_of(pod)["kind"] != "DaemonSet":
                yield "a pod"
            elif is_consolidation and pod["metadata"]["annotations"] == OPT_OUT:
                yield "a daemon pod that opted out"
    for volume in (each for each in world.all("PersistentVolume") if "local" in each["spec"]):
        (term,) = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
        if term["matchExpressions"][0]["values"][0] in empty:
            yield "a volume"
    if any(CONTROL_PLANE in world.get("Node", name)["metadata"]["labels"] for name in empty):
        yield "the control plane"
    if is_consolidation and empty:
        left = [node for node in world.all("Node") if name_of(node) not in empty]
        yield from _lost_needs(world, left)


def _lost_needs(world, left):
    if not any(node["status"]["allocatable"]["cpu"] == "32" for node in left):
        yield "the node of the CronJob"
    pools = Counter(
        (node["metadata"]["labels"].get("pool"), node["metadata"]["labels"][ZONE]) for node in left
    )
    if not (pools["reserved", "a"] and pools["reserved", "b"]):
        yield "a zone of the reserved pool"
    names = set(map(name_of, left))
    for budget in (each for each in world.all("PodDisruptionBudget") if name_of(each) == "store"):
        daemons = [pod for pod in world.all("Pod") if workload_of(pod) == "store"]
        if sum(p["spec"]["nodeName"] in names for p in daemons) < budget["spec"]["minAvailable"]:
            yield "the budget of the daemon"


def _ready_behind(world):
    ready = list(filter(is_ready, world.all("Pod")))
    return {
        name_of(service): [pod for pod in ready if selects(service["spec"]["selector"], pod)]
        for service in world.all("Service")
    }


def _off_spot(world):
    spot = {name_of(node) for node in world.all("Node") if selects(SPOT, node)}
    pods = filter(is_ready, world.all("Pod"))
    return {workload_of(pod) for pod in pods if pod["spec"]["nodeName"] not in spot}
