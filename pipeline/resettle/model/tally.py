"""How many of a fixed set of rows are live in each domain."""

from bisect import bisect_left
from functools import cached_property

import numpy as np

from resettle.model.arrays import Ints, Mask, among, without
from resettle.model.ledger import Ledger
from resettle.model.nodes import Topology

_ROWS_A_STEP = 100  # counting this many rows takes as long as following one change
_FEW_ROWS, MANY_ROWS = 200, 2000


class Tally:
    """Few rows are counted afresh, so that no count per workload and node has to be kept."""

    def __init__(self, ledger: Ledger, rows: Ints, topology: Topology) -> None:
        """`rows` are in ascending order."""
        self._ledger, self._rows, self.topology = ledger, rows, topology
        self.is_empty, self._is_large = not len(rows), len(rows) >= MANY_ROWS
        self.is_few, self._items = len(rows) <= _FEW_ROWS, rows.data

    @property
    def rows(self) -> Ints:
        return self._rows

    def over(self, topology: Topology) -> "Tally":
        return self if topology is self.topology else self._over(topology)

    def _over(self, topology: Topology) -> "Tally":
        return Tally(self._ledger, self._rows, topology)

    def __contains__(self, row: int) -> bool:
        return _place_of(row, self._items) is not None

    def has(self, rows: Ints) -> Mask:
        return self._mask[rows] if self._is_large and len(rows) > 100 else among(rows, self._rows)

    def counts(self) -> Ints:
        """As `Topology.count` gives them. They are shared, and not to be written to."""
        if self._is_large:
            return self._live.counts()
        return self._count() if self.is_few else self._ledger.while_live(self._count)

    def holding(self) -> Ints:
        """As `counts`, with the rows that are terminating, and without those that are preempted."""
        if self._is_large and self._ledger.preemptor is None:
            return self._bound.counts()
        return self.topology.count(self._ledger.held_on(self._rows))

    def _count(self) -> Ints:
        return self.topology.count(self._ledger.live.take(self._rows))

    @cached_property
    def _live(self) -> "_Running":
        return _Running(self._ledger, self._ledger.live, self._rows, self.topology)

    @cached_property
    def _bound(self) -> "_Running":
        return _Running(self._ledger, self._ledger.bound_node, self._rows, self.topology)

    @cached_property
    def _mask(self) -> Mask:
        mask = np.zeros(len(self._ledger.live), np.bool_)
        mask[self._rows] = True
        return mask


class _Running:
    """Counts of many rows, which follow the ledger's changes unless counting anew is quicker."""

    _mark: int
    _counts: Ints

    def __init__(self, ledger: Ledger, nodes: Ints, rows: Ints, topology: Topology) -> None:
        self._ledger, self._nodes, self._rows, self._topology = ledger, nodes, rows, topology
        self._count()

    def counts(self) -> Ints:
        if self._ledger.mark - self._mark > len(self._rows) // _ROWS_A_STEP:
            self._count()
        rows, was, now = self._rows.data, self._was.data, self._nodes.data
        for row in self._ledger.touched(self._mark):
            if (place := _place_of(row, rows)) is not None and was[place] != now[row]:
                counts = self._counts = self._counts.copy()
                counts[self._topology.of_node[was[place]]] -= 1
                counts[self._topology.of_node[now[row]]] += 1
                counts[-1], was[place] = 0, now[row]
        self._mark = self._ledger.mark
        return self._counts

    def _count(self) -> None:
        self._was, self._mark = self._nodes.take(self._rows), self._ledger.mark
        self._counts = self._topology.count(self._was)


def _place_of(row: int, rows: memoryview) -> int | None:
    place = bisect_left(rows, row)
    return place if place < len(rows) and rows[place] == row else None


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
