"""How many of a fixed set of rows are live in each domain."""

from bisect import bisect_right
from functools import cached_property

import numpy as np

from resettle.model.arrays import Ints, Mask, among, without
from resettle.model.ledger import History, Ledger
from resettle.model.nodes import Topology

_ROWS_A_STEP = 500  # counting this many rows takes as long as following one change
_FEW_ROWS, MANY_ROWS = 200, 2000


class Tally:
    """Few rows are counted afresh, so that no count per workload and node has to be kept."""

    def __init__(self, ledger: Ledger, rows: Ints, topology: Topology) -> None:
        """`rows` are in ascending order."""
        self._ledger, self._rows, self.topology = ledger, rows, topology
        self.is_empty, self._is_large = not len(rows), len(rows) >= MANY_ROWS
        self.is_few, self._items = len(rows) <= _FEW_ROWS, rows.data
        self._kept: tuple[History, Ints] | None = None

    @property
    def rows(self) -> Ints:
        return self._rows

    def over(self, topology: Topology) -> "Tally":
        return self if topology is self.topology else self._over(topology)

    def _over(self, topology: Topology) -> "Tally":
        return Tally(self._ledger, self._rows, topology)

    def __contains__(self, row: int) -> bool:
        after = bisect_right(self._items, row)
        return after > 0 and self._items[after - 1] == row

    def has(self, rows: Ints) -> Mask:
        return self._mask[rows] if self._is_large and len(rows) > 100 else among(rows, self._rows)

    def counts(self) -> Ints:
        """As `Topology.count` gives them. They are shared, and not to be written to."""
        if self.is_few:
            return self.topology.count(self._ledger.live.take(self._rows))
        return self._ledger.while_live(self._count)

    def holding(self) -> Ints:
        """As `counts`, with the rows that are terminating, and without those that are preempted."""
        ledger = self._ledger
        if not self._is_large or ledger.preemptor is not None:
            return self.topology.count(ledger.held_on(self._rows))
        return ledger.while_live(self._holding, ledger.version)

    def _holding(self, version: int) -> Ints:
        rows = np.fromiter(self._ledger.terminating, np.int64)
        return self.counts() + self.topology.count(self._ledger.bound_node[rows[self.has(rows)]])

    def _count(self) -> Ints:
        counts = self._caught_up(*self._kept) if self._kept else None
        if counts is None:
            counts = self.topology.count(self._ledger.live.take(self._rows))
        if self._is_large:
            self._kept = self._ledger.history, counts
        return counts

    def _caught_up(self, then: History, counts: Ints) -> Ints | None:
        """Follows both histories back to where they part, unless counting is quicker."""
        now, counts, domain = self._ledger.history, counts.copy(), self.topology.of_node.item
        for _ in range(len(self._rows) // _ROWS_A_STEP):
            if now is then:
                counts[-1] = 0
                return counts
            if now.version > then.version:
                change, sign, now = now, 1, now.before or now
            else:
                change, sign, then = then, -1, then.before or then
            if change.row in self:
                counts[domain(change.source)] -= sign
                counts[domain(change.target)] += sign
        return None

    @cached_property
    def _mask(self) -> Mask:
        mask = np.zeros(len(self._ledger.live), np.bool_)
        mask[self._rows] = True
        return mask


class Difference(Tally):
    """A large tally, which many share, less a part of it. It keeps no rows of its own."""

    def __init__(self, whole: Tally, part: Tally) -> None:
        self._whole, self._part, self.topology = whole, part, whole.topology
        self.is_empty, self.is_few = len(whole.rows) == len(part.rows), False

    @property
    def rows(self) -> Ints:
        return without(self._whole.rows, self._part.rows)

    def _over(self, topology: Topology) -> Tally:
        return Difference(self._whole.over(topology), self._part.over(topology))

    def __contains__(self, row: int) -> bool:
        return row not in self._part and row in self._whole

    def has(self, rows: Ints) -> Mask:
        return self._whole.has(rows) & ~self._part.has(rows)

    def counts(self) -> Ints:
        return self._whole.counts() - self._part.counts()

    def holding(self) -> Ints:
        return self._whole.holding() - self._part.holding()
