"""Rows that a hard spread keeps out of every domain, so that the queue need not try them again."""

from collections.abc import Hashable

import numpy as np

from resettle.model.arrays import Ints, has_any
from resettle.model.constraints import HOSTNAME, Spread
from resettle.model.filters import within_skew
from resettle.model.scheduler import Scheduler


class Parked:
    """Neither room nor a new node helps such a row, until a row that its spread counts has moved.

    It holds for one failure, in which nodes are added but none comes back.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._cluster = scheduler, scheduler.cluster
        # By class: the counted rows, and where they were. None for one with no such spread.
        self._known: dict[Hashable, tuple[Ints, bytes] | None] = {}

    def has(self, row: int) -> bool:
        cluster, live = self._cluster, self._cluster.ledger.live
        if (alike := cluster.equivalence_class(row)) in self._known:
            if (known := self._known[alike]) is None:
                return False
            if live.take(known[0]).tobytes() == known[1]:
                return True
        spreads = cluster.constraints.spreads(
            row, cluster.specs[row], cluster.profile(row), hard=True
        )
        spreads = [s for s in spreads if s.topology.key != HOSTNAME and s.tally.is_few]
        if not spreads:
            self._known[alike] = None
        for spread in spreads:
            if self._bars(row, spread):
                self._known[alike] = spread.counted, live.take(spread.counted).tobytes()
                return True
        return False

    def _bars(self, row: int, spread: Spread) -> bool:
        topology, priority = spread.topology, self._cluster.pods.priority
        is_allowed = within_skew(spread, spread.tally.counts(), spread.counts_itself)
        if has_any(topology.per_node(is_allowed) & self._scheduler.filters.suitable(row)):
            return False
        if growth := self._scheduler.growth:
            full = {topology.names[each] for each in np.flatnonzero(~is_allowed[:-1]).tolist()}
            if not growth.domains_for(row, topology.key) <= full:
                return False
        return not has_any(priority.take(spread.counted) < priority.item(row))  # it may preempt
