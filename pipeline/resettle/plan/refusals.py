"""Why a pod is not evicted, in a stable word and in words for people."""

from resettle.refusal import Reason, Refusal

# Where several pods could mend a finding, the one that got furthest speaks for it.
PROGRESS: tuple[str, ...] = tuple(Reason)


NO_CANDIDATE = Refusal(
    Reason.PROTECTED,
    "no pod that could mend it is one that the policy may evict for this rule",
    "widen the rule's namespaces or labelSelector, or give the other pods the same constraint",
)
LEFT_OUT = Refusal(
    Reason.PROTECTED, "this plan leaves its namespace out", "plan for its namespace too"
)
NOT_TRIED = Refusal(Reason.UNKNOWN, "the search ended before it", "plan again once this is applied")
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
ONLY_ON_SPOT = Refusal(
    Reason.NO_GAIN,
    "it is its workload's last pod off spot nodes, and its replacement could land on one",
    "give it a node affinity for on-demand nodes, or set resettle.toSpot to allow",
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


def of_surge(refusal: Refusal, could_wait: bool) -> Refusal:
    remedy = refusal.remedy
    if could_wait and refusal.may_wait_pending and refusal.lacks_room:
        remedy += "; resettle.surge.waitForNode lets an autoscaler add one"
    message = f"while the old pod runs, {refusal.message}"
    return refusal._replace(message=message, remedy=remedy, may_wait_pending=False)


def unannounced(reason: Reason, harm: str) -> Refusal:
    return Refusal(reason, f"{harm}, which the plan did not say", "plan again")


def invites_preemption(pod: str) -> Refusal:
    message = f"with it gone, the Pending pod {pod} could preempt others"
    return Refusal(Reason.NO_PLACE, message, f"add a node for {pod}")


def no_room(filters: dict[str, int]) -> Refusal:
    return Refusal(
        Reason.NO_PLACE,
        "moving the pods that may make way for it would not make it fit",
        "add a node that passes these filters, or lower its requests",
        filters,
    )
