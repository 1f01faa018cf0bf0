"""Node utilization, kept current as pods move."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import Floats, Ints, Mask
from resettle.model.cluster import ClusterModel
from resettle.plan import refusals
from resettle.plan.goals import Context, Goal
from resettle.plan.measures import Measure
from resettle.plan.rules.family import Family
from resettle.policy.rules import HighUtilization, LowUtilization
from resettle.sql.database import Database
from resettle.sql.policy_tables import strategies_of

_LEVELS = """
    SELECT resource, node_id, used, capacity,
        coalesce(capacity * high_percent / 100, 'inf') AS target,
        capacity * low_percent / 100 AS threshold
    FROM utilization_levels JOIN node_facts USING (node_name) WHERE strategy_id = ?
"""
_CLASSES = """
    SELECT node_id, is_low FROM utilization_classes JOIN node_facts USING (node_name)
    WHERE strategy_id = ?
"""
_POD_METRICS = """
    SELECT pod_id, [cpu_millicores, memory_bytes] FROM pod_metrics
    JOIN pod_facts USING (namespace, name)
"""
_ROUNDING = 1e-9


class _Level(NamedTuple):
    resource: str
    node_id: int
    used: float
    capacity: float
    target: float
    threshold: float


class Utilization:
    """What one strategy knows of the nodes. Arrays have a line per listed resource."""

    def __init__(
        self,
        database: Database,
        cluster: ClusterModel,
        strategy_id: int,
        rule: LowUtilization | HighUtilization,
    ) -> None:
        self.cluster, self.rule = cluster, rule
        self._resources = sorted(rule.thresholds)
        shape = (len(self._resources), cluster.nodes.count)
        self.used, self.capacity = np.zeros(shape), np.ones(shape)
        self._offered = np.zeros(shape)
        self.target, self._threshold = np.full(shape, np.inf), np.full(shape, -np.inf)
        for level in database.rows(_Level, _LEVELS, strategy_id):
            at = self._resources.index(level.resource), level.node_id
            self.used[at], self.capacity[at] = level.used, max(level.capacity, 1)
            self._offered[at] = level.capacity
            self.target[at] = level.target * (1 + _ROUNDING)
            self._threshold[at] = level.threshold * (1 + _ROUNDING)
        self.is_measured, self.was_low = ~cluster.nodes.all, ~cluster.nodes.all
        for node, is_low in database.mapping(_CLASSES, strategy_id).items():
            self.is_measured[node], self.was_low[node] = True, is_low

        source = rule.metrics_source if isinstance(rule, LowUtilization) else None
        self.knows_pods = source != "Prometheus"
        self._metrics: Floats | None = None
        if source == "KubernetesMetrics":
            self._metrics = np.zeros((cluster.pods.count, 2))
            for pod, usage in database.mapping(_POD_METRICS).items():
                self._metrics[pod] = usage
        self.departures: Counter[int] = Counter()

    def load(self, rows: Ints) -> Floats:
        """What each row adds to its node: a column per row."""
        specs, load = self.cluster.specs, np.zeros((len(self._resources), len(rows)))
        for line, name in enumerate(self._resources):
            if self._metrics is not None and name in ("cpu", "memory"):
                load[line] = self._metrics[rows % self.cluster.pods.count, int(name == "memory")]
            elif name in specs.resource_ids:
                load[line] = specs.amounts(rows)[:, specs.resource_ids[name]]
        return load

    def is_low(self, nodes: int | slice = slice(None)) -> Mask:
        """Under every threshold, after the moves so far."""
        return np.asarray((self.used[:, nodes] <= self._threshold[:, nodes]).all(axis=0))

    def worse_nodes(self, pod: int) -> Mask | None:
        """The nodes from which the next plan would want the replacement, or another pod, gone.

        None while the rule can find nothing, for lack of a node to which it could send pods.
        """
        is_open = ~self.cluster.nodes.is_unschedulable
        is_under = self.is_low() & is_open
        if isinstance(self.rule, LowUtilization):
            return ~self.within_target(pod) if self.knows_pods and is_under.any() else None
        if not (self.is_measured & ~self.was_low).any():
            return None
        load = self.load(np.array([self.cluster.pods.replacement(pod)]))
        return np.asarray((self.used + load <= self._threshold).all(axis=0) & is_open)

    def within_target(self, pod: int) -> Mask:
        """The nodes that would not be over a target with this pod's replacement."""
        load = self.load(np.array([self.cluster.pods.replacement(pod)]))
        within: Mask = ((self.used + load <= self.target) | (load == 0)).all(axis=0)
        return within

    def record(self, pod: int, node: int | None, sign: int) -> None:
        pods = self.cluster.pods
        if pods.is_live[pod]:
            old, new = sign * self.load(np.array([pod, pods.replacement(pod)])).T
            self.departures[int(pods.node[pod])] += sign
            self.used[:, pods.node[pod]] -= old
            if node is not None:
                self.used[:, node] += new
            if isinstance(self.rule, LowUtilization) and self.rule.use_deviation_thresholds:
                self._follow_the_mean(self.rule)

    def _follow_the_mean(self, rule: LowUtilization) -> None:
        """As utilization_levels.sql would set the bounds now."""
        for line, name in enumerate(self._resources):
            if (has := self._offered[line] > 0).any():
                percent = self._offered[line, has] / 100
                mean = (self.used[line, has] / percent).mean()
                percent *= 1 + _ROUNDING
                self.target[line, has] = percent * min(100, mean + rule.target_thresholds[name])
                self._threshold[line, has] = percent * max(0, mean - rule.thresholds[name])


