"""The new nodes that a row's hard spread over domains allows, as their autoscaler counts it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Mask
from resettle.model.cluster import ClusterModel
from resettle.model.constraints import HOSTNAME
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


class _Skew(NamedTuple):
    key: str
    counts: tuple[tuple[str, int], ...]  # by domain
    most: int  # by which a domain may exceed the least, before the row lands there
    min_domains: int
    asker: tuple[int, int | None] | None  # selection and honoured tolerations; None for a default


class Skews:
    def __init__(self, cluster: ClusterModel, nodes: GrowingNodes) -> None:
        self._cluster, self._templates = cluster, nodes.templates
        self._is_of_pool = nodes.templates.run_by(KARPENTER)
        self._all = ~nodes.templates.mask([])
        # By shape: the keys of its hard spreads, each with the tolerations that it honours.
        self.keys: dict[int, dict[str, int | None]] = cluster.database.mapping(_SPREADS)
        self._allowed = lru_cache(2**10)(self._find_allowed)  # many rows have the same few counts

    def keys_of(self, row: int) -> dict[str, int | None]:
        return self.keys.get(self._cluster.pods.shape_id.item(row), {})

    def within(self, row: int, counted: Mask) -> Mask:
        """Per template. `counted` are those of which Karpenter counts the domains."""
        cluster, within, keys = self._cluster, self._all, self.keys_of(row)
        spec = cluster.specs[row]
        for spread in cluster.constraints.spreads(row, spec, cluster.profile(row), hard=True):
            if (key := spread.topology.key) != HOSTNAME:
                skew = _Skew(
                    key,
                    tuple(zip(spread.topology.names, spread.tally.counts().tolist(), strict=False)),
                    spread.max_skew - spread.counts_itself,
                    spread.min_domains,
                    (spec.selection_id, keys[key]) if key in keys else None,
                )
                within = within & self._allowed(skew, counted.tobytes())
        return within

    def _find_allowed(self, skew: _Skew, counted: bytes) -> Mask:
        of_pools = self._domains(skew, np.frombuffer(counted, np.bool_))

        def allows(value: str | None, is_of_pool: bool) -> bool:
            domains = dict.fromkeys([value or "", *(of_pools if is_of_pool else ())], 0)
            domains.update(skew.counts)
            least = global_minimum(np.array(list(domains.values())), skew.min_domains)
            return domains[value or ""] - least <= skew.most

        places = list(zip(self._templates.values(skew.key), self._is_of_pool.tolist(), strict=True))
        allowed = {place: allows(*place) for place in set(places)}
        return np.array([allowed[place] for place in places])

    def _domains(self, skew: _Skew, counted: Mask) -> set[str]:
        """Karpenter spreads over those of all its pools, even of pools that the row cannot use."""
        if skew.asker is None:  # it knows nothing of the scheduler's defaults
            return set()
        templates, (selection_id, tolerations_id) = self._templates, skew.asker
        offered = self._is_of_pool & counted & templates.selected_on(selection_id, skew.key)
        if tolerations_id is not None:
            offered &= ~templates.tainted(tolerations_id)
        values = templates.values(skew.key)
        return {value for each in templates.largest(offered) if (value := values[each])}
