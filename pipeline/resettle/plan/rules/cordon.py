"""Pods on a node that the plan cordons, to drain it or because the cluster can spare it."""

from enum import StrEnum

import numpy as np

from resettle.check.findings import Finding
from resettle.plan.goals import Context, Goal, PodGoal
from resettle.plan.measures import Placement
from resettle.plan.rules.family import Family
from resettle.refusal import Reason


class _PackingGoal(PodGoal):
    may_add_node = ties_workloads = False

    def urgency(self) -> tuple[int, ...]:
        """After every mend, which a cap must not crowd out. Small pods last, to fill the gaps."""
        row, ledger = self.cluster.pods.replacement(int(self.pods[0])), self.cluster.ledger
        shares = self.cluster.specs.amounts(row) / np.maximum(ledger.allocatable.max(axis=1), 1)
        return 5, -int(shares.max() * 10**6), 0, 0, int(self.cluster.pods.loss_rank[self.pods[0]])


class CordonRules(Family):
    class Kind(StrEnum):
        DRAINED = "on-drained-node"
        SPARE = "on-spare-node"
        SPARE_NODES = "spare-nodes"

    remedies = {Kind.SPARE_NODES: (Reason.NO_PLACE, "lower headroomPercent, or widen nodeSelector")}

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._is_cordoned = self.cluster.nodes.is_unschedulable.astype(np.int64)

    def goal(self, findings: list[Finding]) -> Goal:
        """The measure is for a pod that tolerates a cordon, and so might come back."""
        (finding,) = findings
        measure = Placement("the cordon", finding.is_hard, 1, self._is_cordoned)
        return (PodGoal if finding.is_hard else _PackingGoal)(self.context, finding, measure)
