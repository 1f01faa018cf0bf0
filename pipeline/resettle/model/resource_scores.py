"""NodeResourcesFit and NodeResourcesBalancedAllocation.

A node's scores depend only on that node and on the size of the pod. So they are kept for each size,
and worked out again only for the nodes whose pods have changed.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from resettle.model.arrays import Floats, Ints
from resettle.model.cluster import ClusterModel
from resettle.model.specs import CPU, MEMORY, SCORING_CPU, SCORING_MEMORY
from resettle.policy.scheduler.model import SchedulerProfile

_SCORING_COLUMN = {CPU: SCORING_CPU, MEMORY: SCORING_MEMORY}
_SIZES_KEPT = 256


@dataclass
class _Size:
    """What is scored of a pod of one size: a line for each resource, those of the fit first."""

    profile: SchedulerProfile
    resources: Ints
    wanted: Ints  # a column
    weights: Floats  # of the fit's resources
    fit: Floats
    balance: Floats
    as_of: int = -1  # the ledger's clock


class ResourceScores:
    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster = cluster
        self._sizes: dict[Hashable, _Size] = {}
        self._last: tuple[int, _Size] | None = None
        self._scores_the_change = (cluster.minor_version or 0) >= 36

    def fit(self, row: int, nodes: Ints) -> Floats:
        return self._current(row).fit.take(nodes)

    def balance(self, row: int, nodes: Ints) -> Floats:
        return self._current(row).balance.take(nodes)

    def _current(self, row: int) -> _Size:
        ledger = self._cluster.ledger
        if self._last and self._last[0] == row and self._last[1].as_of == ledger.clock:
            return self._last[1]
        spec = self._cluster.specs[row]
        key = spec.scheduler_name, spec.requests, spec.incoming
        if (size := self._sizes.get(key)) is None:
            if len(self._sizes) >= _SIZES_KEPT:
                self._sizes.clear()
            size = self._sizes[key] = self._size_of(row)
        if size.as_of != ledger.clock:
            (changed,) = (ledger.changed_at > size.as_of).nonzero()
            offered = ledger.allocatable.take(changed, 1).take(size.resources, 0).astype(np.float64)
            free = ledger.free.take(changed, 1).take(size.resources, 0)
            used, fits = offered - np.maximum(free - size.wanted, 0), len(size.weights)
            whole, has = np.maximum(offered, 1.0), np.sign(offered)
            size.fit[changed] = _fit(size, used[:fits], whole[:fits], has[:fits])
            if len(offered) > fits:
                size.balance[changed] = _evenness(used[fits:], whole[fits:], has[fits:])
                if self._scores_the_change:  # how much more even than it was
                    held = offered - np.maximum(free, 0)
                    before = _evenness(held[fits:], whole[fits:], has[fits:])
                    size.balance[changed] = 50 + (50 + size.balance[changed] - before) // 2
            size.as_of = ledger.clock
        self._last = row, size
        return size

    def _size_of(self, row: int) -> _Size:
        cluster, profile = self._cluster, self._cluster.profile(row)
        amounts = cluster.specs.amounts(row).copy()
        amounts[SCORING_CPU:] = cluster.specs[row].incoming
        weighted = [
            (_SCORING_COLUMN.get(resource, resource), weight)
            for name, weight in profile.scoring_resources
            if (resource := self._scored_resource(row, name)) is not None
        ]
        named = profile.balanced_resources
        balanced = [r for name in named if (r := self._scored_resource(row, name)) is not None]
        if len(balanced) < 2 or not amounts[balanced].any():
            balanced = []
        resources = np.array([resource for resource, _ in weighted] + balanced, np.int64)
        return _Size(
            profile,
            resources,
            amounts[resources, None],
            np.array([weight for _, weight in weighted], np.float64),
            *np.zeros((2, cluster.nodes.count)),
        )

    def _scored_resource(self, row: int, name: str) -> int | None:
        """An extended resource is scored only for pods that request it."""
        specs = self._cluster.specs
        resource = specs.resource_ids.get(name)
        is_native = name in ("cpu", "memory", "ephemeral-storage")
        if resource is None or not (is_native or specs.amounts(row)[resource]):
            return None
        return resource


def _fit(size: _Size, used: Floats, whole: Floats, has: Floats) -> Floats:
    """`has` is 1 where a node offers the resource. Where not, `whole` is 1 and `used` is 0."""
    profile = size.profile
    is_least = profile.scoring_strategy == "LeastAllocated"
    score = np.floor((whole - used if is_least else used) * 100.0 / whole)
    if profile.scoring_shape:
        score = _along(profile.scoring_shape, score)
        has = has * (score > 0)
    mean: Floats = size.weights.dot(score * has) / np.maximum(size.weights.dot(has), 1.0)
    return np.floor(mean + 0.5 if profile.scoring_shape else mean)


def _evenness(used: Floats, whole: Floats, has: Floats) -> Floats:
    """100 * (1 - the standard deviation of the shares requested)."""
    shares = used / whole
    if len(shares) == 2:
        deviation = np.abs(shares[0] - shares[1]) * 0.5 * has[0] * has[1]
    else:
        deviation = np.ma.masked_array(shares, has == 0).std(axis=0).filled(0)
    score: Floats = np.floor((1.0 - deviation) * 100.0)
    return score


def _along(shape: tuple[tuple[int, int], ...], utilization: Floats) -> Floats:
    """The height of a broken line. Go's division rounds toward the point on the left."""
    score = np.full(utilization.shape, 10.0 * shape[0][1])
    for (start, first), (end, last) in pairwise(shape):
        covered = utilization.clip(start, end) - start
        score += np.trunc(10 * (last - first) * covered / (end - start))
    return score
