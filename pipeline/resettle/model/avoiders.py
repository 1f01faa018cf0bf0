"""The rows whose required anti-affinity matches a row."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from resettle.model.arrays import NO_ROWS, Ints, distinct
from resettle.model.ledger import Ledger
from resettle.model.memo import memo
from resettle.model.nodes import Nodes
from resettle.model.pods import Pods
from resettle.model.tally import MANY_ROWS, Difference, Tally

_Family = tuple[int, str]  # the whole that the selectors of some terms share, and their key


class Avoiders:
    """Each tenant may avoid all others, by `tenant notin (own)`, so that every term matches nearly
    every pod. Such a family of terms is counted once, less the few that except a row."""

    def __init__(
        self,
        nodes: Nodes,
        pods: Pods,
        ledger: Ledger,
        terms: dict[int, tuple[int, str]],
        declaring: Callable[[int], Ints],
    ) -> None:
        """`terms` has the selector and the topology key of each."""
        self._nodes, self._pods, self._ledger = nodes, pods, ledger
        self._keys, self._declaring = {term: key for term, (_, key) in terms.items()}, declaring
        # By a part of a selector: the terms that match a row with it, and those that except one.
        self._matching: dict[int, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        self._excepting: dict[int, set[int]] = defaultdict(set)
        for term, (selector, key) in terms.items():
            whole, *excepted = pods.differences.get(selector, (selector,))
            self._matching[whole][key].add(term)
            for part in excepted:
                self._excepting[part].add(term)
        self._family, self._less = cache(self._find_family), cache(self._find_less)
        self._sources = memo(self._find_sources, lambda found: len(found[1]))
        self._merged = memo(self._merge, lambda found: sum(len(each.rows) for each in found))

    def of(self, row: int) -> list[Tally]:
        families, others = self._sources(self._pods.parts(row))
        found = families + self._merged(others)
        return [each.over(self._nodes.topology(each.topology.key)) for each in found]

    def _find_sources(self, parts: frozenset[int]) -> tuple[list[Tally], frozenset[int]]:
        """The large families that match a row with these parts, and the other terms that do."""
        excepted = frozenset[int]().union(*(self._excepting.get(part, ()) for part in parts))
        found, others = list[Tally](), set[int]()
        for whole in parts:
            for key, terms in self._matching.get(whole, {}).items():
                if len(terms) == 1 or len(self._family((whole, key))[0].rows) < MANY_ROWS:
                    others |= terms - excepted
                elif len(own := excepted & terms) < len(terms):
                    found.append(self._less((whole, key), own))
        return found, frozenset(others)

    def _find_family(self, family: _Family) -> tuple[Tally, Ints]:
        """Its declaring rows, and how many of its terms each declares."""
        whole, key = family
        rows, counts = np.unique(self._rows(self._matching[whole][key]), return_counts=True)
        return Tally(self._ledger, rows, self._nodes.topology(key)), counts

    def _find_less(self, family: _Family, excepted: frozenset[int]) -> Tally:
        whole, declared = self._family(family)
        rows, counts = np.unique(self._rows(excepted), return_counts=True)
        only_those = rows[counts == declared[whole.rows.searchsorted(rows)]]
        return Difference(whole, Tally(self._ledger, only_those, whole.topology))

    def _merge(self, terms: frozenset[int]) -> list[Tally]:
        by_key: dict[str, list[int]] = defaultdict(list)
        for term in sorted(terms):
            by_key[self._keys[term]].append(term)
        return [
            Tally(self._ledger, distinct(self._rows(own)), self._nodes.topology(key))
            for key, own in by_key.items()
        ]

    def _rows(self, terms: Iterable[int]) -> Ints:
        return np.concatenate([NO_ROWS, *map(self._declaring, terms)])
