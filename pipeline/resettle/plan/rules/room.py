"""Making room for a Pending pod. together.py chooses its victims."""

from enum import StrEnum
from functools import cache

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import NOWHERE, Ints
from resettle.plan.goals import Context, Goal
from resettle.plan.measures import Leaving
from resettle.plan.rules.family import Family
from resettle.refusal import Reason


class _RoomGoal(Goal):
    rank = -1
    ties_workloads = False
    beneficiary: int

    def is_open(self) -> bool:
        return bool(self.cluster.ledger.bound_node[self.beneficiary] == NOWHERE)

    def urgency(self) -> tuple[int, ...]:
        """A critical pod goes before all mends, and any other after them, the smallest first."""
        priority = self.cluster.pods.effective_priority.item(self.beneficiary)
        if self.first.is_hard:
            return 0, -priority, 0, 0, 0
        return 4, -priority, self.cluster.size(self.beneficiary), 0, 0


class RoomRules(Family):
    class Kind(StrEnum):
        CRITICAL = "critical-pod-pending"
        PENDING = "pod-pending"
        PRIORITY = "add-on-priority"
        RESERVE = "reserve-too-small"

    remedies = {
        Kind.PRIORITY: (Reason.NO_GAIN, "set priorityClassName in its template"),
        Kind.RESERVE: (Reason.NO_PLACE, "run `resettle advise --reserve` again, and apply it"),
    }

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._below = cache(self._find_below)

    def goal(self, findings: list[Finding]) -> Goal:
        """A critical pod's victims are less important than it. Any other's may be its equals."""
        (finding,), pod = findings, findings[0].pod_id or 0
        limit = self.cluster.pods.effective_priority.item(pod) + (not finding.is_hard)
        measure = Leaving(finding.kind, finding.is_hard, self.cluster.nodes.count, NOWHERE)
        goal = _RoomGoal(self.context, findings, measure, self._below(finding.strategy_id, limit))
        goal.beneficiary = pod
        return goal

    def _find_below(self, strategy_id: int, priority: int) -> Ints:
        pods = self.cluster.pods
        is_lesser = (pods.effective_priority < priority) & pods.is_live
        return np.flatnonzero(is_lesser & self.context.watched(strategy_id))
