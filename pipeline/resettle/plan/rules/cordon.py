"""Pods on a node that the plan cordons, to drain it or because the cluster can spare it."""

from collections import defaultdict
from enum import StrEnum

import numpy as np

from resettle.check.findings import Finding
from resettle.model.cluster import ClusterModel
from resettle.plan.goals import Context, Goal, PodGoal
from resettle.plan.measures import Change, Measure
from resettle.plan.rules.family import Family
from resettle.refusal import Reason

DRAIN_RULE = "DrainNodes"


def is_drain(finding: Finding) -> bool:
    """A bystander's finding has the rule of the pod that it makes room for, but is not hard."""
    return finding.rule == DRAIN_RULE and finding.is_hard


class _Cordon(Measure):
    """For a pod that tolerates a cordon, and so might come back."""

    name = "the cordon"

    def __init__(self, is_hard: bool) -> None:
        self.is_hard = is_hard

    def cost(self) -> int:
        return 1

    def change(self, cluster: ClusterModel, pod: int) -> Change:
        is_closed = cluster.nodes.is_unschedulable | cluster.nodes.changes.cordoned
        return Change.by_node(cluster, is_closed.astype(np.int64) - 1)


class _PackingGoal(PodGoal):
    may_add_node = ties_workloads = False

    def urgency(self) -> tuple[int, ...]:
        """After every mend, which a cap must leave room for. Small pods last, to fill the gaps."""
        pod, pods = int(self.pods[0]), self.cluster.pods
        size = self.cluster.size(pods.replacement(pod))
        return 5, self.first.urgency, -size, 0, int(pods.loss_rank[pod])


class CordonRules(Family):
    class Kind(StrEnum):
        DRAINED = "on-drained-node"
        STUCK = "stuck-terminating"
        SPARE = "on-spare-node"
        SPARE_NODES = "spare-nodes"

    remedies = {
        Kind.STUCK: (
            Reason.PROTECTED,
            "see to its finalizers and its kubelet, or force its deletion",
        ),
        Kind.SPARE_NODES: (Reason.NO_PLACE, "lower headroomPercent, or widen nodeSelector"),
    }

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._replicas: dict[tuple[str | None, str | None], list[int]] = defaultdict(list)

    def goal(self, findings: list[Finding]) -> Goal:
        """A pod that SQL gives an urgency, such as a primary, leaves after its siblings."""
        (finding,) = findings
        kind = PodGoal if finding.is_hard else _PackingGoal
        goal = kind(self.context, finding, _Cordon(finding.is_hard))
        replicas = self._replicas[finding.namespace, finding.workload]
        if finding.urgency:
            goal.rank, goal.follows = 1, replicas
        else:
            replicas.append(int(goal.pods[0]))
        return goal
