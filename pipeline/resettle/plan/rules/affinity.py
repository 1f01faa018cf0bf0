"""Pod affinity and anti-affinity."""

from collections.abc import Hashable
from enum import StrEnum
from functools import cache, cached_property

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import NO_ROWS, NOWHERE, Ints, Mask
from resettle.model.cluster import ClusterModel
from resettle.model.constraints import HOSTNAME, Term
from resettle.model.memo import memo
from resettle.model.tally import Tally
from resettle.plan.goals import Context, Goal, Movable
from resettle.plan.measures import Change, Measure, OfLivePods
from resettle.plan.rules.family import Family
from resettle.policy import rules
from resettle.policy.model import Evictor


class _Neighbours(OfLivePods):
    """A pod affinity or anti-affinity term: the rows that declare it and those that it matches."""

    def __init__(self, cluster: ClusterModel, term: Term) -> None:
        self.cluster = cluster
        self.name = f"a pod {'anti-' * term.is_anti}affinity over {term.topology_key}"
        self.is_hard = term.weight is None
        self.topology = cluster.nodes.topology(term.topology_key)
        self.declaring: Ints = np.unique(cluster.constraints.declaring(term.term_id))
        self.declarers = Tally(cluster.ledger, self.declaring, self.topology)
        self.matching = cluster.constraints.tally(term.selector_id, self.topology)
        both = self.declaring[self.matching.has(self.declaring)]
        self._both = Tally(cluster.ledger, both, self.topology)

    def _counts(self) -> tuple[Ints, Ints, Ints]:
        return self.declarers.counts(), self.matching.counts(), self._both.counts()

    def _roles(self, row: int) -> tuple[bool, bool]:
        return row in self.declarers, row in self.matching

    def _domains(self, pods: Ints) -> Ints:
        return self.topology.of_node[self.cluster.ledger.live[pods]]


class Conflicts(_Neighbours):
    """cost = the pairs of a pod that declares it and another matched pod in one domain."""

    def count_cost(self) -> int:
        return _pairs(*self._counts())

    @cached_property
    def near(self) -> Ints:
        """The matched rows that may ever share a domain with one that declares the term."""
        rows, nodes = self.matching.rows, self.cluster.pods.live_nodes
        if self.is_hard:  # the scheduler starts no such conflict
            is_declared = self.topology.count(nodes[self.declaring]) > 0
            rows = rows[is_declared[self.topology.of_node][nodes[rows]]]
        return rows

    def concerned(self) -> Ints:
        return self._either

    @cached_property
    def _either(self) -> Ints:
        return np.union1d(self.near, self.declaring)

    def change(self, cluster: ClusterModel, pod: int) -> Change:
        source = self.topology.of_node.item(cluster.ledger.live.item(pod))
        (declared, was_matched), new = self._roles(pod), self._roles(cluster.pods.replacement(pod))
        if source == self.topology.size:
            return Change(self.topology, self._pairs_for(*new))
        ended = self._pairs_for(declared, was_matched).item(source) - 2 * declared * was_matched
        change = self._pairs_for(*new) - ended
        change[source] -= new[0] * was_matched + new[1] * declared
        return Change(self.topology, change)

    def _pairs_for(self, declares: bool, is_matched: bool) -> Ints:
        """Per domain, the pairs that one more such row would form."""
        pairs = (
            self.declarers.counts() if is_matched else np.zeros(self.topology.size + 1, np.int64)
        )
        return pairs + self.matching.counts() if declares else pairs

    def benefit(self, pods: Ints) -> Ints:
        """The pairs that each pod is in, which is most for a pod on the smaller side."""
        return self.pairs_with(pods, self.declarers, self.matching)

    def pairs_with(self, pods: Ints, declaring: Tally | None, matched: Tally | None) -> Ints:
        """The pairs that each pod forms with some of the declaring rows and of the matched rows."""
        domains, pairs = self._domains(pods), np.zeros(len(pods), np.int64)
        for others, role in ((matched, self.declarers), (declaring, self.matching)):
            if others and not others.is_empty and (has_role := role.has(pods)).any():
                pairs += has_role * (others.counts()[domains] - others.has(pods))
        return np.maximum(pairs, 0)

    def breaking(self, pods: Ints) -> Mask:
        return self.pairs_with(pods, None, self.matching) > 0


