"""The scheduler's default scores, over the nodes that passed its filters.

Scores are whole numbers, kept in floats because their division is much faster. Every operand is
far below 2**53, so flooring a quotient gives what Go's integer division does.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from resettle.model.arrays import Floats, Ints
from resettle.model.cluster import ClusterModel
from resettle.model.constraints import HOSTNAME
from resettle.model.specs import CPU, MEMORY, SCORING_CPU, SCORING_MEMORY
from resettle.policy.scheduler import DEFAULT_WEIGHTS, SchedulerProfile

_MEBIBYTE = 2**20
_SCORING_COLUMN = {CPU: SCORING_CPU, MEMORY: SCORING_MEMORY}


def sample_size(node_count: int, profile: SchedulerProfile) -> int:
    """After how many feasible nodes the scheduler stops looking."""
    percent = profile.percentage_of_nodes_to_score or max(5, 50 - node_count // 125)
    return max(100, node_count * percent // 100)


class Scores:
    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster = cluster
        self._allocatable = cluster.ledger.allocatable.astype(np.float64)
        # A plugin gives None where it would score all nodes alike.
        self._plugins: dict[str, Callable[[int, Ints], Floats | None]] = {
            "TaintToleration": self._taints,
            "NodeAffinity": self._node_affinity,
            "PodTopologySpread": self._spread,
            "InterPodAffinity": self._pod_affinity,
            "NodeResourcesFit": self._fit,
            "NodeResourcesBalancedAllocation": self._balance,
            "ImageLocality": self._images,
        }

    def total(self, row: int, nodes: Ints) -> Floats:
        """The weighted total of each of these nodes, up to a constant."""
        return sum(self.by_plugin(row, nodes).values(), np.zeros(len(nodes)))

    def by_plugin(self, row: int, nodes: Ints) -> dict[str, Floats]:
        """The weighted scores, but for those that are sure to be equal on all these nodes."""
        scores = {}
        weights = self._cluster.profile(row).weights
        for name, weight in (DEFAULT_WEIGHTS if weights is None else weights).items():
            plugin = self._plugins.get(name)
            if plugin and len(nodes) > 1 and (score := plugin(row, nodes)) is not None:
                scores[name] = weight * score
        return scores

    def _taints(self, row: int, nodes: Ints) -> Floats | None:
        counts = self._cluster.nodes.soft_taints(self._cluster.specs[row].tolerations_id)
        return None if counts is None else 100 - _share_of_most(counts[nodes])

    def _node_affinity(self, row: int, nodes: Ints) -> Floats | None:
        preference = self._cluster.specs[row].preference_id
        if preference is None:
            return None
        return _share_of_most(self._cluster.nodes.preference(preference)[nodes])

    def _spread(self, row: int, nodes: Ints) -> Floats | None:
        """raw = sum(count * ln(domains + 2) + maxSkew - 1), and the lowest scores best."""
        cluster = self._cluster
        spec, profile = cluster.specs[row], cluster.profile(row)
        spreads = cluster.constraints.spreads(row, spec, profile, hard=False)
        if not spreads:
            return None
        has_all = np.ones(len(nodes), np.bool_)
        if spec.has_spread or profile.default_constraints is not None:
            for spread in spreads:
                has_all &= spread.topology.covered[nodes]
        scored = nodes[has_all]
        if not len(scored):
            return None
        raw = np.zeros(len(scored))
        for spread in spreads:
            topology, placed = spread.topology, cluster.ledger.live[spread.counted]
            domains = topology.of_node[scored]
            if topology.key == HOSTNAME:
                counts, size = cluster.nodes.each.count(placed)[scored], len(scored)
            else:
                counts = topology.count(placed)[domains]
                size = int(np.count_nonzero(np.bincount(domains)))
            cost = counts * math.log(size + 2) + (spread.max_skew - 1)
            raw += cost * (domains < topology.size)
        raw = np.floor(raw + 0.5)
        most = raw.max()
        scores = np.zeros(len(nodes))
        scores[has_all] = np.floor(100 * (most + raw.min() - raw) / most) if most else 100
        return scores

    def _pod_affinity(self, row: int, nodes: Ints) -> Floats | None:
        cluster, constraints = self._cluster, self._cluster.constraints
        profile = cluster.profile(row)
        pulls = [
            (term, term.weight, cluster.pods.matching(term.incoming_selector_id))
            for term in constraints.carried(row)
            if term.weight is not None
        ]
        if pulls or not profile.ignore_preferred_terms_of_existing_pods:
            pulls += [
                (
                    term,
                    term.weight or profile.hard_pod_affinity_weight,
                    constraints.carriers(term.term_id),
                )
                for term in constraints.about(row)
                if term.weight is not None or not term.is_anti
            ]
        if not pulls:
            return None
        raw = np.zeros(len(nodes))
        for term, weight, rows in pulls:
            topology = cluster.nodes.topology(term.topology_key)
            counts = topology.count(cluster.ledger.holding[rows])[topology.of_node[nodes]]
            raw += counts * (-weight if term.is_anti else weight)
        low, high = raw.min(), raw.max()
        return np.floor(100 * ((raw - low) / (high - low))) if high > low else None

    def _usage(self, row: int, nodes: Ints, resource: int) -> tuple[Floats, Floats]:
        """What each node offers, and what would be requested of it, at most that much."""
        offered = self._allocatable[resource].take(nodes)
        specs = self._cluster.specs
        is_scoring = resource in (SCORING_CPU, SCORING_MEMORY)
        wanted = specs[row].incoming[resource] if is_scoring else specs.amounts(row)[resource]
        left = np.maximum(self._cluster.ledger.free[resource].take(nodes) - wanted, 0)
        return offered, offered - left

    def _scored_resource(self, row: int, name: str) -> int | None:
        """An extended resource is scored only for pods that request it."""
        specs = self._cluster.specs
        resource = specs.resource_ids.get(name)
        is_native = name in ("cpu", "memory", "ephemeral-storage")
        if resource is None or not (is_native or specs.amounts(row)[resource]):
            return None
        return resource

    def _fit(self, row: int, nodes: Ints) -> Floats:
        profile = self._cluster.profile(row)
        total, weights = np.zeros(len(nodes)), np.zeros(len(nodes))
        for name, weight in profile.scoring_resources:
            if (resource := self._scored_resource(row, name)) is None:
                continue
            offered, used = self._usage(row, nodes, _SCORING_COLUMN.get(resource, resource))
            is_least = profile.scoring_strategy == "LeastAllocated"
            score = np.floor((offered - used if is_least else used) * 100 / np.maximum(offered, 1))
            counts = offered > 0
            if profile.scoring_shape:
                score = _along(profile.scoring_shape, score)
                counts &= score > 0
            total += score * counts * weight
            weights += counts * weight
        mean = total / np.maximum(weights, 1)
        return np.floor(mean + 0.5 if profile.scoring_shape else mean)

    def _balance(self, row: int, nodes: Ints) -> Floats | None:
        """100 * (1 - the standard deviation of the shares requested)."""
        named = self._cluster.profile(row).balanced_resources
        resources = [r for name in named if (r := self._scored_resource(row, name)) is not None]
        if len(resources) < 2 or not self._cluster.specs.amounts(row)[resources].any():
            return None
        usages = [self._usage(row, nodes, resource) for resource in resources]
        shares = [used / np.maximum(offered, 1) for offered, used in usages]
        if len(shares) == 2:
            deviation = np.abs((shares[0] - shares[1]) / 2) * (usages[0][0] * usages[1][0] > 0)
        else:
            absent = [offered == 0 for offered, _ in usages]
            deviation = np.ma.masked_array(shares, absent).std(axis=0).filled(0)
        score: Floats = np.floor((1 - deviation) * 100)
        return score

    def _images(self, row: int, nodes: Ints) -> Floats | None:
        images = self._cluster.specs[row].images
        held = self._cluster.nodes.image_bytes(images)
        if held is None:
            return None
        low, high = 23 * _MEBIBYTE, 1000 * _MEBIBYTE * len(images)
        score: Floats = np.floor(100 * (held[nodes].clip(low, high) - low) / (high - low))
        return score


def _along(shape: tuple[tuple[int, int], ...], utilization: Floats) -> Floats:
    """The height of a broken line. Go's division rounds toward the point on the left."""
    score = np.full(len(utilization), 10.0 * shape[0][1])
    for (start, first), (end, last) in pairwise(shape):
        covered = utilization.clip(start, end) - start
        score += np.trunc(10 * (last - first) * covered / (end - start))
    return score


def _share_of_most(values: Ints) -> Floats:
    share: Floats = np.floor(100 * values / max(int(values.max()), 1))
    return share
