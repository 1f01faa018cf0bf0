"""Rules about one pod and its node: affinity, taints, its template and its Service's home."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cache, cached_property

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import Ints, Mask
from resettle.plan.goals import Context, Goal, PodGoal
from resettle.plan.measures import Placement
from resettle.plan.rules.family import Family
from resettle.policy import rules
from resettle.policy.model import Evictor
from resettle.refusal import Reason

_HOMES = "SELECT pod_id, list(DISTINCT home_id ORDER BY home_id) FROM service_homes GROUP BY pod_id"


class NodeRules(Family):
    class Kind(StrEnum):
        AFFINITY = "node-affinity"
        PREFERRED = "preferred-node-affinity"
        TAINT = "node-taint"
        SERVICE = "service-affinity"
        TEMPLATE = "template-drift"
        OWNER = "owner-drift"
        PARTITION = "partition-drift"
        REJECTED = "rejected-by-kubelet"
        UNSUITED = "no-suitable-node"
        NEEDS_NODE = "needs-new-node"

    remedies = {
        Kind.UNSUITED: (Reason.NO_PLACE, "add a node that suits it, or loosen its placement rules"),
        Kind.NEEDS_NODE: (Reason.NO_PLACE, "add a node like those that suit it"),
        Kind.OWNER: (
            Reason.NO_GAIN,
            "restore the placement rules in the template of the pod's owner",
        ),
        Kind.PARTITION: (Reason.NO_GAIN, "lower the partition of its StatefulSet"),
        Kind.REJECTED: (Reason.NO_GAIN, "enable RemoveFailedPods to clear it away"),
    }
    order = 0

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._anywhere = np.zeros(self.cluster.nodes.count, np.int64)
        self._offending = cache(self._find_offending)
        self._tainted = cache(self._find_tainted)
        self._away = cache(self._find_away)
        self._dislike = cache(self._find_dislike)

    def goal(self, findings: list[Finding]) -> Goal:
        """Where a rule is one of the scheduler's filters, any node that passes them mends it."""
        (finding,), pods = findings, self.cluster.pods
        pod, now, per_node = finding.pod_id or 0, 1, self._anywhere
        if finding.kind == self.Kind.TAINT:
            tolerations = self.cluster.specs[pods.replacement(pod)].tolerations_id
            per_node = self._tainted(finding.strategy_id, tolerations)
            now += finding.is_hard  # a node with a soft taint still beats one with a hard taint
        elif finding.kind == self.Kind.PREFERRED:
            per_node = self._dislike(self.cluster.specs[pods.replacement(pod)].preference_id)
            now = int(per_node[pods.node[pod]])
        elif finding.kind == self.Kind.SERVICE:
            per_node = self._away(finding.subject_id or 0)
        return PodGoal(
            self.context, finding, Placement(finding.kind, finding.is_hard, now, per_node)
        )

    def may_strand(self, finding: Finding, evictor: Evictor) -> bool:
        if rules.evicts_fully(self.context.rules[finding.strategy_id]):
            return finding.is_hard
        return finding.kind == self.Kind.TAINT and evictor.node_fit is False

    def evicts_fully(self, finding: Finding) -> bool:
        return finding.is_hard and rules.evicts_fully(self.context.rules[finding.strategy_id])

    def worse_nodes(self, pod: int) -> Iterator[tuple[str, Mask]]:
        cluster = self.cluster
        spec, node = cluster.specs[cluster.pods.replacement(pod)], cluster.pods.node[pod]
        costs = [("service affinity", self._away(home)) for home in self._homes.get(pod, ())]
        for strategy_id, rule in enumerate(self.context.rules):
            if isinstance(rule, rules.NodeAffinity) and rule.preferred:
                name, cost = "preferred node affinity", self._dislike(spec.preference_id)
            elif isinstance(rule, rules.NodeTaints) and rule.include_prefer_no_schedule:
                name, cost = "a taint", self._tainted(strategy_id, spec.tolerations_id)
            else:
                continue
            if self.context.watched(strategy_id)[pod]:
                costs.append((name, cost))
        return ((name, cost > cost[node]) for name, cost in costs)

    def _find_offending(self, strategy_id: int) -> Callable[[int], Mask]:
        where = f"strategy_id = {strategy_id:d}"
        return self.cluster.nodes.masks("tolerations_id", "offending_taints", where)

    def _find_tainted(self, strategy_id: int, tolerations_id: int) -> Ints:
        return self._offending(strategy_id)(tolerations_id).astype(np.int64)

    def _find_dislike(self, preference_id: int | None) -> Ints:
        if preference_id is None:
            return self._anywhere
        return -self.cluster.nodes.preference(preference_id)

    def _find_away(self, home_id: int) -> Ints:
        return (~self._home_nodes(home_id)).astype(np.int64)

    @cached_property
    def _home_nodes(self) -> Callable[[int], Mask]:
        return self.cluster.nodes.masks("home_id", "home_nodes")

    @cached_property
    def _homes(self) -> dict[int, list[int]]:
        is_enabled = any(isinstance(rule, rules.ServiceAffinity) for rule in self.context.rules)
        return self.database.mapping(_HOMES) if is_enabled else {}