class _Distant(Measure):
    """The required anti-affinities by host that match a pod, but that no pod on its node declares.

    The scheduler starts no such conflict, so none will have. They rule nodes out and mend nothing,
    and there may be one for each tenant, so they are counted as one.
    """

    name, is_hard = f"a pod anti-affinity over {HOSTNAME}", True

    def cost(self) -> int:
        return 0

    def change(self, cluster: ClusterModel, pod: int) -> Change:
        hosts = cluster.nodes.topology(HOSTNAME)
        tallies = cluster.constraints.avoiding(cluster.pods.replacement(pod))
        counts = np.sum([tally.counts() for tally in tallies if tally.topology is hosts], axis=0)
        counts[hosts.of_node[cluster.pods.node[pod]]] = 0  # those have measures of their own
        return Change(hosts, counts)


class Separation(_Neighbours):
    """cost = the pods that declare it and have no other matched pod in their domain."""

    def __init__(self, cluster: ClusterModel, term: Term) -> None:
        super().__init__(cluster, term)
        self.dependants = self.declaring

    def count_cost(self) -> int:
        declaring, matched, both = self._counts()
        return int(_alone(declaring, matched, both, matched.sum()).sum()) + self._without_key()

    def cost_after(self, pod: int) -> Ints:
        declaring, matched, both = self._counts()
        declares, is_matched = self._roles(self.cluster.pods.replacement(pod))
        total = matched.sum() + is_matched
        now = _alone(declaring, matched, both, total)
        then = _alone(
            declaring + declares, matched + is_matched, both + declares * is_matched, total
        )
        after = now.sum() - now + then
        after[-1] = _alone(declaring, matched, both, matched.sum()).sum() + declares
        return self.topology.per_node(after + self._without_key())

    def benefit(self, pods: Ints) -> Ints:
        return self.breaking(pods).astype(np.int64)

    def concerned(self) -> Ints:
        return self.declaring

    def breaking(self, pods: Ints) -> Mask:
        matched = self.matching.counts()
        declares, is_matched = self.declarers.has(pods), self.matching.has(pods)
        domains = self._domains(pods)
        is_first = is_matched & (matched.sum() == 1) & (domains < self.topology.size)
        is_live = self.cluster.ledger.live[pods] >= 0
        breaking: Mask = is_live & declares & (matched[domains] <= is_matched) & ~is_first
        return breaking

    def _without_key(self) -> int:
        nodes = self.cluster.ledger.live[self.declaring]
        return int(np.count_nonzero(~self.topology.covered[nodes[nodes >= 0]]))


class _TermGoal(Goal):
    """The findings of one term, each about a pod that declares it."""

    rank = 1
    has_sides = True
    measure: Conflicts | Separation

    def __init__(
        self, context: Context, findings: list[Finding], measure: Conflicts | Separation, rows: Ints
    ) -> None:
        super().__init__(context, findings, measure, context.movers(findings[0], rows))
        self._breakers = np.array([finding.pod_id for finding in findings])
        self._by_pod = {finding.pod_id: finding for finding in findings}

    def is_open(self) -> bool:
        return bool(self.measure.breaking(self._breakers).any())

    def concerns(self, pod: int) -> bool:
        return bool(self.measure.benefit(np.array([pod]))[0])

    def place_of(self, pod: int) -> Hashable:
        return int(self.measure.topology.of_node[self.cluster.pods.node[pod]])

    def is_about(self, pod: int) -> bool:
        return pod in self._by_pod

    def needs_pending(self, pod: int, waiting: list[int]) -> bool:
        return self.is_about(pod)

    def left(self) -> list[Finding]:
        breaking = self.measure.breaking(self._breakers)
        return [finding for finding, stands in zip(self.findings, breaking, strict=True) if stands]

    def finding_for(self, pod: int) -> Finding:
        if pod in self._by_pod:
            return self._by_pod[pod]
        topology = self.measure.topology
        domain = topology.of_node[self.cluster.pods.node[pod]]
        if domain == topology.size or self.cluster.pods.node[pod] == NOWHERE:
            return self.first
        message = self._for_another(f"{topology.key}={topology.names[domain]}")
        return self.first._replace(message=message)

    def _for_another(self, domain: str) -> str:
        return f"{self.first.pod}: {self.first.message}"


