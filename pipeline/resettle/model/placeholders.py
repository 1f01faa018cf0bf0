"""Where a row that fits nowhere would preempt placeholders, and nothing else."""

from functools import cached_property

import numpy as np

from resettle.model.arrays import Ints, Mask, has_any
from resettle.model.cluster import ClusterModel
from resettle.model.filters import Filters

_CANDIDATES = 100  # the fewest nodes that the scheduler compares before it preempts
_BUDGETED = "SELECT 1 FROM pod_budgets JOIN pod_facts USING (pod_id) WHERE is_placeholder LIMIT 1"


class Placeholders:
    def __init__(self, cluster: ClusterModel, filters: Filters) -> None:
        self._cluster, self._filters = cluster, filters
        pods = cluster.pods
        self.pods: Ints = np.flatnonzero(pods.is_placeholder & pods.is_live)
        self._above = int(pods.priority[self.pods].max(initial=-(2**31))) + 1
        is_as_low = (pods.priority < self._above) & ~np.tile(pods.is_placeholder, 2)
        self._as_low: Ints = np.flatnonzero(is_as_low)  # rows that may be preempted before them

    def hosts(self, row: int) -> Mask:
        """The nodes of which the scheduler would choose one. None, if another pod might suffer.

        It chooses the node whose victims have the lowest priority, but spares budgets first.
        """
        cluster, ledger = self._cluster, self._cluster.ledger
        none = ~cluster.nodes.all
        if not len(self.pods) or self._have_budget:
            return none
        if not has_any(candidates := self._filters.after_preemption(row)):
            return none
        if has_any(np.append(candidates, False)[ledger.live[self._as_low]]):
            return none
        held = ledger.held_below(min(self._above, cluster.pods.priority.item(row)))
        hosts = candidates.copy()
        for resource in self._filters.checked_resources(row):
            hosts &= ledger.free[resource] + held[resource] >= cluster.specs.amounts(row)[resource]
        is_sure = np.count_nonzero(candidates & ~hosts) < _CANDIDATES
        return hosts if is_sure and has_any(hosts & self._filters.but_for_room(row)) else none

    def make_way(self, row: int, node: int) -> None:
        """Delete those on the node, the lowest priority first, until the row fits."""
        ledger = self._cluster.ledger
        here = self.pods[ledger.live[self.pods] == node]
        for pod in here[self._cluster.pods.priority[here].argsort(kind="stable")].tolist():
            if not self._filters.feasible(row)[node]:
                ledger.delete(pod)

    @cached_property
    def _have_budget(self) -> bool:
        return bool(self._cluster.database.values(_BUDGETED))
