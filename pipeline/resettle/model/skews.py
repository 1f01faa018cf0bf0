"""The new nodes that a row's hard spread over domains allows, as their autoscaler counts it."""

from collections.abc import Hashable

import numpy as np

from resettle.model.arrays import Ints, Mask
from resettle.model.cluster import ClusterModel
from resettle.model.constraints import HOSTNAME, Spread
from resettle.model.filters import global_minimum
from resettle.model.growing import GrowingNodes
from resettle.model.templates import KARPENTER

_SPREADS = f"""
    SELECT shape_id, map(list(topology_key), list(tolerations_id))
    FROM (
        SELECT DISTINCT ON (shape_id, topology_key) * FROM shape_spreads
        WHERE source = 'pod' AND when_unsatisfiable = 'DoNotSchedule'
            AND topology_key <> '{HOSTNAME}'
    )
    GROUP BY shape_id
"""


class Skews:
    def __init__(self, cluster: ClusterModel, nodes: GrowingNodes) -> None:
        self._cluster, self._templates = cluster, nodes.templates
        self._is_of_pool = nodes.templates.run_by(KARPENTER)
        self._all = ~nodes.templates.mask([])
        # By shape: the keys of its hard spreads, each with the tolerations that it honours.
        self.keys: dict[int, dict[str, int | None]] = cluster.database.mapping(_SPREADS)
        self._known: dict[Hashable, Mask] = {}

    def keys_of(self, row: int) -> dict[str, int | None]:
        return self.keys.get(self._cluster.pods.shape_id.item(row), {})

    def forget(self) -> None:
        self._known.clear()

    def within(self, row: int, counted: Mask) -> Mask:
        """Per template. `counted` are those of which Karpenter counts the domains."""
        cluster, within, keys = self._cluster, self._all, self.keys_of(row)
        spec = cluster.specs[row]
        for spread in cluster.constraints.spreads(row, spec, cluster.profile(row), hard=True):
            if (key := spread.topology.key) == HOSTNAME:
                continue
            # Many rows ask, again and again, with the same few counts.
            counts, names = spread.tally.counts(), tuple(spread.topology.names)
            asker = (spec.selection_id, keys[key]) if key in keys else None
            state = asker, key, names, counts.tobytes(), counted.tobytes(), spread[1:4]
            if state not in self._known:
                self._known[state] = self._allowed(spread, counts, self._domains(row, key, counted))
            within = within & self._known[state]
        return within

    def _allowed(self, spread: Spread, counts: Ints, of_pools: set[str]) -> Mask:
        existing = dict(zip(spread.topology.names, counts.tolist(), strict=False))

        def allows(value: str | None, is_of_pool: bool) -> bool:
            domains = dict.fromkeys([value or "", *(of_pools if is_of_pool else ())], 0) | existing
            least = global_minimum(np.array(list(domains.values())), spread.min_domains)
            return bool(domains[value or ""] + spread.counts_itself - least <= spread.max_skew)

        values = self._templates.values(spread.topology.key)
        places = list(zip(values, self._is_of_pool.tolist(), strict=True))
        allowed = {place: allows(*place) for place in set(places)}
        return np.array([allowed[place] for place in places])

    def _domains(self, row: int, key: str, counted: Mask) -> set[str]:
        """Karpenter spreads over those of all its pools, even of pools that the row cannot use."""
        templates, keys = self._templates, self.keys_of(row)
        if key not in keys:  # it knows nothing of the scheduler's defaults
            return set()
        offered = self._is_of_pool & counted
        offered &= templates.selected_on(self._cluster.specs[row].selection_id, key)
        if (tolerations_id := keys[key]) is not None:
            offered &= ~templates.tainted(tolerations_id)
        return {
            value for each in templates.largest(offered) if (value := templates.values(key)[each])
        }
