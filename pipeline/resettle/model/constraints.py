"""The rules that tie a row to other pods: spread constraints and affinity terms."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from resettle.model.arrays import NOWHERE, Groups, Ints
from resettle.model.avoiders import Avoiders
from resettle.model.ledger import Ledger
from resettle.model.memo import memo
from resettle.model.nodes import Nodes, Topology
from resettle.model.pods import Pods
from resettle.model.specs import Spec
from resettle.model.tally import MANY_ROWS, Difference, Tally
from resettle.policy.scheduler.model import SchedulerProfile
from resettle.selectors import SpreadConstraint
from resettle.sql.database import Database

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
SYSTEM_DEFAULTS = (
    SpreadConstraint(HOSTNAME, 3, "ScheduleAnyway"),
    SpreadConstraint(ZONE, 5, "ScheduleAnyway"),
)
_KEPT = 1024  # of answers that grow with the cluster

_SPREADS = """
    SELECT *, when_unsatisfiable = 'DoNotSchedule' AS is_hard,
        coalesce('pod-template-hash' IN [r.key FOR r IN pod_selector.selector], false) AS reads_hash
    FROM shape_spreads WHERE source = 'pod' ORDER BY shape_id, topology_key, group_id
"""
_TERMS = "SELECT DISTINCT ON (term_id) * FROM affinity_terms ORDER BY term_id, shape_id"
_DECLARED = "SELECT shape_id, list(term_id ORDER BY term_id) FROM affinity_terms GROUP BY shape_id"
_OWNERS = """
    SELECT min(pod_id), selector_id FROM owner_selectors JOIN pod_facts USING (owner_uid)
    GROUP BY owner_uid, selector_id
