"""Rules that even a workload out: topology spread, and duplicates on a node."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import NO_ROWS, Groups, Ints, Mask
from resettle.model.cluster import ClusterModel
from resettle.model.filters import global_minimum
from resettle.model.nodes import NodeChanges, Topology
from resettle.model.tally import Tally
from resettle.plan.goals import Context, Goal
from resettle.plan.measures import Change, Measure, OfLivePods
from resettle.plan.rules.family import Family
from resettle.planfile.document import Counts
from resettle.policy import rules
from resettle.policy.model import Evictor
from resettle.refusal import Reason

MOST_DOMAINS_SHOWN = 8
_FEW_DOMAINS = 16  # up to here, the same counts come up again and again
_NEVER = 2**31  # as minDomains, it makes maxSkew a plain limit per domain
_GROUPS = """
    SELECT *, source = 'pod' AS is_own, is_own AND when_unsatisfiable = 'DoNotSchedule' AS is_hard
    FROM spread_groups ORDER BY group_id
"""
_DUPLICATES = """
    SELECT group_id, max_per_node, list(pod_id ORDER BY pod_id) AS pods FROM duplicate_groups
    GROUP BY ALL ORDER BY group_id
"""


class _Group(NamedTuple):
    group_id: int
    selector_id: int
    is_own: bool  # the pods declare it
    is_hard: bool
    topology_key: str
    pool_id: int
    max_skew: int
    min_domains: int
    workload: str


class _Duplicates(NamedTuple):
    group_id: int
    max_per_node: int
    pods: list[int]


@dataclass(eq=False)
class Skew(OfLivePods):
    """cost = the sum over domains of (count - global minimum - maxSkew) squared, where positive.

    Unlike the skew itself, this falls with every move that evens the domains out: 3/3/0/0 has the
    skew of 3/2/1/0. It rises whenever a skew that is over the limit does.
    """

    cluster: ClusterModel
    name: str
    is_hard: bool
    tally: Tally
    max_skew: int
    min_domains: int

    def __post_init__(self) -> None:
        self.topology = self.tally.topology

    def counts(self) -> Ints:
        """Pods per domain, not to be written to."""
        return self.tally.counts()[:-1]

    def count_cost(self) -> int:
        return self.cost_of(self.counts())

    def cost_of(self, counts: Ints) -> int:
        return _skew_cost(counts, self.max_skew, self.min_domains)

    def change(self, cluster: ClusterModel, pod: int) -> Change:
        row, labels = cluster.pods.replacement(pod), cluster.pods.label_set_id
        was_counted = pod in self.tally
        is_counted = was_counted if labels.item(row) == labels.item(pod) else row in self.tally
        source = self.topology.of_node.item(cluster.ledger.live.item(pod) if was_counted else -1)
        counts = self.counts()
        find = _skew_changes if len(counts) > _FEW_DOMAINS else _known_skew_changes
        changes = find(counts.tobytes(), source, is_counted, self.max_skew, self.min_domains)
        return Change(self.topology, changes)

    def benefit(self, pods: Ints) -> Ints:
        return self._of_counted(pods) * self.tally.has(pods) if self.cost() else pods * 0

    def benefits(self, count: int) -> tuple[Ints, Ints]:
        if not self.cost():
            return NO_ROWS, NO_ROWS
        rows = self.tally.rows
        pods = rows[: rows.searchsorted(count)]
        return pods, self._of_counted(pods)

    def _of_counted(self, pods: Ints) -> Ints:
        domains = self.topology.of_node.take(self.cluster.ledger.live.take(pods))
        return self._benefit_per_domain().take(domains)

    def _benefit_per_domain(self) -> Ints:
        """Leaving a domain helps if it is over the limit, or if that can raise the least count."""
        counts = self.tally.counts()
        floor = global_minimum(counts[:-1], self.min_domains)
        threshold = floor + 1 if self.topology.size >= self.min_domains else self.max_skew
        return np.maximum(counts - threshold, 0)

    def summary(self) -> Counts:
        pods = self.cluster.pods
        before, after = self.topology.count(pods.live_nodes[self.tally.rows])[:-1], self.counts()
        shown = np.arange(len(before))
        if len(shown) > MOST_DOMAINS_SHOWN:
            # The fullest before, then those that gain, then one that stays empty.
            fullest = np.argsort(-before, kind="stable")[: MOST_DOMAINS_SHOWN // 2]
            gaining = np.flatnonzero(after > before)[: MOST_DOMAINS_SHOWN // 2 - 1]
            shown = np.unique([*fullest, *gaining, after.argmin()])
        names = [self.topology.names[index] for index in shown]
        return Counts(
            topology_key=self.topology.key,
            before=dict(zip(names, before[shown].tolist(), strict=True)),
            after=dict(zip(names, after[shown].tolist(), strict=True)),
            domains=len(before),
        )


class SpreadGoal(Goal):
    """The fullest domain gives up a pod, until the skew is within its limit."""

    measure: Skew

    def __init__(
        self, context: Context, findings: list[Finding], measure: Skew, pods: Ints
    ) -> None:
        super().__init__(context, findings, measure, pods)
        # Narrow domains first: a pod that must leave its node may as well change zone.
        self.rank = 2 + (self.cluster.nodes.count - measure.topology.size)
        self.rank += 0 if measure.is_hard else self.cluster.nodes.count + 1

    def places(self, row: int) -> Mask:
        topology, counts = self.measure.topology, self.measure.counts()
        if not topology.size:
            return super().places(row)
        is_light: Mask = np.append(counts < counts.min() + self.measure.max_skew, False)
        return super().places(row) & topology.per_node(is_light)

    def wanted(self, pod: int, lowered: Mask) -> Mask:
        """Landing outside every domain would hide a pod, not spread it."""
        return lowered & self.measure.topology.covered

    def place_of(self, pod: int) -> Hashable:
        topology = self.measure.topology
        return int(topology.of_node[self.cluster.pods.node[pod]]) if topology.size <= 16 else None

    def needs_pending(self, pod: int, waiting: list[int]) -> bool:
        """Pending pods stand for the places that they wait for, in the emptiest domains."""
        counts = self.measure.counts().copy()
        for _ in np.intersect1d(waiting, self.measure.tally.rows):
            counts[counts.argmin()] += 1
        before = self.measure.cost_of(counts)
        counts[self.measure.topology.of_node[self.cluster.pods.node[pod]]] -= 1
        counts[counts.argmin()] += 1
        return self.measure.cost_of(counts) < before


class SpreadRules(Family):
    class Kind(StrEnum):
        SKEW = "topology-spread"
        NO_KEY = "missing-topology-key"

    remedies = {Kind.NO_KEY: (Reason.NO_GAIN, "correct the key in the policy, or label the nodes")}
    order = 3

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        keeps_soft = any(
            isinstance(rule, rules.TopologySpread) and "ScheduleAnyway" in rule.constraints
            for rule in context.rules
        )
        self._groups = {group.group_id: group for group in self.database.rows(_Group, _GROUPS)}
        self._counting: dict[int, list[int]] = defaultdict(list)
        for group in self._groups.values():
            if group.is_hard or not group.is_own or keeps_soft:
                self._counting[group.selector_id].append(group.group_id)
        self._skew_over = cache(self._make_skew)
        self._skews_of = lru_cache(2**12)(self._find_skews)

    def goal(self, findings: list[Finding]) -> Goal:
        group = findings[0].subject_id or 0
        declaring = self.cluster.pods.of_shape.of_all(np.unique(self._shapes_under[group]))
        movers = self.context.movers(findings[0], declaring)
        return SpreadGoal(self.context, findings, self._skew(group), movers)

    def may_strand(self, finding: Finding, evictor: Evictor) -> bool:
        rule = self.context.rules[finding.strategy_id]
        is_asked = isinstance(rule, rules.TopologySpread) and not rule.topology_balance_node_fit
        return is_asked and not evictor.node_fit

    def touched_by(self, pod: int) -> list[Measure]:
        pods, changes = self.cluster.pods, self.cluster.nodes.changes
        return self._skews_of(pods.selectors(pod), pods.selectors(pods.replacement(pod)), changes)

    def skews(self) -> list[Skew]:
        """All that no move may make worse."""
        return [self._skew(group) for groups in self._counting.values() for group in groups]

    def _find_skews(
        self, old: frozenset[int], new: frozenset[int], _: NodeChanges
    ) -> list[Measure]:
        groups = (self._counting.get(selector, ()) for selector in sorted(old | new))
        return [self._skew(group) for each in groups for group in each]

    def _skew(self, group_id: int) -> Skew:
        """A node that a what-if has cordoned is no domain of a spread that honours taints."""
        group = self._groups[group_id]
        topology = self.cluster.nodes.pool_topology(group.topology_key, group.pool_id)
        return self._skew_over(group_id, topology)

    def _make_skew(self, group_id: int, topology: Topology) -> Skew:
        group = self._groups[group_id]
        return Skew(
            self.cluster,
            f"the spread of {group.workload} over {group.topology_key}",
            group.is_hard,
            self.cluster.constraints.tally(group.selector_id, topology),
            group.max_skew,
            group.min_domains,
        )

    @cached_property
    def _shapes_under(self) -> Groups:
        return Groups.of(self.database.table("SELECT group_id, shape_id FROM shape_spreads"))


class DuplicateRules(Family):
    class Kind(StrEnum):
        DUPLICATES = "duplicates"

    order = 5

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._skews: dict[int, Skew] = {}
        self._of_pod: dict[int, list[Skew]] = defaultdict(list)
        cluster, is_enabled = self.cluster, rules.Duplicates in map(type, context.rules)
        for group in self.database.rows(_Duplicates, _DUPLICATES) if is_enabled else ():
            rows = np.array([*group.pods, *map(cluster.pods.replacement, group.pods)])
            tally = Tally(cluster.ledger, rows, cluster.nodes.each)
            self._skews[group.group_id] = skew = Skew(
                cluster, "duplicates", False, tally, group.max_per_node, _NEVER
            )
            for pod in group.pods:
                self._of_pod[pod].append(skew)

    def goal(self, findings: list[Finding]) -> Goal:
        skew = self._skews[findings[0].subject_id or 0]
        movers = self.context.movers(findings[0], skew.tally.rows)
        return SpreadGoal(self.context, findings, skew, movers)

    def may_strand(self, finding: Finding, evictor: Evictor) -> bool:
        return evictor.node_fit is False

    def touched_by(self, pod: int) -> list[Measure]:
        return [*self._of_pod.get(pod, ())]

    def worse_nodes(self, pod: int) -> Iterator[tuple[str, Mask]]:
        """Even where the cost stays: two that leave one node must not meet on another."""
        for skew in self._of_pod.get(pod, ()):
            yield skew.name, skew.counts() >= skew.max_skew


def _skew_cost(counts: Ints, max_skew: int, min_domains: int) -> int:
    limit = global_minimum(counts, min_domains) + max_skew
    excess = counts[counts > limit] - limit
    return int(excess.dot(excess))


def _skew_changes(
    packed: bytes, source: int, is_counted: bool, max_skew: int, min_domains: int
) -> Ints:
    """Per domain, and for a node in none, what a pod adds by leaving `source` and landing there."""
    counts = np.frombuffer(packed + bytes(8), np.int64).copy()
    domains = counts[:-1]  # a view

    def cost() -> int:
        return _skew_cost(domains, max_skew, min_domains)

    # While the least count stays, so does the limit, and only two domains change their share.
    least, left = global_minimum(domains, min_domains), 0
    if source < len(domains) and counts.item(source) == least:
        before, counts[source] = cost(), least - 1
        least, left = global_minimum(domains, min_domains), cost() - before
    elif source < len(domains):
        counts[source] -= 1
        left = -max(2 * (counts.item(source) - least - max_skew) + 1, 0)
    if not is_counted:
        return np.full(len(counts), left)
    changes: Ints = np.maximum(2 * counts + (left + 1 - 2 * (least + max_skew)), left)
    changes[-1] = left
    if len(domains) >= min_domains and np.count_nonzero(domains == least) == 1:
        before, emptiest = cost(), domains.argmin()
        counts[emptiest] += 1
        changes[emptiest] = left + cost() - before
    return changes


_known_skew_changes = lru_cache(2**14)(_skew_changes)
