"""Making room for a Pending critical pod, wholly or not at all."""

from enum import StrEnum

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import NO_ROWS, NOWHERE, Ints
from resettle.model.cluster import ClusterModel
from resettle.plan import refusals
from resettle.plan.goals import Context, Goal, Trials
from resettle.plan.measures import Measure
from resettle.plan.rules.family import Family
from resettle.plan.victims import MOST_TRIALS, Victims
from resettle.refusal import Reason


class _Shortfall(Measure):
    """cost = the chosen victims that are still on the chosen node."""

    is_hard = True
    name = "the room for a critical pod"

    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster = cluster
        self.node, self.victims = NOWHERE, NO_ROWS

    def cost(self) -> int:
        return int(self.pressure(self.victims).sum())

    def cost_after(self, pod: int) -> Ints:
        return self.cost() + self._cluster.nodes.mask(self.node).astype(np.int64)

    def pressure(self, pods: Ints) -> Ints:
        is_live = self._cluster.ledger.live[pods] >= 0
        return (np.isin(pods, self.victims) & is_live).astype(np.int64)


class _RoomGoal(Goal):
    rank = -1
    ties_workloads = may_add_node = False
    measure: _Shortfall
    beneficiary: int

    def __init__(self, context: Context, finding: Finding) -> None:
        pods, self.beneficiary = context.cluster.pods, finding.pod_id or 0
        lesser = np.flatnonzero(pods.effective_priority < pods.effective_priority[self.beneficiary])
        movers = context.movers(finding, lesser)
        super().__init__(context, [finding], _Shortfall(context.cluster), movers)
        self.is_settled = False  # the victims have passed their trial

    def is_open(self) -> bool:
        return bool(self.cluster.ledger.bound_node[self.beneficiary] == NOWHERE)

    def urgency(self) -> tuple[int, ...]:
        return 0, -int(self.cluster.pods.effective_priority[self.beneficiary]), 0, 0, 0

    def prepare(self, trials: Trials) -> bool:
        """Settle on victims."""
        if not self.is_open() or self.measure.cost():
            return True
        self.refusal, self.is_settled = trials.unpredictable(self.beneficiary), False
        if not self.refusal and self.context.waits_for_terminating(self.beneficiary):
            self.refusal = refusals.WAITS_FOR_TERMINATING
        if self.refusal:
            return False
        filters, everyone = self.context.scheduler.filters, trials.possible(self)
        everyone = everyone[filters.suitable(self.beneficiary)[self.cluster.pods.node[everyone]]]
        victims, pods = (
            Victims(self.context, self.beneficiary),
            everyone[trials.movable(self, everyone)],
        )
        for _ in range(MOST_TRIALS):
            if (found := victims.cheapest(pods)) is None:
                break
            self.measure.node, self.measure.victims = found
            stuck = self._stuck(trials, in_turn=False)
            # A later victim's replacement may be drawn back by the room that earlier ones left.
            if stuck is None and trials.share_a_limit(self.measure.victims):
                stuck = self._stuck(trials, in_turn=True)
            if stuck is None:
                self.is_settled = True
                return True
            pods = pods[pods != stuck]
        self.measure.node, self.measure.victims = NOWHERE, NO_ROWS
        if self.refusal is None:
            found = victims.cheapest(everyone)
            hindered = (trials.forbidden(self, pod) for pod in (found[1].tolist() if found else ()))
            self.refusal = next(filter(None, hindered), None) or refusals.no_room(
                filters.rejections(self.beneficiary, self.cluster.nodes.all)
            )
        return False

    def _stuck(self, trials: Trials, *, in_turn: bool) -> int | None:
        """The first victim that could not go."""
        ledger, scheduler = self.cluster.ledger, self.context.scheduler
        victims: list[int] = self.measure.victims.tolist()
        with trials.trial():
            for pod in victims:
                if refusal := trials.try_move(self, pod):
                    if refusal.reason == Reason.NO_GAIN and refusal.filters:  # it would come back
                        refusal = refusals.no_place(refusal.filters)
                    self.context.refused[pod] = refusal._replace(pod=pod)
                    self.refusal = self.refusal or self.context.refused[pod]
                    return pod
                if in_turn:
                    ledger.release(pod)
            for pod in () if in_turn else victims:  # they do not all end at the same moment
                ledger.release(pod)
                scheduler.queue.assume_after(pod)
            if self.is_open() and not scheduler.filters.feasible(self.beneficiary).any():
                self.refusal = self.refusal or refusals.ROOM_TAKEN
                return victims[0]
        return None


class RoomRules(Family):
    class Kind(StrEnum):
        PENDING = "critical-pod-pending"
        PRIORITY = "add-on-priority"

    remedies = {Kind.PRIORITY: (Reason.NO_GAIN, "set priorityClassName in its template")}
    order = 2

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._goals: list[_RoomGoal] = []

    def goal(self, findings: list[Finding]) -> Goal:
        self._goals.append(_RoomGoal(self.context, findings[0]))
        return self._goals[-1]

    def touched_by(self, pod: int) -> list[Measure]:
        """Once victims are chosen, no other move may take the room that they leave."""
        return [
            goal.measure for goal in self._goals if len(goal.measure.victims) and goal.is_open()
        ]

    def record(self, pod: int, node: int | None, sign: int) -> None:
        for goal in self._goals:
            is_victim = sign > 0 and goal.is_settled and pod in goal.measure.victims
            if is_victim and goal.is_open() and not goal.measure.cost():
                self.cluster.ledger.place(goal.beneficiary, goal.measure.node)
