"""The scheduling queue: Pending pods, which take room before any replacement does."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from resettle.model.arrays import NOWHERE, has_any
from resettle.model.cluster import ClusterModel
from resettle.model.filters import Filters
from resettle.model.scores import Scores


class ChoiceMattersError(Exception):
    """A row has so few places that another's landing could take the last."""


class Queue:
    def __init__(self, cluster: ClusterModel, filters: Filters, scores: Scores) -> None:
        self._cluster, self._filters, self._scores = cluster, filters, scores
        self._classes: dict[Hashable, list[int]] = defaultdict(list)
        self.rows: list[int] = []
        self._plenty: int | None = None
        for pod in np.flatnonzero(cluster.pods.is_waiting & ~cluster.pods.is_placeholder).tolist():
            is_modelled = cluster.profile(pod).unmodelled is None
            if is_modelled and not cluster.specs[pod].has_scheduling_gates:
                self.add(pod)
        for pod in cluster.owed:
            self.add(cluster.pods.replacement(pod))

    def add(self, row: int) -> None:
        self._classes[self._cluster.equivalence_class(row)].append(row)
        self.rows.append(row)

    def schedule(
        self,
        waiting: Callable[[], Iterable[Sequence[int]]],
        make_room: Callable[[int], int] = lambda row: NOWHERE,
    ) -> list[int]:
        """Place rows as the scheduler would, and return those that were placed.

        `waiting` gives them in order, in runs of one equivalence class. A row that is placed may
        let another in, so it is asked again until none is. `make_room` finds a node for a row
        that fits nowhere, or gives NOWHERE.
        """
        cluster, placed, count = self._cluster, list[int](), -1
        while count < len(placed):
            count, failed = len(placed), set[Hashable]()
            for rows in waiting():
                alike = cluster.equivalence_class(rows[0])
                for row in rows:
                    is_hopeless = alike in failed and row not in cluster.nominated
                    if is_hopeless or cluster.ledger.bound_node[row] != NOWHERE:
                        continue
                    node = self._node_for(row)
                    if node != NOWHERE or (node := make_room(row)) != NOWHERE:
                        cluster.ledger.place(row, node)
                        placed.append(row)
                    elif row not in cluster.nominated:
                        failed.add(alike)
                        break
        return placed

    @contextmanager
    def unscored(self, rows: int) -> Iterator[None]:
        """Take the first node that passes, for some rows that can each spoil only their own node.

        Whether each is placed is then as it would be with scores, or ChoiceMattersError is raised.
        """
        self._plenty = rows
        try:
            yield
        finally:
            self._plenty = None

    def assume_all(self) -> list[int]:
        """Place every waiting row that fits, highest priority first, and return those placed."""
        return self._assume(self._classes.values())

    def assume_after(self, pod: int) -> None:
        """Place the waiting rows that this pod's leaving may have made room for."""
        if self._classes:
            self._assume(rows for rows in self._classes.values() if self._may_gain(rows[0], pod))

    def waiting(self) -> list[int]:
        return [row for row in self.rows if self._cluster.ledger.bound_node[row] == NOWHERE]

    def would_preempt(self, pod: int, node: int | None) -> int | None:
        """A waiting row that could preempt only once this pod has left, and landed on `node`."""
        cluster, ledger = self._cluster, self._cluster.ledger
        if not self._classes:
            return None
        with ledger.what_if():
            ledger.delete(pod)
            if node is not None:
                ledger.place(cluster.pods.replacement(pod), node)
            self.assume_after(pod)
            last = (rows[-1] for rows in self._classes.values())
            invited = [row for row in last if self._is_invited(row, pod)]
        return next((row for row in invited if not self._filters.after_preemption(row).any()), None)

    def _is_invited(self, row: int, pod: int) -> bool:
        ledger, priority = self._cluster.ledger, self._cluster.pods.priority.item(row)
        if ledger.bound_node[row] != NOWHERE or priority <= self._filters.lowest_priority:
            return False
        with ledger.preempted_by(priority):
            may_gain = self._may_gain(row, pod)
        return may_gain and bool(self._filters.after_preemption(row).any())

    def _may_gain(self, row: int, pod: int) -> bool:
        cluster = self._cluster
        node = cluster.pods.node[pod]
        if self._filters.suitable(row)[node] and all(
            cluster.ledger.free[resource, node] >= amount
            for resource, amount in cluster.specs[row].requests
        ):
            return True
        selectors, constraints = cluster.pods.selectors(pod), cluster.constraints
        spreads = constraints.spreads(row, cluster.specs[row], cluster.profile(row), hard=True)
        return (
            cluster.pods.owner[row] == cluster.pods.owner[pod]
            or any(spread.selector_id in selectors for spread in spreads)
            or any(term.incoming_selector_id in selectors for term in constraints.terms_of(row))
            or any(term in constraints.terms_of(pod) for term in constraints.terms_matching(row))
        )

    def _assume(self, classes: Iterable[list[int]]) -> list[int]:
        ordered = sorted(classes, key=lambda rows: -self._cluster.pods.priority[rows[0]])
        return self.schedule(lambda: ordered)

    def _node_for(self, row: int) -> int:
        cluster, pod = self._cluster, self._cluster.pods.pod_of(row)
        if pod != row and cluster.pods.waits_for_old[pod] and cluster.ledger.bound_node[pod] >= 0:
            with cluster.ledger.what_if():
                cluster.ledger.delete(pod)
                return self._node_for(row)
        if self._plenty is not None:
            return self._any_node_for(row, self._plenty)
        (nodes,) = self._filters.feasible(row).nonzero()
        if row in cluster.nominated and cluster.nominated[row] in nodes:
            return cluster.nominated[row]
        return int(nodes[self._scores.total(row, nodes).argmax()]) if len(nodes) else NOWHERE

    def _any_node_for(self, row: int, plenty: int) -> int:
        filters, changes = self._filters, self._cluster.nodes.changes
        count = np.count_nonzero(feasible := filters.feasible(row))
        if count >= plenty and not (changes.added or has_any(feasible & changes.lost)):
            return int(feasible.argmax())
        if count or has_any(filters.but_for_room(row) | filters.after_preemption(row)):
            raise ChoiceMattersError
        return NOWHERE
