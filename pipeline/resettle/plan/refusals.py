"""Why a pod is not evicted, in a stable word and in words for people."""

from resettle.model.cluster import ClusterModel
from resettle.model.forecast import Cause, Miss
from resettle.refusal import Reason, Refusal

# Where several pods could mend a finding, the one that got furthest speaks for it.
PROGRESS: tuple[str, ...] = tuple(Reason)


_PROTECTION_REMEDIES = {
    "Terminating": "wait until it has gone",
    "MirrorPods": "change the manifest on its node",
    "OwnerlessPods": "move the pod by hand, or give it a controller",
    "NodeNotReady": "mend or remove the node",
    "OptOut": "remove the annotation, or list it under resettle.ignoredOptOuts",
    "PodsWithLocalStorage": "add PodsWithLocalStorage to podProtections.defaultDisabled, "
    "or name the volume under resettle.disposableVolumes",
    "PodsWithoutPDB": "give the workload a disruption budget",
    "SystemCriticalPods": "add SystemCriticalPods to podProtections.defaultDisabled, "
    "or set resettle.surge.criticalPods if it can be surged",
    "DaemonSetPods": "add DaemonSetPods to podProtections.defaultDisabled",
    "FailedBarePods": "add FailedBarePods to podProtections.defaultDisabled",
    "PodsWithPVC": "take PodsWithPVC out of podProtections.extraEnabled, "
    "or set ignorePvcPods to false where the policy extends another",
    "PodsWithResourceClaims": "take PodsWithResourceClaims out of podProtections.extraEnabled",
}

NO_CANDIDATE = Refusal(
    Reason.PROTECTED,
    "no pod that could mend it is one that the policy may evict for this rule",
    "widen the rule's namespaces or labelSelector, or give the other pods the same constraint",
)
ALREADY_MOVED = Refusal(
    Reason.NO_GAIN,
    "the pods that could mend it are already moved by this plan",
    "plan again once their replacements run",
)
ROOM_TAKEN = Refusal(
    Reason.NO_PLACE,
    "other Pending pods would take the room as it came free",
    "add a node, or give it a critical priority class, so that the scheduler keeps room for it",
)
COMES_BACK = Refusal(
    Reason.NO_GAIN,
    "its template sets nodeName, so its replacement would come straight back",
    "take nodeName out of the template",
)
MENDS_ITSELF = Refusal(
    Reason.NO_GAIN,
    "it is left to a pod that is Pending or already being replaced",
    "look again once that pod runs",
)
MOVED_FOR_ANOTHER = Refusal(
    Reason.NO_GAIN,
    "the pod is evicted for another finding, and this is expected to hold of its replacement too",
    "add a node that suits it better",
)
NOT_CERTAIN = Refusal(
    Reason.NO_GAIN,
    "the move rests on the scheduler's scores, and the policy asks for certain moves only",
    "make the rule a required one, or unset resettle.certainMovesOnly",
)
NEEDED_NEARBY = Refusal(
    Reason.NO_GAIN,
    "another pod's required affinity needs it where it is",
    "add a node that suits both, or move that pod first",
)
ONLY_TOGETHER = Refusal(
    Reason.NO_GAIN,
    "a required pod affinity ties it to other pods, and they can only move together",
    "enable RemovePodsViolatingInterPodAffinity",
)
WAITS_FOR_TERMINATING = Refusal(
    Reason.NO_GAIN,
    "it will fit once the pods that are terminating have gone",
    "wait until they have",
)
STUCK_SIBLING = Refusal(
    Reason.UNKNOWN,
    "a pod of the same owner is unschedulable, for a cause that the model does not see",
    "see that pod's events",
)


def furthest(found: list[Refusal]) -> Refusal:
    return max(found, key=lambda each: (PROGRESS.index(each.reason), each.may_wait_pending))


def combined(found: list[Refusal]) -> Refusal:
    """One that holds until all of them are dealt with."""
    return found[0]._replace(
        message="; also, ".join(dict.fromkeys(each.message for each in found)),
        remedy="; and ".join(dict.fromkeys(each.remedy for each in found)),
        filters=found[-1].filters,
    )


def of_surge(refusal: Refusal) -> Refusal:
    remedy = refusal.remedy
    if refusal.may_wait_pending and refusal.lacks_room:
        remedy += "; resettle.surge.waitForNode lets an autoscaler add one"
    message = f"while the old pod runs, {refusal.message}"
    return refusal._replace(message=message, remedy=remedy, may_wait_pending=False)


def invites_preemption(pod: str) -> Refusal:
    message = f"with it gone, the Pending pod {pod} could preempt others"
    return Refusal(Reason.NO_PLACE, message, f"add a node for {pod}")


def protected(protection: str, message: str) -> Refusal:
    remedy = _PROTECTION_REMEDIES.get(protection, f"change DefaultEvictor's {protection}")
    return Refusal(Reason.PROTECTED, message, remedy)


def no_place(filters: dict[str, int], *, may_wait_pending: bool = False) -> Refusal:
    remedy = "add a node that passes these filters, or loosen the rule behind them"
    message = "no node would take its replacement"
    refusal = Refusal(Reason.NO_PLACE, message, remedy, filters, may_wait_pending=may_wait_pending)
    if refusal.lacks_room:
        return refusal._replace(remedy="it needs a new node, or room on one that suits it")
    return refusal


def no_room(filters: dict[str, int]) -> Refusal:
    return Refusal(
        Reason.NO_PLACE,
        "evicting less important pods would not make it fit",
        "add a node that passes these filters, or lower its requests",
        filters,
    )


def from_miss(miss: Miss, cluster: ClusterModel, harmed: str | None) -> Refusal:
    """`harmed` is the rule, if any, that a landing on the node that the miss names makes worse."""
    filters = miss.filters or {}
    if miss.cause is Cause.NO_NODE:
        return no_place(filters, may_wait_pending=True)
    if miss.cause is Cause.PREEMPTS or miss.node is None:
        return Refusal(
            Reason.NO_PLACE,
            "its replacement would preempt other pods",
            "add a node, or free room on one that suits it",
            filters,
        )
    name = cluster.nodes.names[miss.node]
    effect = f"makes {harmed} worse" if harmed else "mends nothing"
    if miss.cause is Cause.NO_WANTED_NODE and filters:
        return Refusal(
            Reason.NO_GAIN,
            f"its replacement could only land where it {effect}, as on {name}; "
            f"the nodes that would help are ruled out",
            "make a node that would help pass these filters",
            filters,
        )
    if miss.cause is Cause.NO_WANTED_NODE:
        message = f"wherever its replacement landed, it {effect}, as on {name}"
        return Refusal(Reason.NO_GAIN, message, "add a node, or loosen one of the rules")
    why = "scores only a sample of the nodes, and " if miss.cause is Cause.SAMPLED else ""
    return Refusal(
        Reason.NO_GAIN,
        f"the scheduler {why}may put its replacement on {name}, where it {effect}",
        "give the pods a rule that steers the scheduler, or pass --scheduler-config if it differs",
    )
