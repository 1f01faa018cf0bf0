"""How badly a rule is broken, as a number that the planner can lower and must not raise.

A move mends or lessens a finding if it lowers its measure, and makes a rule worse if it raises one.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import NO_ROWS, Ints
from resettle.model.cluster import ClusterModel
from resettle.model.nodes import Topology
from resettle.planfile.document import Counts

_NO_CHANGE = np.zeros(1, np.int64)


class Change(NamedTuple):
    """What a move adds to a cost, by where its replacement lands."""

    topology: Topology
    per_domain: Ints

    @classmethod
    def by_node(cls, cluster: ClusterModel, per_node: Ints) -> "Change":
        return cls(cluster.nodes.each, np.concatenate([per_node, _NO_CHANGE]))

    def at(self, nodes: Ints) -> Ints:
        return self.per_domain.take(self.topology.of_node.take(nodes))

    def on(self, node: int) -> int:
        return self.per_domain.item(self.topology.of_node.item(node))


class Measure(ABC):
    name: str  # the rule, in words
    is_hard: bool
    dependants: Ints = NO_ROWS  # the rows for which it breaks when another pod leaves them

    @abstractmethod
    def cost(self) -> int:
        """Zero when the rule holds."""

    def change(self, cluster: ClusterModel, pod: int) -> Change:
        """Of moving a pod that is still in its place. A measure has its own, or a `cost_after`."""
        before = self.cost()
        with cluster.ledger.what_if():
            cluster.ledger.terminate(pod)
            return Change.by_node(cluster, self.cost_after(pod) - before)

    def cost_after(self, pod: int) -> Ints:
        """Per node, the cost once the replacement of this terminating pod has landed there."""
        raise NotImplementedError

    def benefit(self, pods: Ints) -> Ints:
        """How much the leaving of each of these pods would help; 0 if not at all."""
        return np.zeros(len(pods), np.int64)

    def concerned(self) -> Ints:
        """The rows, in ascending order, outside which `benefit` is always 0."""
        return NO_ROWS

    def benefits(self, count: int) -> tuple[Ints, Ints]:
        """Those of the first `count` rows whose leaving may help, and how much."""
        rows = self.concerned()
        pods = rows[: rows.searchsorted(count)]
        return pods, self.benefit(pods)

    def summary(self) -> Counts | None:
        """The pods per domain before the plan and now, if the rule is about those."""
        return None


@dataclass(eq=False)
class Placement(Measure):
    """A rule about one pod and its node."""

    name: str
    is_hard: bool
    now: int
    per_node: Ints

    def cost(self) -> int:
        return self.now

    def change(self, cluster: ClusterModel, pod: int) -> Change:
        return Change.by_node(cluster, self.per_node - self.now)


@dataclass(eq=False)
class Leaving(Measure):
    """Any landing mends it, but for one on the node that the pod is to be moved from."""

    name: str
    is_hard: bool
    nodes: int
    barred: int

    def cost(self) -> int:
        return 1

    def cost_after(self, pod: int) -> Ints:
        return np.array(np.arange(self.nodes) == self.barred, np.int64)


class OfLivePods(Measure):
    """A measure that depends only on where the live pods are, so its cost holds until one moves."""

    cluster: ClusterModel
    _known_cost = 0, -1  # and the version of the ledger that it is of

    def cost(self) -> int:
        version = self.cluster.ledger.live_version
        if self._known_cost[1] != version:
            self._known_cost = self.count_cost(), version
        return self._known_cost[0]

    @abstractmethod
    def count_cost(self) -> int: ...
