"""Where every pod is. One ledger serves all rules, so that room is promised only once."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from resettle.model.arrays import NOWHERE, Ints
from resettle.model.nodes import Nodes
from resettle.model.pods import Pods
from resettle.model.specs import CPU, MEMORY, Specs


class Ledger:
    """A terminating pod still holds its room, ports and affinity, but has left spread counts."""

    def __init__(self, nodes: Nodes, pods: Pods, specs: Specs) -> None:
        self._specs = specs
        self._node_count = nodes.count
        self.holding: Ints = pods.placed(pods.holds_room)  # per row, its node
        self.live: Ints = pods.placed(pods.is_live)  # the same, unless it is terminating
        offered = [nodes.allocatable(resource) for resource in specs.resources]
        self.allocatable: Ints = np.array([*offered, offered[CPU], offered[MEMORY]])
        self.free: Ints = self.allocatable - self._held_by(np.flatnonzero(self.holding >= 0))
        self.version = 0  # changes whenever the state does
        self.live_version = 0  # and this whenever `live` does
        self._changes = 0
        self._undo: list[tuple[int, int, int]] | None = None

    def place(self, row: int, node: int) -> None:
        self._set(row, node, node)

    def terminate(self, row: int) -> None:
        self._set(row, int(self.holding[row]), NOWHERE)

    def release(self, row: int) -> None:
        self._set(row, NOWHERE, NOWHERE)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo, on leaving, whatever was changed inside."""
        outer, versions = self._undo, (self.version, self.live_version)
        changes: list[tuple[int, int, int]] = []
        self._undo = changes
        try:
            yield
        finally:
            self._undo = None
            for change in reversed(changes):
                self._set(*change)
            self._undo, (self.version, self.live_version) = outer, versions

    @contextmanager
    def without(self, rows: Ints) -> Iterator[None]:
        """A trial with many room-holding rows gone at once."""
        saved = self.holding, self.live, self.free
        self.free = self.free + self._held_by(rows)
        self.holding, self.live = self.holding.copy(), self.live.copy()
        self.holding[rows] = self.live[rows] = NOWHERE
        try:
            with self.trial():
                self._touch(is_live_changed=True)
                yield
        finally:
            self.holding, self.live, self.free = saved

    def _held_by(self, rows: Ints) -> Ints:
        held = np.zeros((self._node_count, len(self.allocatable)), np.int64)
        np.add.at(held, self.holding[rows], self._specs.amounts(rows))
        return np.ascontiguousarray(held.T)

    def _set(self, row: int, holding: int, live: int) -> None:
        before, live_before = self.holding.item(row), self.live.item(row)
        if self._undo is not None:
            self._undo.append((row, before, live_before))
        if before != holding:
            amounts = self._specs.amounts(row)
            if before != NOWHERE:
                self.free[:, before] += amounts
            if holding != NOWHERE:
                self.free[:, holding] -= amounts
        self.holding[row], self.live[row] = holding, live
        self._touch(live != live_before)

    def _touch(self, is_live_changed: bool) -> None:
        self._changes += 1
        self.version = self._changes
        if is_live_changed:
            self.live_version = self._changes
