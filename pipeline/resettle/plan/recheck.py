"""Judging approved moves again on fresh state, with the search that chose them."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from resettle.check.findings import Finding, read_findings
from resettle.model.arrays import Ints, Mask, among
from resettle.plan.actions import EVICT, SURGE, Action
from resettle.plan.goals import Goal
from resettle.plan.live import live_database
from resettle.plan.replan import Replan, replan
from resettle.plan.risks import Risks
from resettle.plan.rules.cordon import CordonRules
from resettle.plan.scope import Scope
from resettle.plan.search import Search
from resettle.plan.settling import settling_seconds
from resettle.plan.spare import needed_nodes, shuts_out
from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.plan.volumes import KeptVolumes, kept_volumes_in
from resettle.planfile.document import Cordon, Move, Risk, Steering
from resettle.planfile.harm import goes_dark
from resettle.policy.model import Policy
from resettle.policy.scheduler.model import SchedulerConfig
from resettle.refusal import Refusal
from resettle.selectors import Selector
from resettle.snapshot.folder import Snapshot

__all__ = [
    "KeptVolumes",
    "Replan",
    "Verdict",
    "kept_volumes_in",
    "recheck",
    "replan",
    "shuts_out",
    "unemptiable",
]

NODE_STAYS = "node-stays"
_HELD = """
    SELECT node_name, node_name || ' must stay: ' || why_held
    FROM removable_nodes JOIN emptied_nodes USING (node_name, strategy_id)
    WHERE why_held IS NOT NULL
"""
_PRESENT = """
    SELECT namespace || '/' || name AS key, * FROM pod_facts
    WHERE namespace || '/' || name IN (SELECT unnest(?::VARCHAR[]))
