"""Planning an `--until-empty` drain again, on the live cluster and within what was approved."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from resettle.check.findings import Finding, read_findings
from resettle.model.arrays import Ints
from resettle.plan.account import Account
from resettle.plan.availability import Availability
from resettle.plan.goals import Goal
from resettle.plan.live import live_database
from resettle.plan.risks import DOWNTIME, TO_SERVICE_OR_DATA, Risks
from resettle.plan.rules.cordon import DRAIN_RULE
from resettle.plan.scope import Scope
from resettle.plan.search import Search
from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.plan.volumes import kept_volumes
from resettle.planfile.document import Cordon, Move, Remaining, Risk
from resettle.planfile.verify import Reviewed
from resettle.refusal import Reason, Refusal
from resettle.snapshot.folder import Snapshot

_PODS = """
    SELECT pod_id, uid, owner_kind IS NOT DISTINCT FROM 'Job' AS is_job FROM pod_facts
    WHERE node_name IN (SELECT node_name FROM emptied_nodes)
"""
_VETOED = Refusal(Reason.VETOED, "a reviewer vetoed its workload's move", "move it by hand")
_LEFT_ALONE = Refusal(Reason.UNKNOWN, "its move did not succeed", "see the receipt")
_JOB_RUNS = Refusal(
    Reason.PROTECTED, "its Job is still running", "wait until it ends, or drain.jobTimeout does"
)


class Replan(NamedTuple):
    moves: tuple[Move, ...]
    remaining: dict[str, tuple[Remaining, ...]]  # by node


class _Pod(NamedTuple):
    pod_id: int
    uid: str
    is_job: bool


class _WithinApproval(Scope):
    """No pod takes a grave risk that its workload was not shown."""

    minds_outages = has_caps = False  # the brake minds outages
    risks: Risks
    availability: Availability

    def __init__(
        self, reviewed: Reviewed, pods: dict[int, _Pod], barred: dict[int, Refusal]
    ) -> None:
        listed = {move.uid: move for move in reviewed.approved}
        self._listed = {pod.pod_id: listed[pod.uid] for pod in pods.values() if pod.uid in listed}
        self._barred, self.drained = barred, reviewed.plan.drained
        self._shown: dict[tuple[str | None, str | None], set[Risk]] = defaultdict(set)
        for move in (*reviewed.approved, *reviewed.dropped):
            self._shown[move.workload_key].update(move.risks)

    def now(self, goal: Goal, pods: Ints) -> Ints:
        return np.array([pod for pod in pods.tolist() if pod not in self._barred], np.int64)

    def exclusion(self, goal: Goal) -> Refusal:
        return self._barred.get(int(goal.pods[0])) or super().exclusion(goal)

    def is_surged(self, pod: int) -> bool | None:
        """A listed pod keeps its action, unless its eviction has since come to mean downtime."""
        if (move := self._listed.get(pod)) is None:
            return None
        has_become_last = self.availability.is_needed(pod) and DOWNTIME.isdisjoint(move.risks)
        return move.action == "surge" or (None if has_become_last else False)

    def refusal(self, step: Step) -> Refusal | None:
        finding = step.goals[0].first
        grave = [risk for risk in self.risks.of(step) if risk in TO_SERVICE_OR_DATA]
        if step.pod in self._listed:  # its volumes are those that it was approved with
            grave = [risk for risk in grave if risk != "loses-data"]
        if new := [r for r in grave if r not in self._shown[finding.namespace, finding.workload]]:
            reason = Reason.PROTECTED if DOWNTIME.isdisjoint(new) else Reason.DOWNTIME
            message = f"its move has a risk that the review did not show ({', '.join(new)})"
            return Refusal(reason, message, "plan the drain again, so that it can be reviewed")
        return None


def replan(
    snapshot: Snapshot,
    reviewed: Reviewed,
    cordons: Sequence[Cordon],
    nodes: Collection[str],
    *,
    waits_for_jobs: bool,
    left_alone: Collection[str] = (),
) -> Replan:
    """The moves that empty `nodes` now, which are among the `cordons` in force.

    Where one of them holds a primary, its replicas go first, from whichever cordoned node.
    `left_alone` has the UIDs of pods that are not to be tried again.
    """
    plan = reviewed.plan
    database = live_database(snapshot, reviewed.policy, plan.scheduler_config, cordons, True)
    drained = [each for each in read_findings(database) if each.rule == DRAIN_RULE]
    led = {(f.namespace, f.workload) for f in drained if f.urgency and f.node_name in nodes}
    findings = [
        each
        for each in drained
        if each.node_name in nodes or ((each.namespace, each.workload) in led and not each.urgency)
    ]
    pods = {pod.pod_id: pod for pod in database.rows(_Pod, _PODS)}
    barred = _barred(reviewed, findings, pods, waits_for_jobs, left_alone)
    scope = _WithinApproval(reviewed, pods, barred)
    state = PlanState(database, findings, scope)
    scope.availability = state.availability
    scope.risks = Risks(state, (int(goal.pods[0]) for goal in state.agenda.goals))
    account = Account(state, Search(state).run().mover)
    volumes = kept_volumes(database)
    remaining = {node: volumes.get(node, ()) for node in nodes}
    for finding, blocked in account.blocked(findings).items():
        if finding.node_name in remaining:
            is_job = barred.get(finding.pod_id or 0) is _JOB_RUNS
            remaining[finding.node_name] += (account.remaining(finding, blocked, is_job),)
    moves = tuple(map(account.move, state.steps))
    database.connection.close()
    return Replan(moves, remaining)


def _barred(
    reviewed: Reviewed,
    findings: Sequence[Finding],
    pods: dict[int, _Pod],
    waits_for_jobs: bool,
    left_alone: Collection[str],
) -> dict[int, Refusal]:
    """A veto outlives its pod. That of a cordon says nothing of the workloads on the node."""
    left_open = {cordon.node for cordon in reviewed.vetoed_cordons}
    vetoed: set[tuple[str | None, str | None]] = {
        *(move.workload_key for move in reviewed.vetoed if move.node not in left_open),
        *((b.namespace, b.workload) for b in reviewed.plan.blocked if b.reason == Reason.VETOED),
    }
    approved, barred = {move.uid for move in reviewed.approved}, {}
    for finding in findings:
        pod = pods[finding.pod_id or 0]
        if (finding.namespace, finding.workload) in vetoed and pod.uid not in approved:
            barred[pod.pod_id] = _VETOED
        elif pod.uid in left_alone:
            barred[pod.pod_id] = _LEFT_ALONE
        elif pod.is_job and waits_for_jobs:
            barred[pod.pod_id] = _JOB_RUNS
    return barred
