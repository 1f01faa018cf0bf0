"""The scheduler's default scores, over the nodes that passed its filters.

Scores are whole numbers, kept in floats because their division is much faster. Every operand is
far below 2**53, so flooring a quotient gives what Go's integer division does.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from operator import and_

import numpy as np

from resettle.model.arrays import Floats, Ints, Mask, least, most
from resettle.model.cluster import ClusterModel
from resettle.model.constraints import HOSTNAME, Spread
from resettle.model.resource_scores import ResourceScores
from resettle.policy.scheduler.model import DEFAULT_WEIGHTS, SchedulerProfile

_MEBIBYTE = 2**20
STEERING_WEIGHT = 100


def sample_size(node_count: int, profile: SchedulerProfile) -> int:
    """After how many feasible nodes the scheduler stops looking."""
    percent = profile.percentage_of_nodes_to_score or max(5, 50 - node_count // 125)
    return max(100, node_count * percent // 100)


class Scores:
    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster = cluster
        resources = ResourceScores(cluster)
        # A plugin gives None where it would score all nodes alike.
        self._plugins: dict[str, Callable[[int, Ints], Floats | None]] = {
            "TaintToleration": self._taints,
            "NodeAffinity": self._node_affinity,
            "PodTopologySpread": self._spread,
            "InterPodAffinity": self._pod_affinity,
            "NodeResourcesFit": resources.fit,
            "NodeResourcesBalancedAllocation": resources.balance,
            "ImageLocality": self._images,
        }

    def total(self, row: int, nodes: Ints, steered: Mask | None = None) -> Floats:
        """The weighted total of each of these nodes, up to a constant."""
        first, *rest = self.by_plugin(row, nodes, steered).values() or [np.zeros(len(nodes))]
        for scores in rest:
            first += scores
        return first

    def by_plugin(self, row: int, nodes: Ints, steered: Mask | None = None) -> dict[str, Floats]:
        """The weighted scores, but for those that are sure to be equal on all these nodes.

        `steered` has the nodes that match a preferred term which steering adds to the row's own.
        """
        if len(nodes) < 2:
            return {}
        scores, plugins = {}, self._plugins
        if steered is not None:
            plugins = plugins | {"NodeAffinity": partial(self._node_affinity, steered=steered)}
        weights = self._cluster.profile(row).weights
        for name, weight in (DEFAULT_WEIGHTS if weights is None else weights).items():
            plugin = plugins.get(name)
            if plugin and (score := plugin(row, nodes)) is not None:
                scores[name] = score if weight == 1 else score * float(weight)
        return scores

    def _taints(self, row: int, nodes: Ints) -> Floats | None:
        counts = self._cluster.nodes.soft_taints(self._cluster.specs[row].tolerations_id)
        return None if counts is None else 100 - _share_of_most(counts[nodes])

    def _node_affinity(self, row: int, nodes: Ints, steered: Mask | None = None) -> Floats | None:
        weights = [] if steered is None else [STEERING_WEIGHT * steered[nodes].astype(np.int64)]
        if (preference := self._cluster.specs[row].preference_id) is not None:
            weights.append(self._cluster.nodes.preference(preference)[nodes])
        return _share_of_most(np.sum(weights, axis=0)) if weights else None

    def _spread(self, row: int, nodes: Ints) -> Floats | None:
        """raw = sum(count * ln(domains + 2) + maxSkew - 1), and the lowest scores best."""
        cluster = self._cluster
        spec, profile = cluster.specs[row], cluster.profile(row)
        spreads = cluster.constraints.spreads(row, spec, profile, hard=False)
        if not spreads:
            return None
        has_all: Mask | None = None
        if spec.has_spread or profile.default_constraints is not None:
            has_all = reduce(and_, (spread.topology.covered for spread in spreads)).take(nodes)
        scored = nodes if has_all is None else nodes[has_all]
        if not len(scored):
            return None
        raw = self._spread_cost(spreads[0], scored)
        for spread in spreads[1:]:
            raw += self._spread_cost(spread, scored)
        raw += 0.5
        np.floor(raw, raw)
        if highest := most(raw):
            scores = np.floor((highest + least(raw) - raw) * 100.0 / highest)
        else:
            scores = raw + 100
        if has_all is None:
            return scores
        everywhere = np.zeros(len(nodes))
        everywhere[has_all] = scores
        return everywhere

    def _spread_cost(self, spread: Spread, scored: Ints) -> Floats:
        topology, placed = spread.tally.topology, self._cluster.ledger.live.take(spread.tally.rows)
        if topology.key == HOSTNAME:
            counts = np.bincount(placed + 1, minlength=len(topology.of_node))[1:].take(scored)
            cost: Floats = np.multiply(counts, math.log(len(scored) + 2))
            cost += spread.max_skew - 1.0
            return cost if topology.covers_all else cost * topology.covered.take(scored)
        domains, is_scored = topology.of_node.take(scored), np.zeros(topology.size + 1, np.bool_)
        is_scored[domains] = True
        size = np.count_nonzero(is_scored)
        costs: Floats = np.multiply(topology.count(placed), math.log(size + 2))
        costs += spread.max_skew - 1.0
        costs[-1] = 0
        return costs.take(domains)

    def _pod_affinity(self, row: int, nodes: Ints) -> Floats | None:
        cluster, constraints = self._cluster, self._cluster.constraints
        profile = cluster.profile(row)
        pulls = [
            (term, term.weight, cluster.pods.matching(term.incoming_selector_id))
            for term in constraints.terms_of(row)
            if term.weight is not None
        ]
        if constraints.has_preferences and (
            pulls or not profile.ignore_preferred_terms_of_existing_pods
        ):
            pulls += [
                (
                    term,
                    term.weight or profile.hard_pod_affinity_weight,
                    constraints.declaring(term.term_id),
                )
                for term in constraints.terms_matching(row)
                if term.weight is not None or not term.is_anti
            ]
        if not pulls:
            return None
        raw = np.zeros(len(nodes))
        for term, weight, rows in pulls:
            topology = cluster.nodes.topology(term.topology_key)
            counts = topology.count(cluster.ledger.bound_node[rows])[topology.of_node[nodes]]
            raw += counts * (-weight if term.is_anti else weight)
        low, high = least(raw), most(raw)
        return np.floor(100 * ((raw - low) / (high - low))) if high > low else None

    def _images(self, row: int, nodes: Ints) -> Floats | None:
        images = self._cluster.specs[row].images
        held = self._cluster.nodes.image_bytes(images)
        if held is None:
            return None
        low, high = 23 * _MEBIBYTE, 1000 * _MEBIBYTE * len(images)
        score: Floats = np.floor(100 * (held[nodes].clip(low, high) - low) / (high - low))
        return score


def _share_of_most(values: Ints) -> Floats:
    share: Floats = np.floor(100 * values / max(most(values), 1))
    return share