"""


class _Declared(NamedTuple):
    shape_id: int
    is_hard: bool
    selector_id: int
    topology_key: str
    pool_id: int
    max_skew: int
    min_domains: int
    has_empty_selector: bool
    reads_hash: bool


class Spread(NamedTuple):
    """A spread constraint as one incoming row meets it."""

    tally: Tally  # of the rows that it counts, on the nodes that count
    counts_itself: bool
    max_skew: int
    min_domains: int
    selector_id: int | None  # None for a default constraint
    has_empty_selector: bool = False  # it then counts no placed pod, but all nominated ones
    reads_hash: bool = True  # its selector reads pod-template-hash

    @property
    def topology(self) -> Topology:
        return self.tally.topology

    @property
    def counted(self) -> Ints:
        return self.tally.rows


class _Source(NamedTuple):
    """A spread constraint but for its topology, which depends on what befalls the nodes."""

    topology: Callable[[], Topology]
    tally: Callable[[Topology], Tally]
    rest: tuple[Any, ...]  # the further fields of a Spread


class Term(NamedTuple):
    term_id: int
    is_anti: bool
    weight: int | None  # None: required
    topology_key: str
    selector_id: int
    incoming_selector_id: int


class Constraints:
    def __init__(self, database: Database, nodes: Nodes, pods: Pods, ledger: Ledger) -> None:
        self._nodes, self._pods, self._ledger = nodes, pods, ledger
        self._spreads: dict[tuple[int, bool], list[_Declared]] = {}
        for each in database.rows(_Declared, _SPREADS):
            self._spreads.setdefault((each.shape_id, each.is_hard), []).append(each)

        self.terms = {term.term_id: term for term in database.rows(Term, _TERMS)}
        self.has_preferences = any(
            t.weight is not None or not t.is_anti for t in self.terms.values()
        )
        declared = database.mapping(_DECLARED).items()
        self._terms_of = {shape: [self.terms[each] for each in ids] for shape, ids in declared}
        self._selecting: dict[int, list[Term]] = defaultdict(list)
        for term in self.terms.values():
            self._selecting[term.selector_id].append(term)
        self._shapes = Groups.of(database.table("SELECT term_id, shape_id FROM affinity_terms"))
        self.declaring = cache(self._declaring)
        self.terms_selecting = memo(self._find_terms_selecting, len)
        self.barring = memo(self._find_barring, len)
        repelling = {
            term.term_id: (term.selector_id, term.topology_key)
            for term in self.terms.values()
            if term.is_anti and term.weight is None
        }
        self.avoiding = Avoiders(nodes, pods, ledger, repelling, self.declaring).of
        self.tally, self._shared = lru_cache(_KEPT)(self._tally), cache(self._tally)
        self._sources: dict[tuple[int, bool], list[_Source]] = {}

        self._is_tied: dict[int, bool] = {}
        self._services = frozenset(database.values("SELECT selector_id FROM service_selectors"))
        self._owner_selectors: dict[int, int] = database.mapping(_OWNERS)
        self._peers = cache(self._find_peers)

    def terms_of(self, row: int) -> list[Term]:
        """The row's own terms."""
        return self._terms_of.get(self._pods.shape_id.item(row), [])

    def terms_matching(self, row: int) -> list[Term]:
        """Anyone's terms that match the row."""
        return self.terms_selecting(self._pods.selectors(row))

    def repelling(self, row: int) -> list[Tally]:
        """Rows that the row may not share a domain with, by its anti-affinity or by theirs."""
        own = [
            self.tally(term.incoming_selector_id, self._nodes.topology(term.topology_key))
            for term in self.terms_of(row)
            if term.is_anti and term.weight is None
        ]
        return own + self.avoiding(row)

    def spreads(
        self, row: int, spec: Spec, profile: SchedulerProfile, *, hard: bool
    ) -> list[Spread]:
        """A pod that is live beside its replacement is being surged, and has lost its hash."""
        if (sources := self._sources.get(key := (self._pods.shape_id.item(row), hard))) is None:
            find = self._declared if spec.has_spread else self._defaults
            sources = self._sources[key] = find(row, spec, profile, hard)
        if not sources:
            return []
        known = self._nodes.changes.remember(self._known_spreads)
        if (found := known.get(key)) is None:
            found = known[key] = [Spread(s.tally(s.topology()), *s.rest) for s in sources]
        pod = row - self._pods.count
        if pod < 0 or self._ledger.live.item(pod) == NOWHERE:
            return found
        return [
            each._replace(
                tally=Tally(self._ledger, each.counted[each.counted != pod], each.topology)
            )
            if each.reads_hash
            else each
            for each in found
        ]

    def is_tied(self, row: int) -> bool:
        """Whether it has a required term, or another row's required anti-affinity matches it."""
        shape = self._pods.shape_id.item(row)
        if (is_tied := self._is_tied.get(shape)) is None:
            has_own = any(term.weight is None for term in self.terms_of(row))
            is_tied = self._is_tied[shape] = has_own or bool(self.avoiding(row))
        return is_tied

    def _known_spreads(self) -> dict[tuple[int, bool], list[Spread]]:
        """By shape and hardness."""
        return {}

    def _declared(
        self, row: int, spec: Spec, profile: SchedulerProfile, hard: bool
    ) -> list[_Source]:
        return [
            _Source(
                partial(self._nodes.pool_topology, each.topology_key, each.pool_id),
                partial(self.tally, each.selector_id),
                (
                    each.selector_id in self._pods.selectors(row),
                    *(each.max_skew, each.min_domains, each.selector_id),
                    *(each.has_empty_selector, each.reads_hash),
                ),
            )
            for each in self._spreads.get((self._pods.shape_id.item(row), hard), ())
        ]

    def _defaults(
        self, row: int, spec: Spec, profile: SchedulerProfile, hard: bool
    ) -> list[_Source]:
        """A pod with no constraints is spread among the pods of its Services and its owner."""
        configured = profile.default_constraints
        given = [
            each
            for each in (SYSTEM_DEFAULTS if configured is None else configured)
            if (each.when_unsatisfiable == "DoNotSchedule") == hard
        ]
        if not given:
            return []
        pods = self._pods
        owner = pods.owner.item(row) if pods.is_replicated[pods.pod_of(row)] else None
        services = pods.selectors(row) & self._services
        if owner is None and not services:
            return []
        keys = () if configured is None else tuple(each.topology_key for each in given)
        tally = partial(Tally, self._ledger, self._peers(owner, services))
        return [
            _Source(
                partial(
                    self._nodes.selected_topology,
                    each.topology_key,
                    spec.selection_id if each.node_affinity_policy == "Honor" else None,
                    spec.tolerations_id if each.node_taints_policy == "Honor" else None,
                    keys,
                ),
                tally,
                (True, each.max_skew, each.min_domains, None),
            )
            for each in given
        ]

    def _tally(self, selector_id: int, topology: Topology) -> Tally:
        pods = self._pods
        parts = pods.differences.get(selector_id)
        if parts and len(pods.matching(parts[0])) >= MANY_ROWS:
            return Difference(self._shared(parts[0], topology), self.tally(parts[1], topology))
        return Tally(self._ledger, pods.matching(selector_id), topology)

    def _find_peers(self, owner: int | None, services: frozenset[int]) -> Ints:
        groups = [self._pods.matching(selector) for selector in services]
        if owner in self._owner_selectors:
            groups.append(self._pods.matching(self._owner_selectors[owner]))
        elif owner is not None:
            groups.append(self._pods.of_owner[owner])
        return reduce(np.intersect1d, groups)

    def _find_barring(self, selectors: frozenset[int]) -> dict[int, int]:
        """Each required anti-affinity with such a selector, and how many nodes one pod can bar."""
        return {
            term.term_id: self._nodes.topology(term.topology_key).widest
            for term in self.terms_selecting(selectors)
            if term.is_anti and term.weight is None
        }

    def _declaring(self, term_id: int) -> Ints:
        """The rows that declare a term, once for each time that they do."""
        return self._pods.of_shape.of_all(self._shapes[term_id])

    def _find_terms_selecting(self, selectors: frozenset[int]) -> list[Term]:
        return [term for each in sorted(selectors) for term in self._selecting.get(each, ())]
