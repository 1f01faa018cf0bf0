"""Whose leaving would let a row fit on their node: the scheduler's choice, and the planner's."""

from collections.abc import Callable, Container, Iterator, Sequence
from itertools import islice
from operator import ge, sub
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Ints, has_any
from resettle.model.cluster import ClusterModel
from resettle.model.filters import Filters

# The scheduler compares every node of a cluster up to this size, and of a larger one a random
# sample. There a few of the most promising stand for the sample.
_ALL_COMPARED, _PROMISING = 100, 8


class Victims(NamedTuple):
    loss: tuple[float, ...]  # the lowest is chosen
    node: int
    rows: list[int]


class _Host(NamedTuple):
    """A node with all its possible victims taken off."""

    node: int
    sizes: dict[int, list[int]]  # what each of them requests, of what the row does
    room: list[int]  # what is left once the row is placed
    is_contested: bool  # another filter than that of resources rejects it, or may come to


class Preemption:
    def __init__(self, cluster: ClusterModel, filters: Filters) -> None:
        self._cluster, self._filters = cluster, filters

    def by_scheduler(
        self,
        row: int,
        started: Callable[[int], float],
        beyond_budget: Callable[[list[int]], Container[int]],
    ) -> Victims | None:
        """It spares budgets, then high priorities, then old pods."""
        if not has_any(nodes := self._filters.after_preemption(row)):
            return None
        ledger, priority = self._cluster.ledger, self._cluster.pods.priority

        def lesser_on(node: int) -> Ints:
            rows = ledger.live_on(node)
            return rows.compress(priority[rows] < priority[row])

        def choices() -> Iterator[Victims]:
            hosts = nodes.nonzero()[0]
            for host in self._hosts(row, hosts, ledger.lowest_level(hosts), lesser_on):
                ranked = sorted(host.sizes, key=lambda each: (-priority.item(each), started(each)))
                guarded = beyond_budget(ranked)
                gone = self._reprieve(row, host, sorted(ranked, key=lambda r: r not in guarded))
                if rows := [each for each in ranked if each in gone]:
                    broken, ranks = sum(each in guarded for each in rows), priority[rows].tolist()
                    total = sum(ranks) + len(rows) * 2**31
                    loss = broken, ranks[0], total, len(rows), -started(rows[0])
                    yield Victims(loss, host.node, rows)

        most = None if self._cluster.nodes.listed <= _ALL_COMPARED else _PROMISING
        return min(islice(choices(), most), default=None)

    def fewest(self, row: int, pods: Ints, most: int = 2**31) -> Victims | None:
        """The fewest of these pods, and of as many the least important."""
        best: Victims | None = None
        for host in self._hosts(row, *self._roomy_without(row, pods, most)):
            for order in self._orders(host):
                if 0 < len(rows := sorted(self._reprieve(row, host, order))) <= most:
                    found = Victims(self._loss(rows), host.node, rows)
                    best = min(found, best or found)
        return best

    def _loss(self, pods: list[int]) -> tuple[int, ...]:
        known = self._cluster.pods
        priority, rank = known.effective_priority[pods].tolist(), known.loss_rank[pods].tolist()
        return len(pods), max(priority), sum(priority), sum(rank)

    def _orders(self, host: _Host) -> Iterator[list[int]]:
        """To put pods back in: the most missed first; those above some priority, and then the
        smallest; or all but one that is enough alone."""
        ranked = sorted(host.sizes, key=self._cluster.pods.loss_rank.item, reverse=True)
        yield ranked
        short = np.sum(list(host.sizes.values()), axis=0) - host.room
        priority = self._cluster.pods.effective_priority.item
        for line in np.flatnonzero(short > 0).tolist():
            smallest = sorted(ranked, key=lambda pod: host.sizes[pod][line])
            for level in {*map(priority, ranked)}:
                yield sorted(smallest, key=lambda pod: priority(pod) <= level)
        enough = [pod for pod in reversed(ranked) if all(map(ge, host.sizes[pod], short))]
        for pod in enough[:1]:
            yield sorted(ranked, key=pod.__eq__)

    def _roomy_without(
        self, row: int, rows: Ints, most: int
    ) -> tuple[Ints, Ints, Callable[[int], Ints]]:
        """For `_hosts`: the nodes that have room once `most` of these rows have left."""
        cluster, ledger, nodes = self._cluster, self._cluster.ledger, self._filters.suitable(row)
        rows = rows[np.append(nodes, False)[ledger.live[rows]]]
        resources = self._filters.checked_resources(row)
        homes, sizes = ledger.live[rows], cluster.specs.amounts(rows)[:, resources]
        short = cluster.specs.amounts(row)[resources] - ledger.free[resources].T
        room, largest = -short, np.zeros_like(short)
        np.add.at(room, homes, sizes)
        np.maximum.at(largest, homes, sizes)
        is_host = cluster.nodes.mask(homes) & (room >= 0).all(axis=1)
        is_host &= (short <= largest * float(most)).all(axis=1)
        lowest = np.full(cluster.nodes.count, 2**31)
        np.minimum.at(lowest, homes, cluster.pods.priority[rows])
        return is_host.nonzero()[0], lowest[is_host], lambda node: rows[homes == node]

    def _hosts(
        self, row: int, nodes: Ints, lowest: Ints, rows_on: Callable[[int], Ints]
    ) -> Iterator[_Host]:
        """Those that the row would fit on without their rows, by their `lowest` priority."""
        cluster, resources = self._cluster, self._filters.checked_resources(row)
        contested = ~self._filters.but_for_room(row)
        if any(not t.is_anti and t.weight is None for t in cluster.constraints.terms_of(row)):
            contested = cluster.nodes.all  # its partner may be among the victims
        for node in map(int, nodes[np.argsort(2 * lowest + contested[nodes], kind="stable")]):
            sizes = cluster.specs.amounts(rows := rows_on(node))
            room = cluster.ledger.free[:, node] + sizes.sum(axis=0) - cluster.specs.amounts(row)
            held = dict(zip(rows.tolist(), sizes[:, resources].tolist(), strict=True))
            if not contested[node] or self._fits_without(row, node, set(held)):
                yield _Host(node, held, room[resources].tolist(), contested[node])

    def _reprieve(self, row: int, host: _Host, order: Sequence[int]) -> set[int]:
        """Put back, in this order, each pod that still leaves a place. The rest are the victims."""
        gone, room = set(order), host.room
        for each in order:
            if all(map(ge, room, host.sizes[each])) and (
                not host.is_contested or self._fits_without(row, host.node, gone - {each})
            ):
                room = list(map(sub, room, host.sizes[each]))
                gone.remove(each)
        return gone

    def _fits_without(self, row: int, node: int, gone: set[int]) -> bool:
        with self._cluster.ledger.what_if():
            for each in gone:
                self._cluster.ledger.delete(each)
            return bool(self._filters.feasible(row)[node])
