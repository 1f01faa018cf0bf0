"""What a trial did to each workload."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from resettle.model.arrays import NOWHERE
from resettle.simulate.causes import why_pending
from resettle.simulate.controllers import Cause, Member
from resettle.simulate.trial import Trial

_HELD_BACK = Cause(
    "its StatefulSet makes it only once the pods before it are Ready",
    "set podManagementPolicy: Parallel",
)
_ON_LOST_NODE = Cause(
    "it tolerates an unreachable node, and is scheduled onto one",
    "narrow its tolerations",
)
_LATE = Cause(
    "its replacement waits until the pod on the lost node is deleted",
    "delete the node, or taint it node.kubernetes.io/out-of-service",
)


class Impact(NamedTuple):
    """docs/reference/simulate.md says what each field means."""

    failure: str
    namespace: str
    workload: str
    replicas: int
    ready: int
    lost: int
    preempted: int
    ready_left: int
    placed: int
    waits_for_deletion: int
    pending: int
    pending_before: int
    not_recreated: int
    unknown: int
    goes_dark: bool
    stays_dark: bool
    below_budget: str | None
    is_finding: bool
    why: str
    remedy: str

    @property
    def missing(self) -> int:
        """How many pods fewer it ends with, or may."""
        return max(self.pending - self.pending_before, 0) + self.not_recreated + self.unknown


def impacts(trial: Trial, failure: str) -> Iterator[Impact]:
    """One for each workload that lost a pod, was to gain one, or had a Pending one placed."""
    members = trial.controllers.members
    touched: dict[tuple[str, str], list[Member]] = defaultdict(list)
    for pod in sorted({*trial.rows, *trial.refused}):
        member = members[pod]
        has_changed = pod in trial.lost or member.is_new or trial.node_of(pod) != NOWHERE
        if has_changed and (pod in trial.lost or not member.belongs_to_node):
            touched[member.namespace, member.workload].append(member)
    for key, changed in touched.items():
        yield _impact(trial, failure, trial.controllers.workloads[key], changed)


def _impact(trial: Trial, failure: str, everyone: list[Member], changed: list[Member]) -> Impact:
    known: dict[Hashable, Cause] = {}
    fates = [_fate(trial, member, known) for member in changed]
    counts = Counter(fate for fate, _ in fates)
    lost = [member for member in changed if member.pod_id in trial.lost]
    waiting = {each.pod_id for each in everyone if each.node_name is None and not each.is_new}
    still_waiting = len(waiting.difference(each.pod_id for each in changed))
    ready = sum(member.is_ready for member in everyone)
    ready_left = ready - sum(member.is_ready for member in lost)
    goes_dark = ready > 0 and ready_left == 0 and not everyone[0].is_job
    broken = [
        trial.controllers.budgets[budget].name
        for member in lost
        for budget in trial.controllers.budgets_of.get(member.pod_id, ())
        if member.is_ready and trial.spare(budget) < 0
    ]
    preemptors = [trial.preempted[each.pod_id] for each in lost if each.pod_id in trial.preempted]

    causes = [cause for fate, cause in fates if cause and fate != "placed"]
    if preemptors:
        by = f"{preemptors[0].namespace}/{preemptors[0].workload}"
        causes.insert(0, Cause(f"it is preempted for {by}", "add nodes, or raise its priority"))
    elif (goes_dark or broken) and not causes:
        causes.append(_exposure(ready, ready_left, len(everyone)))
    causes += [cause for fate, cause in fates if cause and fate == "placed"]
    placed = counts["placed"]
    return Impact(
        failure=failure,
        namespace=everyone[0].namespace,
        workload=everyone[0].workload,
        replicas=len(everyone),
        ready=ready,
        lost=len(lost),
        preempted=len(preemptors),
        ready_left=ready_left,
        placed=placed,
        waits_for_deletion=fates.count(("placed", _LATE)),
        pending=counts["pending"] + still_waiting,
        pending_before=len(waiting),
        not_recreated=counts["not_recreated"],
        unknown=counts["unknown"],
        goes_dark=goes_dark,
        stays_dark=goes_dark and not placed and not counts["unknown"],
        below_budget=min(broken, default=None),
        is_finding=goes_dark or bool(broken) or placed < len(changed),
        why="; ".join(dict.fromkeys(cause.message for cause in causes)),
        remedy="; ".join(dict.fromkeys(cause.remedy for cause in causes)),
    )


def _fate(trial: Trial, member: Member, known: dict[Hashable, Cause]) -> tuple[str, Cause | None]:
    pod, controllers = member.pod_id, trial.controllers
    if pod in trial.refused:
        return "not_recreated", trial.refused[pod]
    node = trial.node_of(pod)
    if node != NOWHERE and trial.down[node]:
        return "pending", _ON_LOST_NODE
    if pod in controllers.doubts and (node != NOWHERE or pod in controllers.unseen_claims):
        return "unknown", controllers.doubts[pod]
    if node != NOWHERE:
        return "placed", _LATE if pod in trial.late else None
    if trial.is_held_back(member):
        return "not_recreated", _HELD_BACK
    kind = trial.cluster.equivalence_class(trial.rows[pod])
    if kind not in known:
        known[kind] = why_pending(trial, trial.rows[pod])
    return "pending", known[kind]


def _exposure(ready: int, ready_left: int, replicas: int) -> Cause:
    if replicas == 1:
        return Cause("it has one replica", "run a second, elsewhere")
    if ready_left:
        return Cause("too few Ready pods are left", "spread it further, or add replicas")
    if ready == 1:
        return Cause("only one of its pods is Ready", "mend the others")
    return Cause(
        "all its Ready pods are there",
        "spread it, as --policy recommended does over nodes and zones",
    )
