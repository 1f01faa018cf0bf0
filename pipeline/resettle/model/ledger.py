"""Where every pod is. One ledger serves all rules, so that room is promised only once."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from resettle.model.arrays import NOWHERE, Ints, Mask, distinct
from resettle.model.nodes import Nodes
from resettle.model.pods import Pods
from resettle.model.specs import CPU, MEMORY, PODS, Specs

_Result = TypeVar("_Result")
_RESULTS_KEPT = 1024  # each may be as long as there are nodes
_FEW_CHANGES, _FEW_NODES = 40, 10


class _Step(NamedTuple):
    """The last change of where a row is live."""

    version: int = 0
    row: int = NOWHERE
    source: int = NOWHERE
    version_before: int = 0


class Ledger:
    """A terminating pod still holds its room, ports and affinity, but has left spread counts."""

    def __init__(self, nodes: Nodes, pods: Pods, specs: Specs) -> None:
        self._specs = specs
        self._node_count = nodes.count
        self.bound_node: Ints = pods.placed(pods.holds_room)  # per row, its node
        self.live: Ints = pods.placed(pods.is_live)  # the same, unless it is terminating
        offered = [nodes.allocatable(resource) for resource in specs.resources]
        self.allocatable: Ints = np.array([*offered, offered[CPU], offered[MEMORY]])
        self.free: Ints = self.allocatable - self.held_by(np.flatnonzero(self.bound_node >= 0))
        self.version = 0  # equal versions mean that `bound_node` and `free` are the same
        self._step = _Step()
        self.clock = 0  # counts changes, undone ones too
        self.changed_at: Ints = np.zeros(nodes.count, np.int64)  # per node, by that clock
        self._log = array("i")  # the row of each change, undone ones too
        self._priority = pods.priority
        self._placeholders: Ints = np.flatnonzero(pods.is_placeholder)
        self._pods = pods
        self._guests: dict[int, dict[int, None]] = {}  # by node: the rows that are or were there
        self._arrived: list[int] = []  # the node of each that has come since the snapshot
        self._levels: list[int] = []  # the priorities, once `_below` is kept for each and one more
        self._below = np.empty((0, *self.free.shape), np.int64)
        self._counted: Follower | None = None  # what `_below` has yet to catch up with
        self.preemptor: int | None = None
        self._undo: list[tuple[int, int, int]] | None = None
        self._results = lru_cache(_RESULTS_KEPT)(lambda _, find, *given: find(*given))

    @property
    def live_version(self) -> int:
        """Equal versions mean that `live` is the same."""
        return self._step.version

    @property
    def mark(self) -> int:
        """For `touched`."""
        return len(self._log)

    def while_live(self, find: Callable[..., _Result], *given: Hashable) -> _Result:
        """Call a function of `live` alone, unless its result for this `live` is still known."""
        result: _Result = self._results(self._step.version, find, *given)
        return result

    def place(self, row: int, node: int) -> None:
        if row not in (guests := self._guests_of(node)):
            guests[row] = None
            self._arrived.append(node)
        self._set(row, node, node)

    def terminate(self, row: int) -> None:
        self._set(row, int(self.bound_node[row]), NOWHERE)

    def revive(self, row: int, live: int) -> None:
        """Take a termination back."""
        self._set(row, self.bound_node.item(row), live)

    def delete(self, row: int) -> None:
        self._set(row, NOWHERE, NOWHERE)

    def resize(self, node: int, allocatable: Ints) -> None:
        """Size a node that a group adds. No what-if need undo that, as the node goes with it."""
        self.free[:, node] += allocatable - self.allocatable[:, node]
        self.allocatable[:, node] = allocatable
        self.clock += 1
        self.version = self.changed_at[node] = self.clock

    @contextmanager
    def what_if(self) -> Iterator[None]:
        """Undo, on leaving, whatever was changed inside."""
        outer, versions = self._undo, (self.version, self._step)
        changes, arrived = list[tuple[int, int, int]](), len(self._arrived)
        self._undo = changes
        try:
            yield
        finally:
            self._undo = None
            if len(changes) > _FEW_CHANGES:
                self._restore(np.array(changes))
            else:
                for change in reversed(changes):
                    self._set(*change)
            while len(self._arrived) > arrived:
                self._guests[self._arrived.pop()].popitem()
            self._undo, (self.version, self._step) = outer, versions

    def touched(self, since: int) -> set[int]:
        """The rows that may have changed since a mark."""
        return {*self._log[since:]}

    def rows_at(self, node: int) -> list[int]:
        """Those that hold room on it."""
        return self._rows_at(node, self.bound_node)

    def rows_on(self, nodes: Mask) -> list[int]:
        """Those that hold room on these nodes."""
        if np.count_nonzero(nodes) > _FEW_NODES:
            return [*np.flatnonzero(np.append(nodes, False)[self.bound_node]).tolist()]
        return sorted(row for node in np.flatnonzero(nodes).tolist() for row in self.rows_at(node))

    def held_on(self, rows: Ints | list[int]) -> Ints:
        """The node on which each row holds room."""
        nodes = self.bound_node[rows]
        if self.preemptor is not None:
            nodes[(self._priority[rows] < self.preemptor) & (self.live[rows] >= 0)] = NOWHERE
        return nodes

    def held_below(self, priority: int) -> Ints:
        """What the live rows of lower priority hold: a line per resource."""
        held: Ints = self._by_level()[bisect_left(self._levels, priority)]
        return held

    def _by_level(self) -> Ints:
        if not self._levels:
            self._levels = distinct(self._priority).tolist()
            self._below = np.zeros((len(self._levels) + 1, *self.free.shape), np.int64)
            self._counted = Follower(self)
            self._count_below(np.arange(len(self.live)), self.live, 1)
        assert self._counted
        moves = self._counted.moves()
        if len(moves) > _FEW_CHANGES:
            rows, sources, targets = np.array(moves).T
            self._count_below(rows, sources, -1)
            self._count_below(rows, targets, 1)
        else:
            for row, source, target in moves:
                above = bisect_right(self._levels, self._priority.item(row))
                self._shift(self._below[above:], row, source, target)
        return self._below

    def lowest_level(self, nodes: Ints) -> Ints:
        """A number that rises with the lowest priority that is live on each."""
        levels: Ints = (self._by_level()[:, PODS, nodes] == 0).sum(axis=0)
        return levels

    def live_on(self, node: int) -> list[int]:
        """The rows, in ascending order."""
        return sorted(self._rows_at(node, self.live))

    def _rows_at(self, node: int, places: Ints) -> list[int]:
        place = places.data
        return [row for row in self._guests_of(node) if place[row] == node]

    def _guests_of(self, node: int) -> dict[int, None]:
        if node not in self._guests:
            self._guests[node] = dict.fromkeys(self._pods.on_node[node].tolist())
        return self._guests[node]

    @contextmanager
    def preempted_by(self, priority: int) -> Iterator[None]:
        """Have `free` and `held_on` answer as if all rows of lower priority were gone."""
        free = self.free
        self.free, self.preemptor = free + self.held_below(priority), priority
        try:
            yield
        finally:
            self.free, self.preemptor = free, None

    def held_by_placeholders(self) -> Ints:
        return self.held_by(self._placeholders[self.live[self._placeholders] >= 0])

    def held_by(self, rows: Ints) -> Ints:
        held = np.zeros((self._node_count, len(self.allocatable)), np.int64)
        np.add.at(held, self.bound_node[rows], self._specs.amounts(rows))
        return np.ascontiguousarray(held.T)

    def _set(self, row: int, bound_node: int, live: int) -> None:
        before, live_before = self.bound_node.item(row), self.live.item(row)
        if self._undo is not None:
            self._undo.append((row, before, live_before))
        self._log.append(row)
        self.clock = self.changed_at[before] = self.changed_at[bound_node] = self.clock + 1
        if before != bound_node:
            self.version = self.clock
            self._shift(self.free, row, bound_node, before)
        if live_before != live:
            last = self._step
            if last.row == row and last.source == live:  # it is taken back
                self._step = _Step(last.version_before)
            else:
                self._step = _Step(self.clock, row, live_before, last.version)
        self.bound_node[row], self.live[row] = bound_node, live

    def _restore(self, changes: Ints) -> None:
        """Put each row back as it was before the first of its changes."""
        rows, bound_node, live = changes[np.unique(changes[:, 0], return_index=True)[1]].T
        self.clock += 1
        for nodes, sign in ((self.bound_node[rows], 1), (bound_node, -1)):
            is_placed = nodes != NOWHERE
            np.add.at(self.free.T, nodes[is_placed], sign * self._specs.amounts(rows[is_placed]))
            self.changed_at[nodes] = self.clock
        self._log.extend(rows.tolist())
        self.bound_node[rows], self.live[rows] = bound_node, live

    def _count_below(self, rows: Ints, homes: Ints, sign: int) -> None:
        rows, homes = rows[homes != NOWHERE], homes[homes != NOWHERE]
        nodes, places = np.unique(homes, return_inverse=True)
        held = np.zeros((len(self._below), len(nodes), len(self.free)), np.int64)
        above = np.searchsorted(self._levels, self._priority[rows], "right")
        np.add.at(held, (above, places), sign * self._specs.amounts(rows))
        self._below[..., nodes] += held.cumsum(axis=0).transpose(0, 2, 1)

    def _shift(self, amounts: Ints, row: int, source: int, target: int) -> None:
        if source != NOWHERE:
            amounts[..., source] -= self._specs.amounts(row)
        if target != NOWHERE:
            amounts[..., target] += self._specs.amounts(row)


class Follower:
    """Tells where rows have moved since it was last asked, at a cost in proportion to that."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._live, self._mark = ledger, ledger.live.copy(), ledger.mark

    def moves(self) -> list[tuple[int, int, int]]:
        """Each row that is now live elsewhere, with the node before and the one now."""
        rows, self._mark = self._ledger.touched(self._mark), self._ledger.mark
        then, now = self._live.data, self._ledger.live.data
        moves = [(row, then[row], now[row]) for row in rows if then[row] != now[row]]
        for row, _, node in moves:
            then[row] = node
        return moves