"""


@dataclass(frozen=True)
class Verdict:
    """`go`: safe to evict now, with the other `go` moves. `wait`: judge it again after those."""

    move: Move
    action: Literal["go", "wait", "skip"]
    reason: str = ""
    message: str = ""
    replacement: Literal["scheduled", "pending", "none"] = "scheduled"
    predicted_node: str | None = None
    mending_nodes: Container[str] | None = None  # None: a landing mends on any node
    shuns_spot: bool = False  # a landing on a spot node is a miss, even on one that joins later
    risks: tuple[Risk, ...] = ()  # on the cluster as it is now
    steering: Steering | None = None  # likewise
    workload: str | None = None  # likewise
    settling_seconds: float = 0  # for which a move that may go must first wait


@dataclass(frozen=True)
class _NodeSet:
    ids: dict[str, int]
    mask: Mask

    def __contains__(self, name: object) -> bool:
        """A node that joined since cannot be judged, and is given the benefit of the doubt."""
        return name not in self.ids or bool(self.mask[self.ids[str(name)]])


class _Present(NamedTuple):
    key: str
    uid: str
    pod_id: int
    is_terminating: bool
    workload: str
    owner_uid: str | None
    node_name: str | None


class _Approved(Scope):
    """One wave, in which only the approved pods may go, and only for the rules reviewed."""

    waits_for_budgets = is_one_wave = True
    minds_outages = False  # the brake does: it halts the run, which can then be taken up again

    def __init__(
        self,
        policy: Policy,
        approved: dict[int, Move],
        later: dict[int, Move],
        reviewed: Sequence[Move],
    ) -> None:
        self._approved, self._later = approved, later
        self._at_a_time = policy.settings.workload_evictions_at_a_time
        self._steers = policy.settings.steer
        self._going: dict[tuple[str, str], list[Action]] = defaultdict(list)
        self._announced = {(m.owner_uid, risk) for m in reviewed for risk in _announced(m)}
        for_rule = {mend.rule: set[int]() for move in later.values() for mend in move.mends}
        for pod, move in approved.items():
            for mend in move.mends:
                for_rule.setdefault(mend.rule, set()).add(pod)
        self.for_rule = {rule: np.array(sorted(pods), int) for rule, pods in for_rule.items()}

    def now(self, goal: Goal, pods: Ints) -> Ints:
        return pods[among(pods, self.for_rule[goal.first.rule])]

    def now_or_later(self, goal: Goal, pods: Ints) -> Ints:
        return np.union1d(self.now(goal, pods), pods[np.isin(pods, list(self._later))])

    def is_surged(self, pod: int) -> bool:
        return (self._approved.get(pod) or self._later[pod]).action == SURGE.name

    def may_risk(self, pod: int, risk: Risk) -> bool:
        return ((self._approved.get(pod) or self._later[pod]).owner_uid, risk) in self._announced

    def may_wait_for_node(self, pod: int) -> bool:
        return pod in self._approved and self._approved[pod].waits_for_node

    def may_strand(self, pod: int) -> bool:
        return pod in self._approved and self._approved[pod].replacement == "pending"

    def must_wait(self, pod: int, action: Action, is_at_limit: Callable[[int], bool]) -> bool:
        """A surge is judged with its siblings at rest, so it goes alone. So does a steered move."""
        going = self._going[(self._approved.get(pod) or self._later[pod]).workload_key]
        if not (going and action.is_replaced):
            return False
        is_alone = self._steers or SURGE in (action, *going)
        return is_alone or len(going) >= self._at_a_time or is_at_limit(len(going))

    def took(self, step: Step) -> None:
        if step.action.is_replaced:
            self._going[self._approved[step.pod].workload_key].append(step.action)


def _announced(move: Move) -> tuple[Risk, ...]:
    return (*move.risks, "only-replica") if goes_dark(move.risks) else move.risks


def recheck(
    snapshot: Snapshot,
    policy: Policy,
    scheduler: SchedulerConfig,
    moves: Sequence[Move],
    still_open: Sequence[Move] = (),
    cordons: Sequence[Cordon] = (),
    *,
    until_empty: bool = False,
    drained: Sequence[Selector] = (),
) -> list[Verdict]:
    """A verdict for each move, in order. At least one may go, or is skipped.

    Moves that need each other take several waves, so the later ones in `still_open` count.
    The nodes of `cordons` are taken to be cordoned, and their pods are to leave.
    """
    database = live_database(snapshot, policy, scheduler, cordons, until_empty)
    now = {move.uid for move in moves}
    later = [
        m for m in still_open if m.uid not in now and (m.after or m.makes_room_for or m.together)
    ]
    found = database.rows(_Present, _PRESENT, [move.key for move in (*moves, *later)])
    present = {pod.key: pod for pod in found}
    verdicts: dict[str, Verdict] = {}
    approved: dict[int, Move] = {}
    for move in moves:
        pod = present.get(move.key)
        if pod and pod.uid != move.uid:
            verdicts[move.key] = Verdict(move, "skip", "replaced", "another pod has its name now")
        elif not pod or pod.is_terminating:
            verdicts[move.key] = Verdict(move, "skip", "gone", "the pod is gone or terminating")
        elif (pod.owner_uid, pod.node_name) != (move.owner_uid, move.node):
            message = "the pod's owner or node is not the one in the plan"
            verdicts[move.key] = Verdict(move, "skip", "changed", message)
        else:
            approved[pod.pod_id] = move
    if approved:
        by_uid = {move.uid: move for move in later}
        waiting = {each.pod_id: by_uid[each.uid] for each in found if each.uid in by_uid}
        # The cluster says which pods are siblings, since a plan can be edited.
        live = {id_: replace(m, workload=present[m.key].workload) for id_, m in approved.items()}
        scope = _Approved(policy, live, waiting, [*moves, *still_open])
        scope.has_caps, scope.drained = not until_empty, drained
        findings = read_findings(database)
        state = PlanState(database, [f for f in findings if f.rule in scope.for_rule], scope)
        staying = _unemptiable(state, findings, [*moves, *still_open])
        if any(move.node in staying for move in approved.values()):
            judged = [
                Verdict(move, "skip", *staying[move.node][:2])
                if move.node in staying
                else Verdict(move, "wait")
                for move in approved.values()
            ]
        else:
            judged = _judge(state, scope, approved)
        verdicts |= {each.move.key: each for each in judged}
    database.connection.close()  # now, not when the collector gets to it: there are many rounds
    return [verdicts[move.key] for move in moves]


def unemptiable(
    snapshot: Snapshot,
    policy: Policy,
    scheduler: SchedulerConfig,
    cordons: Sequence[Cordon],
    still_open: Sequence[Move],
) -> dict[str, Refusal]:
    """By name, the nodes to be consolidated that the open moves no longer empty, or that the
    cluster can no longer spare."""
    if all(cordon.purpose != "consolidate" for cordon in cordons):
        return {}
    database = live_database(snapshot, policy, scheduler, cordons)
    scope = _Approved(policy, {}, {}, ())
    found = _unemptiable(PlanState(database, [], scope), read_findings(database), still_open)
    database.connection.close()
    needed = needed_nodes(snapshot, policy, scheduler, cordons, still_open, found)
    return found | {
        node: Refusal(NODE_STAYS, f"{node} can no longer be spared: {why.message}")
        for node, why in needed.items()
    }


def _unemptiable(
    state: PlanState, findings: list[Finding], still_open: Sequence[Move]
) -> dict[str, Refusal]:
    """A node is emptied whole or not at all, and not once something holds it."""
    spare = [each for each in findings if each.kind == CordonRules.Kind.SPARE]
    has_packers = state.database.values("SELECT count(strategy_id) FROM emptied_nodes")[0]
    why = state.database.mapping(_HELD) if has_packers else {}
    leaving = {move.uid: move for move in still_open}
    for finding in spare:
        pod, node = finding.pod_id or 0, finding.node_name
        message = f"{node} cannot be emptied of {state.cluster.pods.key(pod)}"
        if (move := leaving.get(state.cluster.pods.identity(pod).uid)) is None:
            why.setdefault(node, message)
        elif move.rule == finding.rule:
            action = SURGE if move.action == SURGE.name else EVICT
            if refusal := next(state.evictability.refusals(finding, pod, action), None):
                why.setdefault(node, f"{message}: {refusal.detail}")
    return {node: Refusal(NODE_STAYS, message) for node, message in why.items()}


def _judge(state: PlanState, scope: _Approved, approved: dict[int, Move]) -> list[Verdict]:
    (search := Search(state)).fill_wave()
    if not state.steps:
        begun = (steps[0] for steps in search.detours() if steps[0].pod in approved)
        if first := next(begun, None):
            state.take(first)

    nodes, steps = state.cluster.nodes, {step.pod: step for step in state.steps}
    mending, risks = _mending_nodes(state), Risks(state, steps)
    open_goals = [] if steps else [goal for goal in state.agenda.goals if goal.is_open()]
    still_wanted = {pod for goal in open_goals for pod in scope.now(goal, goal.pods).tolist()}
    gaps = [s.pod for s in state.steps if s.action.is_replaced and s.action.disrupts]
    settling, verdicts = settling_seconds(state.database, gaps), []
    for pod, move in approved.items():
        if step := steps.get(pod):
            verdict = Verdict(
                move,
                "go",
                replacement=step.replacement,
                predicted_node=None if step.node is None else nodes.names[step.node],
                mending_nodes=_NodeSet(nodes.ids, mending[pod]) if pod in mending else None,
                shuns_spot=step.shuns_spot,
                risks=risks.of(step),
                steering=step.steering,
                workload=state.cluster.pods.identity(pod).workload,
                settling_seconds=settling.get(pod, 0),
            )
        elif steps:
            verdict = Verdict(move, "wait")
        elif refusal := state.refused.get(pod):
            other = None if refusal.pod in (None, pod) else state.cluster.pods.key(refusal.pod or 0)
            message = ": ".join(filter(None, (other, refusal.detail)))
            verdict = Verdict(move, "skip", refusal.reason, message)
        elif pod in still_wanted:
            verdict = Verdict(move, "skip", "no-gain", "its finding stands, but it would not help")
        else:
            verdict = Verdict(move, "skip", "mended", "its finding is gone")
        verdicts.append(verdict)
    return verdicts


def _mending_nodes(state: PlanState) -> dict[int, Mask]:
    """Per move, the nodes on which a landing is a success.

    Moves for one goal may swap places, so each may land where any of them could. The filters vouch
    for a certain move, unless it comes straight back or lands on a node that should not suit it,
    as when a webhook changes it.
    """
    cluster, placed = state.cluster, [step for step in state.steps if step.wanted is not None]
    wanted: dict[Goal, Mask] = defaultdict(lambda: ~cluster.nodes.all)
    for step in placed:
        wanted[step.goals[0]][step.wanted] = True
    mending = {}
    for step in placed:
        mending[step.pod] = nodes = wanted[step.goals[0]]
        if step.is_certain:
            source = cluster.pods.node[step.pod]
            suitable = state.scheduler.filters.suitable(cluster.pods.replacement(step.pod))
            mending[step.pod] = suitable.copy()
            mending[step.pod][source] &= nodes[source]
        # A node that was still joining cannot be judged, and no pod gets Ready on a broken one.
        mending[step.pod] = mending[step.pod] | ~(
            cluster.nodes.is_ready | cluster.nodes.is_unschedulable
        )
    return mending
