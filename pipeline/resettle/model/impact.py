"""What a failure does to each workload."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from resettle.model.controllers import Controllers, Member
from resettle.model.failure import DISK_ATTACHED, Fate, State
from resettle.model.pending import LACK_OF_NODES
from resettle.refusal import Refusal

Workload = tuple[str, str]  # its namespace, and Kind/name

_AT_RISK = Refusal(
    "order",
    "room runs out, and the order of arrival decides which of these stay Pending",
    "add nodes, or give the more important workloads a higher priority",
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
    at_risk: int = 0
    waits_for_node: int = 0
    node_group: str | None = None
    limit: str | None = None

    @property
    def key(self) -> Workload:
        return self.namespace, self.workload

    @property
    def is_daemon(self) -> bool:
        return self.workload.startswith("DaemonSet/")

    @property
    def missing(self) -> int:
        """How many pods fewer it ends with, or may."""
        return max(self.pending - self.pending_before, 0) + self.not_recreated + self.unknown


class Outcome(NamedTuple):
    failure: str
    nodes: int  # lost or removed
    impacts: list[Impact]
    stranded: Counter[Workload]  # the pods that end Pending, and that more nodes would help
    unsure: Counter[Workload]  # those that are placed, but would not be in another order

    def total(self, name: str) -> int:
        return sum(getattr(impact, name) for impact in self.impacts)


def outcome_of(
    failure: str, nodes: int, fates: Mapping[int, Fate], controllers: Controllers
) -> Outcome:
    """A placeholder is there to be lost, so it is left out."""
    fates = {
        pod: fate for pod, fate in fates.items() if not controllers.members[pod].is_placeholder
    }
    stranded, unsure = Counter[Workload](), Counter[Workload]()
    for pod, fate in fates.items():
        lacks_node = fate.refusal is not None and fate.refusal.reason in LACK_OF_NODES
        if lacks_node or fate.is_at_risk:
            member = controllers.members[pod]
            (stranded if lacks_node else unsure)[member.namespace, member.workload] += 1
    return Outcome(failure, nodes, list(_impacts(failure, fates, controllers)), stranded, unsure)


def _impacts(failure: str, fates: Mapping[int, Fate], controllers: Controllers) -> Iterator[Impact]:
    """One for each workload that lost a pod, was to gain one, or had a Pending one placed."""
    touched: dict[Workload, dict[int, Fate]] = defaultdict(dict)
    charged: Counter[int] = Counter()
    for pod, fate in fates.items():
        member = controllers.members[pod]
        has_changed = member.is_new or fate.state in (State.PLACED, State.UNKNOWN)
        if fate.is_lost or (has_changed and not member.belongs_to_node):
            touched[member.namespace, member.workload][pod] = fate
        if fate.is_lost and member.is_ready:
            charged.update(controllers.budgets_of.get(pod, ()))
    budgets = controllers.budgets
    broken = {
        pod: budgets[budget].name
        for budget, pods in charged.items()
        if pods > budgets[budget].spare
        for pod in budgets[budget].pods
    }
    for key, own in touched.items():
        impact = _impact(failure, controllers.workloads[key], own, broken)
        if impact.is_finding or any(fate.state != State.WITH_NODE for fate in own.values()):
            refusals = list(_refusals(impact, own, controllers))
            yield impact._replace(
                why="; ".join(dict.fromkeys(each.message for each in refusals)),
                remedy="; ".join(dict.fromkeys(each.remedy for each in refusals)),
            )


def _impact(
    failure: str, members: list[Member], fates: Mapping[int, Fate], broken: Mapping[int, str]
) -> Impact:
    """`broken` has the pods of each budget that the failure breaks."""
    states = Counter(fate.state for fate in fates.values())
    waiting = {each.pod_id for each in members if each.node_name is None and not each.is_new}
    ready = {each.pod_id for each in members if each.is_ready}
    lost = {pod for pod, fate in fates.items() if fate.is_lost}
    goes_dark = bool(ready) and ready <= lost and not members[0].is_job
    below_budget = min((broken[pod] for pod in ready & lost if pod in broken), default=None)
    at_risk = sum(fate.is_at_risk for fate in fates.values())
    waits = [f.refusal for f in fates.values() if f.state == State.PLACED and f.refusal]
    is_short = states[State.PLACED] + states[State.WITH_NODE] < len(fates)
    groups = [f.group for f in fates.values() if f.state == State.PLACED and f.group]
    limits = {f.refusal.limit for f in fates.values() if f.refusal and f.refusal.limit}
    return Impact(
        failure=failure,
        namespace=members[0].namespace,
        workload=members[0].workload,
        replicas=len(members),
        ready=len(ready),
        lost=len(lost),
        preempted=sum(fate.preemptor is not None for fate in fates.values()),
        ready_left=len(ready - lost),
        placed=states[State.PLACED],
        waits_for_deletion=len(waits),
        pending=states[State.PENDING] + len(waiting - fates.keys()),
        pending_before=len(waiting),
        not_recreated=states[State.NOT_MADE],
        unknown=states[State.UNKNOWN],
        goes_dark=goes_dark,
        stays_dark=goes_dark and not states[State.PLACED] and not states[State.UNKNOWN],
        below_budget=below_budget,
        is_finding=any((goes_dark, below_budget, is_short, at_risk, DISK_ATTACHED in waits)),
        why="",
        remedy="",
        at_risk=at_risk,
        waits_for_node=len(groups),
        node_group=", ".join(sorted(set(groups))) or None,
        limit="; ".join(sorted(limits)) or None,
    )


def _refusals(
    impact: Impact, fates: Mapping[int, Fate], controllers: Controllers
) -> Iterator[Refusal]:
    """The gravest first."""
    lasting = [f.refusal for f in fates.values() if f.refusal and f.state != State.PLACED]
    waits = [f.refusal for f in fates.values() if f.refusal and f.state == State.PLACED]
    if preemptors := [fate.preemptor for fate in fates.values() if fate.preemptor is not None]:
        by = controllers.members[preemptors[0]]
        message = f"it is preempted for {by.namespace}/{by.workload}"
        yield Refusal("preempted", message, "add nodes, or raise its priority")
    elif (impact.goes_dark or impact.below_budget) and not (lasting or DISK_ATTACHED in waits):
        yield Refusal("exposed", *_exposure(impact))
    yield from [_AT_RISK] * bool(impact.at_risk) + lasting + waits


def _exposure(impact: Impact) -> tuple[str, str]:
    if impact.is_daemon:
        return "too many of the nodes that it runs on are gone", "run it on nodes elsewhere too"
    if impact.replicas == 1:
        return "it has one replica", "run a second, elsewhere"
    if impact.ready_left:
        return "too few Ready pods are left", "spread it further, or add replicas"
    if impact.ready == 1:
        return "only one of its pods is Ready", "mend the others"
    return "all its Ready pods are there", "spread it over nodes and zones"
