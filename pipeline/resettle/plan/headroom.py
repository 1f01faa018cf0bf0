"""The totals that must stay open, for each set of nodes that some workload is held to."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Floats, Mask
from resettle.model.specs import CPU, MEMORY, PODS
from resettle.plan.needs import Needs
from resettle.plan.peak import Peak
from resettle.plan.state import PlanState
from resettle.refusal import Reason, Refusal

_RESOURCES = [CPU, MEMORY, PODS]
_MOST_FAILURES = 16  # for which totals are kept
_REFILLED = """
    SELECT node_name FROM group_facts JOIN group_nodes ON node_group = name WHERE NOT is_fixed
"""
_HOLDS_PLACEHOLDER = Refusal(
    Reason.NO_GAIN,
    "it holds a placeholder, for which the autoscaler would add a node again",
    "scale the placeholders down",
)


class _Limit(NamedTuple):
    """What these nodes offer must go on covering the demand."""

    nodes: Mask
    offers: Floats  # a line per resource
    demand: Floats
    refusal: Refusal


class Headroom:
    def __init__(self, state: PlanState, percent: float) -> None:
        self._state, cluster = state, state.cluster
        self.is_open: Mask = cluster.nodes.is_ready & ~cluster.nodes.is_unschedulable
        self._pools: dict[bytes, tuple[Mask, int]] = {}
        is_workload = cluster.pods.is_live & ~(cluster.pods.is_daemon | cluster.pods.is_placeholder)
        for pod in cluster.pods.examples(is_workload):
            nodes = state.scheduler.filters.suitable(cluster.pods.replacement(pod)) & self.is_open
            self._pools.setdefault(nodes.tobytes(), (nodes, pod))
        # What each node offers to other pods than its daemons, in all and beyond its headroom.
        daemons = np.flatnonzero(cluster.pods.is_daemon & cluster.pods.is_live)
        self._own = cluster.ledger.held_by(daemons)[_RESOURCES]
        # What resettle's own pod holds comes free when this run ends.
        ours = np.flatnonzero(cluster.pods.is_own & cluster.pods.is_live)
        self._passing = cluster.ledger.held_by(ours)
        allocatable = cluster.ledger.allocatable[_RESOURCES].astype(np.float64)
        self._whole = allocatable - self._own
        self.offers: Floats = allocatable * (1 - percent / 100) - self._own
        self.offers[-1] = self._whole[-1]
        self._percent, self._needs = percent, Needs(state)
        # An autoscaler would add a node again for the placeholders that a consolidation displaced.
        self._is_refilled = cluster.nodes.named(state.database.values(_REFILLED))
        self._limits = [*self._of_pools(), *self._of_quorums()]
        self._peak = Peak(cluster)
        self._slack = self._slack_of(self._limits)

    def spare(self) -> Floats:
        """Of each resource, over the open nodes that have any to spare."""
        spare: Floats = np.maximum(self.offers - self._used(), 0) @ self.is_open
        return spare

    def fewest_nodes(self) -> int:
        """A lower bound: for each resource, the largest open nodes first."""
        largest = np.cumsum(-np.sort(-self.offers[:, self.is_open]), axis=1)
        needed = (largest < (self._used() @ self.is_open)[:, None] - 1e-6).sum(axis=1).max() + 1
        return int(min(needed, self.is_open.sum()) + (~self.is_open).sum())

    def slack(self, failures: Iterable[Mask] = ()) -> "Slack":
        """Each of `failures` must also leave room for each pool's pods, where it does today."""
        lost = list(failures)
        reserves = [
            limit._replace(nodes=limit.nodes & ~nodes, offers=self._whole)
            for limit in self._limits[: len(self._pools)]
            for nodes in (lost if len(lost) <= _MOST_FAILURES else ())
        ]
        slack = self._slack_of(reserves)
        held = np.flatnonzero((slack >= 0).all(axis=1))
        limits = self._limits + [reserves[index] for index in held]
        return Slack(limits, np.concatenate([self._slack, slack[held]]))

    def refusal(self, closed: Mask) -> Refusal | None:
        """Once pods have moved: one pool's may have filled another, which had its headroom."""
        left = self.offers - self._used()
        for limit, slack in zip(self._limits[: len(self._pools)], self._slack, strict=False):
            if ((left @ (limit.nodes & ~closed) < -1e-6) & (slack >= 0)).any():
                return limit.refusal
        return self._needs.refusal(closed) or self._peak.refusal(closed)

    def _used(self) -> Floats:
        ledger = self._state.cluster.ledger
        free = ledger.free + self._passing + ledger.held_by_placeholders() * ~self._is_refilled
        used: Floats = (ledger.allocatable - free)[_RESOURCES] - self._own * 1.0
        return used

    def _slack_of(self, limits: list[_Limit]) -> Floats:
        slack = [each.offers @ each.nodes - each.demand for each in limits]
        return np.reshape(slack, (-1, len(_RESOURCES))).astype(np.float64)

    def _of_pools(self) -> Iterator[_Limit]:
        used = self._used()
        for nodes, pod in self._pools.values():
            identity = self._state.cluster.pods.identity(pod)
            left = f"less than {self._percent:g}% free" if self._percent else "too little room"
            message = f"the other nodes that {identity.namespace}/{identity.workload} can use "
            remedy = "lower headroomPercent" if self._percent else "lower the pods' requests"
            refusal = Refusal(Reason.NO_PLACE, f"{message}would have {left}", remedy)
            yield _Limit(nodes, self.offers, used @ nodes, refusal)

    def _of_quorums(self) -> Iterator[_Limit]:
        each_node, seen = np.ones_like(self.offers), set[tuple[bytes, int]]()
        pods, held = self._state.cluster.pods, self._is_refilled & self.is_open
        held &= self._state.cluster.nodes.mask(pods.node[pods.is_placeholder & pods.is_live])
        reserve = held, int(held.sum()), _HOLDS_PLACEHOLDER
        for members, fewest, refusal in (*self._needs.quorums(), reserve):
            nodes = members & self.is_open
            if (key := (nodes.tobytes(), fewest)) not in seen:
                seen.add(key)
                yield _Limit(nodes, each_node, np.full(len(_RESOURCES), float(fewest)), refusal)


class Slack:
    """What is left of each limit as nodes are taken."""

    def __init__(self, limits: list[_Limit], slack: Floats) -> None:
        self._limits, self._slack = limits, slack
        self._members = np.array([each.nodes for each in limits])

    def refusal(self, node: int) -> Refusal | None:
        for index, offers in self._costs(node):
            if (offers > self._slack[index] + 1e-6).any():
                return self._limits[index].refusal
        return None

    def take(self, node: int) -> None:
        for index, offers in self._costs(node):
            self._slack[index] -= offers

    def _costs(self, node: int) -> Iterator[tuple[int, Floats]]:
        for index in np.flatnonzero(self._members[:, node]).tolist() if self._limits else ():
            yield index, self._limits[index].offers[:, node]
