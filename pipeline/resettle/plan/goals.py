"""What the planner works towards: a goal for each finding, or for those that share a measure."""

from collections.abc import Callable
from typing import Any

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import NOWHERE, Ints, Mask
from resettle.model.cluster import ClusterModel
from resettle.plan.measures import Conflicts, Measure, Separation, Skew
from resettle.plan.refusals import Refusal


class Goal:
    """Lowering a measure by moving some of `pods`."""

    # Within a workload, goals of low rank go first: their moves may mend the others for free.
    rank = 10**9
    ties_workloads = True  # whether its pods' workloads are to be planned in rank order

    def __init__(
        self, cluster: ClusterModel, findings: list[Finding], measure: Measure, pods: Ints
    ) -> None:
        self.cluster, self.findings, self.measure, self.pods = cluster, findings, measure, pods
        self.first = findings[0]
        self.moves = 0  # that mend or lessen it
        self.refusal: Refusal | None = None  # why it was last left
        self.refused: dict[int, Refusal] = {}  # and why each pod was

    def is_open(self) -> bool:
        return self.measure.cost() > 0

    def pressure(self, pods: Ints, movable: Callable[[Ints], Mask]) -> Ints:
        """Pods are tried in descending order of this, and never at 0."""
        return self.measure.pressure(pods)

    def wanted(self, pod: int, lowered: Mask) -> Mask:
        """Of the nodes on which a landing lowers the measure, those that count as a mend."""
        return lowered

    def place_of(self, pod: int) -> Any:
        """Siblings in the same place fare alike, so that only a few need be tried."""
        return None

    def needs_pending(self, pod: int, waiting: list[int]) -> bool:
        """Whether evicting the pod serves the goal even if its replacement finds no node."""
        return False

    def left(self) -> list[Finding]:
        """The findings that still stand."""
        return self.findings if self.is_open() else []

    def finding_for(self, pod: int) -> Finding:
        """The finding that this pod is evicted for."""
        return self.first


class PodGoal(Goal):
    """One pod must leave its node."""

    rank = 0
    is_evicted = False

    def is_open(self) -> bool:
        return not self.is_evicted

    def pressure(self, pods: Ints, movable: Callable[[Ints], Mask]) -> Ints:
        pressure: Ints = (pods == self.pods[0]).astype(np.int64)
        return pressure

    def needs_pending(self, pod: int, waiting: list[int]) -> bool:
        return True


class SpreadGoal(Goal):
    """The fullest domain gives up a pod, until the skew is within its limit."""

    measure: Skew

    def __init__(
        self, cluster: ClusterModel, findings: list[Finding], measure: Skew, pods: Ints
    ) -> None:
        super().__init__(cluster, findings, measure, pods)
        # Narrow domains first: a pod that must leave its node may as well change zone.
        self.rank = 2 + (cluster.nodes.count - measure.topology.size)
        self.rank += 0 if measure.is_hard else cluster.nodes.count + 1

    def wanted(self, pod: int, lowered: Mask) -> Mask:
        """Landing outside every domain would hide a pod, not spread it."""
        return lowered & self.measure.topology.covered

    def place_of(self, pod: int) -> Any:
        topology = self.measure.topology
        return int(topology.of_node[self.cluster.pods.node[pod]]) if topology.size <= 16 else None

    def needs_pending(self, pod: int, waiting: list[int]) -> bool:
        """Pending pods stand for the places that they wait for, in the emptiest domains."""
        counts = self.measure.counts()
        for _ in np.intersect1d(waiting, self.measure.counted):
            counts[counts.argmin()] += 1
        before = self.measure.cost_of(counts)
        counts[self.measure.topology.of_node[self.cluster.pods.node[pod]]] -= 1
        counts[counts.argmin()] += 1
        return self.measure.cost_of(counts) < before


class TermGoal(Goal):
    """The findings of one affinity or anti-affinity term, each about a pod that carries it."""

    rank = 1
    measure: Conflicts | Separation

    def __init__(
        self,
        cluster: ClusterModel,
        findings: list[Finding],
        measure: Conflicts | Separation,
        pods: Ints,
    ) -> None:
        super().__init__(cluster, findings, measure, pods)
        self._breakers = np.array([finding.pod_id for finding in findings])
        self._by_pod = {finding.pod_id: finding for finding in findings}

    def is_open(self) -> bool:
        return bool(self.measure.breaking(self._breakers).any())

    def pressure(self, pods: Ints, movable: Callable[[Ints], Mask]) -> Ints:
        measure = self.measure
        if not isinstance(measure, Conflicts):
            return measure.pressure(pods)
        # Only pairs with a carrier that the strategy looks at are its business.
        breakers = np.sort(self._breakers)
        is_involved = np.isin(pods, breakers) | (
            measure.pairs_with(pods, breakers, breakers[:0]) > 0
        )
        # A pod at odds with one that cannot move has to go in any case, so it goes first.
        fixed = [rows[~movable(rows)] for rows in (measure.carriers, measure.matched)]
        is_forced = measure.pairs_with(pods, *fixed) > 0
        pressure: Ints = (measure.pressure(pods) + is_forced * 10**6) * is_involved
        return pressure

    def place_of(self, pod: int) -> Any:
        return int(self.measure.topology.of_node[self.cluster.pods.node[pod]])

    def needs_pending(self, pod: int, waiting: list[int]) -> bool:
        return pod in self._by_pod

    def left(self) -> list[Finding]:
        standing = self.measure.breaking(self._breakers)
        return [finding for finding, stands in zip(self.findings, standing, strict=True) if stands]

    def finding_for(self, pod: int) -> Finding:
        if pod in self._by_pod:
            return self._by_pod[pod]
        topology = self.measure.topology
        domain = topology.of_node[self.cluster.pods.node[pod]]
        if domain == topology.size or self.cluster.pods.node[pod] == NOWHERE:
            return self.first
        if isinstance(self.measure, Separation):
            return self.first._replace(message=f"{self.first.pod}: {self.first.message}")
        where = f"{topology.key}={topology.names[domain]}"
        return self.first._replace(message=f"shares {where} with pods that are to avoid it")


class NodeGoal(Goal):
    """A node's utilization. Its pods belong to many workloads, which it does not tie together."""

    ties_workloads = False
