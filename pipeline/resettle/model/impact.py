"""What a failure does to each workload."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from resettle.model.controllers import Controllers, Member
from resettle.model.failure import DISK_ATTACHED, Fate, State
from resettle.model.pending import BEYOND_NODES, LACK_OF_NODES
from resettle.refusal import Refusal

Workload = tuple[str, str]  # its namespace, and Kind/name

_STATES = tuple(State)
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
    hangs_on_room: bool  # with more room or with less, some harm might be different

    def total(self, name: str) -> int:
        return sum(getattr(impact, name) for impact in self.impacts)


class Outcomes:
    """Sums fates up by workload. The work is in proportion to the fates, not to the workloads."""

    def __init__(self, controllers: Controllers) -> None:
        self._controllers = controllers
        self._standing = cache(self._find_standing)

    def of(self, failure: str, nodes: int, fates: Mapping[int, Fate]) -> Outcome:
        """An impact for each workload that lost a pod, was to gain one, or had one placed.

        A placeholder is there to be lost, so it is left out.
        """
        controllers = self._controllers
        touched: dict[Workload, list[tuple[Member, Fate]]] = defaultdict(list)
        stranded, unsure, charged = Counter[Workload](), Counter[Workload](), list[int]()
        hangs_on_room = False
        for pod, fate in fates.items():
            if (member := controllers.members[pod]).is_placeholder:
                continue
            key = member.namespace, member.workload
            hangs_on_room = hangs_on_room or _hangs_on_room(fate)
            if fate.refusal and fate.refusal.reason in LACK_OF_NODES:
                stranded[key] += 1
            elif fate.is_at_risk:
                unsure[key] += 1
            has_changed = member.is_new or fate.state in (State.PLACED, State.UNKNOWN)
            if fate.is_lost or (has_changed and not member.belongs_to_node):
                touched[key].append((member, fate))
            if fate.is_lost and member.is_ready:
                charged += controllers.budgets_of.get(pod, ())
        budgets = controllers.budgets
        broken = {each for each, pods in Counter(charged).items() if pods > budgets[each].spare}
        impacts = (self._impact(failure, key, own, broken) for key, own in touched.items())
        return Outcome(failure, nodes, list(filter(None, impacts)), stranded, unsure, hangs_on_room)

    def _find_standing(self, key: Workload) -> tuple[int, int]:
        """How many of its pods are Ready, and how many Pending, before the change."""
        members = self._controllers.workloads[key]
        return sum(each.is_ready for each in members), sum(map(_was_pending, members))

    def _impact(
        self, failure: str, key: Workload, fates: list[tuple[Member, Fate]], broken: set[int]
    ) -> Impact | None:
        """`broken` has the budgets that the failure breaks. None: only daemon pods are gone."""
        controllers, (ready, pending_before) = self._controllers, self._standing(key)
        states = dict.fromkeys(_STATES, 0)
        ready_left, still_pending, lost, at_risk = ready, pending_before, 0, 0
        lasting, waits = list[Refusal](), list[Refusal]()
        groups, preemptors, below = list[str](), list[int](), list[str]()
        for member, (state, refusal, is_lost, preemptor, is_at_risk, group) in fates:
            states[state] += 1
            lost, at_risk = lost + is_lost, at_risk + is_at_risk
            still_pending -= _was_pending(member)
            if is_lost and member.is_ready:
                ready_left -= 1
                if own := broken.intersection(controllers.budgets_of.get(member.pod_id, ())):
                    below.append(controllers.budgets[max(own)].name)
            if refusal:
                (waits if state is State.PLACED else lasting).append(refusal)
            if group and state is State.PLACED:
                groups.append(group)
            if preemptor is not None:
                preemptors.append(preemptor)
        members, placed = controllers.workloads[key], states[State.PLACED]
        goes_dark = bool(ready) and not ready_left and not members[0].is_job
        is_short = placed + states[State.WITH_NODE] < len(fates)
        is_finding = any((goes_dark, below, is_short, at_risk, DISK_ATTACHED in waits))
        if not is_finding and not placed:
            return None
        impact = Impact(
            failure,
            *key,
            replicas=len(members),
            ready=ready,
            lost=lost,
            preempted=len(preemptors),
            ready_left=ready_left,
            placed=placed,
            waits_for_deletion=len(waits),
            pending=states[State.PENDING] + still_pending,
            pending_before=pending_before,
            not_recreated=states[State.NOT_MADE],
            unknown=states[State.UNKNOWN],
            goes_dark=goes_dark,
            stays_dark=goes_dark and not placed and not states[State.UNKNOWN],
            below_budget=min(below) if below else None,
            is_finding=is_finding,
            why="",
            remedy="",
            at_risk=at_risk,
            waits_for_node=len(groups),
            node_group=", ".join(sorted(set(groups))) if groups else None,
        )
        causes = [_AT_RISK] * bool(at_risk) + lasting + waits  # the gravest first
        if preemptors:
            by = controllers.members[preemptors[0]]
            message = f"it is preempted for {by.namespace}/{by.workload}"
            causes.insert(0, Refusal("preempted", message, "add nodes, or raise its priority"))
        elif (goes_dark or below) and not (lasting or DISK_ATTACHED in waits):
            causes.insert(0, Refusal("exposed", *_exposure(impact)))
        return _explained(impact, causes) if causes else impact


def _hangs_on_room(fate: Fate) -> bool:
    if fate.is_at_risk or fate.preemptor is not None or fate.state is State.UNKNOWN:
        return True
    why = fate.refusal if fate.state is State.PENDING else None
    return why is not None and (why.reason not in BEYOND_NODES or why.limit is not None)


def _was_pending(member: Member) -> bool:
    return member.node_name is None and not member.is_new


def _explained(impact: Impact, causes: list[Refusal]) -> Impact:
    return impact._replace(
        why="; ".join({each.message: None for each in causes}),
        remedy="; ".join({each.remedy: None for each in causes}),
        limit="; ".join(sorted({each.limit for each in causes if each.limit})) or None,
    )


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