class _ApartGoal(_TermGoal):
    measure: Conflicts
    _fixed: list[Tally] | None = None  # the declaring rows, and the matched rows, that cannot move

    def benefit(self, pods: Ints, movable: Movable) -> Ints:
        measure, breakers = self.measure, self._breaking
        if self._fixed is None:
            sides = measure.declaring, measure.near
            self._fixed = [self._tally(rows[~movable(rows)]) for rows in sides]
        # Only pairs with a declaring pod that the strategy looks at are its business.
        is_involved = breakers.has(pods) | (measure.pairs_with(pods, breakers, None) > 0)
        # A pod at odds with one that cannot move has to go in any case, so it goes first.
        is_forced = measure.pairs_with(pods, *self._fixed) > 0
        benefit: Ints = (measure.benefit(pods) + is_forced * 10**6) * is_involved
        return benefit

    def companions(self, pod: int) -> Ints:
        """A pod that breaks the term mends its own finding. Others, only if all of them go."""
        if pod in self._by_pod:
            return NO_ROWS
        domains, near = self.measure.topology.of_node, self.measure.near
        rows = near[domains[self.cluster.ledger.live[near]] == self.place_of(pod)]
        return np.delete(rows, np.flatnonzero(self._breaking.has(rows))[:1])

    def alternatives(self, pod: int) -> list[int]:
        if self.measure.topology.key != HOSTNAME:
            return []
        live = self.cluster.ledger.live
        beside: list[int] = self._breakers[live[self._breakers] == live[pod]].tolist()
        return beside

    @cached_property
    def _breaking(self) -> Tally:
        return self._tally(np.sort(self._breakers))

    def _tally(self, rows: Ints) -> Tally:
        return Tally(self.cluster.ledger, rows, self.measure.topology)

    def wanted(self, pod: int, lowered: Mask) -> Mask:
        """A pod that does not declare the term is not moved into the way of others that do."""
        declarers = self.measure.declarers
        if pod in declarers:
            return lowered
        is_free: Mask = declarers.counts() == 0
        return lowered & declarers.topology.per_node(is_free)

    def _for_another(self, domain: str) -> str:
        return f"shares {domain} with pods that are to avoid it"


class AffinityRules(Family):
    class Kind(StrEnum):
        APART = "pod-anti-affinity"
        RATHER_APART = "preferred-pod-anti-affinity"
        TOGETHER = "pod-affinity"

    shares_goals = True
    order = 4

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._measure = cache(self._make_measure)
        self._distant = _Distant()
        self._matching = memo(self._split_matching, lambda found: sum(map(len, found)) + 1)
        self._declared_on = cache(self._find_declared_on)
        self._keeps_preferences = any(
            (isinstance(rule, rules.PodAntiAffinity) and rule.include_preferred)
            or (isinstance(rule, rules.PodAffinity) and rule.include_preferred_anti_affinity)
            for rule in context.rules
        )

    def goal(self, findings: list[Finding]) -> Goal:
        term = self._measure(self.cluster.constraints.terms[findings[0].subject_id or 0])
        if findings[0].kind == self.Kind.TOGETHER:
            return _TermGoal(self.context, findings, term, np.array([f.pod_id for f in findings]))
        return _ApartGoal(self.context, findings, term, term.concerned())

    def may_strand(self, finding: Finding, evictor: Evictor) -> bool:
        return evictor.node_fit is False and finding.kind == self.Kind.APART

    def touched_by(self, pod: int) -> list[Measure]:
        pods, constraints = self.cluster.pods, self.cluster.constraints
        terms, declared = list[Term](), self._declared_on(pods.node.item(pod))
        for row in (pod, pods.replacement(pod)):
            (own, some), (shared, more) = map(self._matching, (pods.parts(row), pods.wide(row)))
            near = [constraints.terms[each] for each in declared if each in own or each in shared]
            others = sorted(some + more, key=lambda term: term.selector_id)
            terms += (*constraints.terms_of(row), *others, *near)
        kept = (t for t in terms if t.weight is None or (t.is_anti and self._keeps_preferences))
        return [*map(self._measure, kept), *[self._distant] * (len(near) < len(own) + len(shared))]

    def _split_matching(self, selectors: frozenset[int]) -> tuple[set[int], list[Term]]:
        """The terms that match: the ids of the required anti-affinities by host, and the rest."""
        terms = self.cluster.constraints.terms_selecting(selectors)
        by_host = {
            term.term_id
            for term in terms
            if term.is_anti and term.weight is None and term.topology_key == HOSTNAME
        }
        if by_host and self.cluster.nodes.topology(HOSTNAME).widest > 1:
            by_host = set()
        return by_host, [term for term in terms if term.term_id not in by_host]

    def _find_declared_on(self, node: int) -> list[int]:
        pods = self.cluster.pods.on_node[node]
        live = pods[self.cluster.pods.is_live[pods]].tolist()
        return sorted({t.term_id for pod in live for t in self.cluster.constraints.terms_of(pod)})

    def _make_measure(self, term: Term) -> Conflicts | Separation:
        return (Conflicts if term.is_anti else Separation)(self.cluster, term)


def _pairs(declaring: Ints, matched: Ints, both: Ints) -> int:
    return int(declaring.dot(matched) - both.sum())


def _alone(declaring: Ints, matched: Ints, both: Ints, total: int) -> Ints:
    """Per domain. The only matched pod anywhere is the first of its group, and not alone."""
    return np.where(matched == 0, declaring, both * ((matched == 1) & (total > 1)))