class Overload(Measure):
    """A node over its target. A pod helps by leaving for a node that stays within its own."""

    is_hard = False

    def __init__(self, utilization: Utilization, node: int, limit: int | None) -> None:
        self._all, self._node = utilization, node
        self.name = f"the utilization of {utilization.cluster.nodes.names[node]}"
        # Prometheus says nothing of single pods, so their number is limited instead.
        self._most_departures = None if utilization.knows_pods else limit or 1

    def cost(self) -> int:
        limit = self._most_departures
        if limit is not None and self._all.departures[self._node] >= limit:
            return 0
        return int((self._excess() > 0).any())

    def cost_after(self, pod: int) -> Ints:
        everything = self._all
        if everything.knows_pods:
            is_within = (everything.used <= everything.target).all(axis=0)
            helps = is_within & everything.within_target(pod) & everything.is_measured
            helps &= self.benefit(np.array([pod]))[0] > 0
        else:
            helps = everything.was_low.copy()
        helps[self._node] = False
        return (~helps).astype(np.int64) * self.cost()

    def benefit(self, pods: Ints) -> Ints:
        """How much of the excess each pod would take away, in millionths of the node."""
        is_here: Mask = self._all.cluster.ledger.bound_node[pods] == self._node
        if not self._all.knows_pods:
            return is_here.astype(np.int64)
        relief = np.minimum(self._all.load(pods), self._excess()[:, None])
        shares = relief / self._all.capacity[:, self._node, None]
        benefit: Ints = np.ceil(shares.sum(axis=0) * 1e6).astype(np.int64) * is_here
        return benefit

    def _excess(self) -> Floats:
        over: Floats = self._all.used[:, self._node] - self._all.target[:, self._node]
        return over.clip(0)


class Underload(Measure):
    """cost = the pods left on a node that is to be emptied. They must land on a busier one."""

    is_hard = False

    def __init__(self, utilization: Utilization, node: int, pods: Ints) -> None:
        self._all, self._node, self._pods = utilization, node, pods
        self.name = f"the utilization of {utilization.cluster.nodes.names[node]}"

    def cost(self) -> int:
        return int(self.benefit(self._pods).sum())

    def cost_after(self, pod: int) -> Ints:
        is_no_help = (self._all.is_low() | ~self._all.is_measured) & (pod in self._pods)
        return self.cost() + is_no_help.astype(np.int64)

    def benefit(self, pods: Ints) -> Ints:
        is_live = self._all.cluster.ledger.live[pods] >= 0
        return (is_live & np.isin(pods, self._pods) & self._all.is_low(self._node)).astype(np.int64)


def latent_findings(database: Database) -> list[Finding]:
    """What the plan's own moves may turn into findings. They are mended, but never listed."""
    rules = (strategy.rule for _, strategy in strategies_of(database.policy))
    if not any(
        isinstance(rule, LowUtilization) and rule.use_deviation_thresholds for rule in rules
    ):
        return []
    return database.rows(Finding, "FROM latent_overloads ORDER BY strategy_id, node_name")


class _NodeGoal(Goal):
    """Its pods belong to many workloads, which it does not tie together."""

    ties_workloads = may_add_node = False
    goes_last = True

    def urgency(self) -> tuple[int, ...]:
        return 4, self.first.urgency, 0, 0, 0


class UtilizationRules(Family):
    class Kind(StrEnum):
        OVER = "node-overutilized"
        UNDER = "node-underutilized"

    order = 1

    def __init__(self, context: Context) -> None:
        """Each such rule limits soft moves, with a finding or without."""
        super().__init__(context)
        self._of_node: dict[int, list[Measure]] = defaultdict(list)
        self._of_strategy = {
            strategy_id: Utilization(self.database, self.cluster, strategy_id, rule)
            for strategy_id, rule in enumerate(context.rules)
            if isinstance(rule, LowUtilization | HighUtilization)
        }

    def goal(self, findings: list[Finding]) -> Goal:
        (finding,) = findings
        node = self.cluster.nodes.ids[finding.node_name or ""]
        utilization = self._of_strategy[finding.strategy_id]
        rule, pods = utilization.rule, self.context.movers(finding, self.cluster.pods.on_node[node])
        measure: Measure
        if isinstance(rule, LowUtilization):
            measure = Overload(utilization, node, rule.node_eviction_limit)
        else:
            pods = pods[~self.cluster.pods.is_daemon[pods]]
            if rule.only_thresholding_resources:
                pods = pods[utilization.load(pods).any(axis=0)]
            measure = Underload(utilization, node, pods)
        self._of_node[node].append(measure)
        goal = _NodeGoal(self.context, findings, measure, pods)
        goal.if_idle = refusals.MENDS_ITSELF if len(pods) else refusals.NO_CANDIDATE
        return goal

    def touched_by(self, pod: int) -> list[Measure]:
        return self._of_node.get(int(self.cluster.pods.node[pod]), [])

    def worse_nodes(self, pod: int) -> Iterator[tuple[str, Mask]]:
        for utilization in self._of_strategy.values():
            if (worse := utilization.worse_nodes(pod)) is not None:
                worse[self.cluster.pods.node[pod]] = False
                yield "node utilization", worse

    def record(self, pod: int, node: int | None, sign: int) -> None:
        for utilization in self._of_strategy.values():
            utilization.record(pod, node, sign)
