"""Whose leaving would let a row fit on their node: the scheduler's choice, and the planner's."""

from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from operator import ge, sub
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Ints, Mask, has_any
from resettle.model.cluster import ClusterModel
from resettle.model.filters import Filters

# The scheduler compares every node of a cluster up to this size, and of a larger one a random
# sample. There a few of the most promising stand for the sample.
_ALL_COMPARED, _PROMISING = 100, 8
_ANY_NUMBER = 2**31


class Victims(NamedTuple):
    loss: tuple[float, ...]  # the lowest is chosen
    node: int
    rows: list[int]


class _Host(NamedTuple):
    """A node with all its possible victims taken off."""

    node: int
    sizes: dict[int, list[int]]  # what each of them requests, of what the row does
    room: list[int]  # what is left once the row is placed


class Preemption:
    def __init__(self, cluster: ClusterModel, filters: Filters) -> None:
        self._cluster, self._filters = cluster, filters
        self._examples: dict[Hashable, int] = {}
        self._lesser_on = lru_cache(2**12)(self._find_lesser_on)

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
        example, contested = self._example(row), self._contested(row)

        def choices() -> Iterator[Victims]:
            (hosts,) = nodes.nonzero()
            order = 2 * ledger.lowest_level(hosts) + contested.take(hosts)
            for node in map(int, hosts.take(order.argsort(kind="stable"))):
                host = self._lesser_on(example, node, ledger.changed_at.item(node), started)
                if contested[node] and not self._fits_without(row, node, {*host.sizes}):
                    continue
                ranked = [*host.sizes]
                guarded = beyond_budget(ranked)
                gone = self._reprieve(
                    row, host, sorted(ranked, key=lambda r: r not in guarded), contested
                )
                if rows := [each for each in ranked if each in gone]:
                    broken, ranks = sum(each in guarded for each in rows), priority[rows].tolist()
                    total = sum(ranks) + len(rows) * 2**31
                    loss = broken, ranks[0], total, len(rows), -started(rows[0])
                    yield Victims(loss, host.node, rows)

        most = None if self._cluster.nodes.listed <= _ALL_COMPARED else _PROMISING
        return min(islice(choices(), most), default=None)

    def _example(self, row: int) -> int:
        """The first row seen that needs the same room, and has the same priority."""
        alike = self._filters.room_key(row), self._cluster.pods.priority.item(row)
        return self._examples.setdefault(alike, row)

    def _find_lesser_on(
        self, row: int, node: int, changed_at: int, started: Callable[[int], float]
    ) -> _Host:
        """With the rows of lower priority taken off, in order of importance."""
        priority = self._cluster.pods.priority.data
        lesser = [
            each for each in self._cluster.ledger.live_on(node) if priority[each] < priority[row]
        ]
        return self._host(
            row, node, sorted(lesser, key=lambda each: (-priority[each], started(each)))
        )

    def fewest(self, row: int, pods: Ints, most: int = _ANY_NUMBER) -> Victims | None:
        """The fewest of these pods, and of as many the least important."""
        may_go = np.zeros(len(self._cluster.ledger.live), np.bool_)
        may_go[pods] = True
        return self._fewest(row, may_go, self._least_losses(row, pods, most), most)

    def holders(self, pod: int) -> Victims | None:
        """As `fewest`, for the replacement of a pod that has gone, of lesser pods but daemons."""
        cluster, pods, ledger = self._cluster, self._cluster.pods, self._cluster.ledger
        row = pods.replacement(pod)
        with ledger.what_if():
            ledger.delete(pod)
            if not has_any(nodes := self._filters.after_preemption(row)):
                return None
        state = ledger.version, cluster.nodes.changes
        bounds = ledger.while_live(self._least_among_lesser, self._example(row), state)
        with ledger.what_if():
            ledger.delete(pod)
            return self._fewest(row, self._lesser(row), bounds[nodes[bounds[:, -1]]], _ANY_NUMBER)

    def _least_among_lesser(self, row: int, state: Hashable) -> Ints:
        return self._least_losses(row, np.flatnonzero(self._lesser(row)), _ANY_NUMBER)

    def _lesser(self, row: int) -> Mask:
        """Per row, whether it is a pod of lower priority that is no daemon's."""
        pods = self._cluster.pods
        is_lesser = (pods.priority[: pods.count] < pods.priority[row]) & ~pods.is_daemon
        return np.pad(is_lesser, (0, pods.count))

    def _fewest(self, row: int, may_go: Mask, bounds: Ints, most: int) -> Victims | None:
        best, contested = None, self._contested(row)
        needs_victims = ~self._filters.feasible(row)[bounds[:, -1]]
        for *bound, node in map(np.ndarray.tolist, bounds[needs_victims]):
            if best and tuple(bound) > best.loss:
                break
            pods = [*filter(may_go.item, self._cluster.ledger.live_on(node))]
            if not contested[node] or self._fits_without(row, node, {*pods}):
                for order in self._orders(host := self._host(row, node, pods)):
                    if 0 < len(rows := sorted(self._reprieve(row, host, order, contested))) <= most:
                        found = Victims(self._loss(rows), node, rows)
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

    def _least_losses(self, row: int, pods: Ints, most: int) -> Ints:
        """A line for each node with room once `most` of these pods have left, in ascending order.

        It has a `_loss` that no victims there are below, and then the node. The fewest victims are
        as many as would do were all as large as the largest. Each of so few must be large enough
        to make up what the others leave short.
        """
        cluster, ledger, known = self._cluster, self._cluster.ledger, self._cluster.pods
        pods = pods[np.append(self._filters.suitable(row), False)[ledger.live[pods]]]
        homes, amounts = ledger.live[pods], cluster.specs.amounts(pods)
        is_host, count = cluster.nodes.mask(homes), np.ones(cluster.nodes.count, np.int64)
        lines = []
        for resource in self._filters.checked_resources(row):
            short = cluster.specs.amounts(row)[resource] - ledger.free[resource]
            sizes, (held, largest) = amounts[:, resource], np.zeros((2, len(short)), np.int64)
            np.add.at(held, homes, sizes)
            np.maximum.at(largest, homes, sizes)
            is_host &= held >= short
            count = np.maximum(count, -(-short // np.maximum(largest, 1)))
            lines.append((short, sizes, largest))
        is_enough = is_host[homes]
        for short, sizes, largest in lines:
            is_enough &= sizes >= (short - (count - 1) * largest)[homes]
        priority, rank = np.full((2, len(count)), _ANY_NUMBER)
        np.minimum.at(priority, homes[is_enough], known.effective_priority[pods[is_enough]])
        np.minimum.at(rank, homes[is_enough], known.loss_rank[pods[is_enough]])
        bounds = np.array([count, priority, count * priority, count * rank, np.arange(len(count))])
        bounds = bounds[:, is_host & (count <= most)]
        ordered: Ints = bounds.T[np.lexsort(bounds[::-1])]
        return ordered

    def _contested(self, row: int) -> Mask:
        """The nodes that another filter than that of resources rejects, or may come to."""
        terms = self._cluster.constraints.terms_of(row)
        if any(not each.is_anti and each.weight is None for each in terms):
            return self._cluster.nodes.all  # its partner may be among the victims
        return ~self._filters.but_for_room(row)

    def _host(self, row: int, node: int, rows: list[int]) -> _Host:
        cluster, resources = self._cluster, self._filters.checked_resources(row)
        own, *sizes = cluster.specs.amounts(np.array([row, *rows])).take(resources, 1).tolist()
        room = [
            cluster.ledger.free.item(resource, node) - wanted + sum(held)
            for resource, wanted, *held in zip(resources, own, *sizes, strict=True)
        ]
        return _Host(node, dict(zip(rows, sizes, strict=True)), room)

    def _reprieve(self, row: int, host: _Host, order: Sequence[int], contested: Mask) -> set[int]:
        """Put back, in this order, each pod that still leaves a place. The rest are the victims."""
        gone, room, is_contested = set(order), host.room, contested[host.node]
        for each in order:
            if all(map(ge, room, host.sizes[each])) and (
                not is_contested or self._fits_without(row, host.node, gone - {each})
            ):
                room = list(map(sub, room, host.sizes[each]))
                gone.remove(each)
        return gone

    def _fits_without(self, row: int, node: int, gone: set[int]) -> bool:
        with self._cluster.ledger.what_if():
            for each in gone:
                self._cluster.ledger.delete(each)
            return bool(self._filters.feasible(row)[node])
