"""Whether a group may add a node now: its state, and what is left of its limits."""

from collections.abc import Sequence

import numpy as np

from resettle.model.arrays import Ints, Mask
from resettle.model.cluster import ClusterModel
from resettle.model.growing import GrowingNodes
from resettle.model.templates import CLUSTER_AUTOSCALER, UNBOUNDED

# By default Cluster Autoscaler stops, for a group or for all, with more unready nodes than both.
_TOLERATED_NODES, _TOLERATED_SHARE = 3, 0.45
_CAPACITY = """
    SELECT coalesce(capacity[$1], allocatable[$1], ($1 = 'nodes')::INTEGER) FROM nodes ORDER BY name
"""


class Limits:
    """A lost node counts against them as long as it is listed. A removed one does not."""

    def __init__(self, cluster: ClusterModel, nodes: GrowingNodes) -> None:
        self._cluster, self._nodes, self._templates = cluster, nodes, nodes.templates
        groups, database = self._templates.groups, cluster.database
        self._resources = sorted({"nodes"}.union(*(group.limits for group in groups)))
        # Each of these has a line for each limited resource.
        self._cost: Ints = np.array([self._templates.capacity(each) for each in self._resources])
        self._held: Ints = np.array([database.values(_CAPACITY, each) for each in self._resources])
        self._left_today: Ints = np.array(
            [
                [group.limits.get(each, 2**62) - group.used.get(each, 0) for group in groups]
                for each in self._resources
            ]
        )
        ids = cluster.specs.resource_ids
        self._lines = [line for line, each in enumerate(self._resources) if each in ids]
        # The same, in the ledger.
        self._asked = np.array([ids[self._resources[line]] for line in self._lines], np.int64)
        of_node = self._templates.group_of_node
        self._group: Ints = np.array([of_node.get(n, len(groups)) for n in range(nodes.listed)])
        self._minds_health = self._templates.run_by(CLUSTER_AUTOSCALER)
        self._is_closed = np.array([bool(g.why_closed) for g in groups])[self._templates.group]

    def barred(self) -> Mask:
        barred = self._nodes.changes.barred
        return self._templates.mask([]) if barred is None else barred

    def open(self) -> Mask:
        """The templates of which a node may be added, limits aside."""
        return self._nodes.changes.remember(self._open)

    def why_closed(self, template: int) -> str:
        if self.barred()[template]:
            return "those that suit the pod would be among the nodes that are gone"
        why = self._templates.groups[self._templates.group[template]].why_closed
        return why or "Cluster Autoscaler stops while over 45% of the nodes are unready"

    def affordable(self, row: int) -> Mask:
        """The templates of which one more node, with this row on it, is within the limits."""
        return self._nodes.changes.remember(self._affordable, *self._asked_by(row))

    def _asked_by(self, row: int) -> list[int]:
        """Its requests of the limited resources."""
        asked: list[int] = self._cluster.specs.amounts(row).take(self._asked).tolist()
        return asked

    def _affordable(self, *asked: int) -> Mask:
        return np.asarray(~self._exceeded(asked).any(axis=0))

    def reached(self, row: int, template: int) -> str:
        """In words, the limit that this template is not within."""
        resource = self._resources[self._exceeded(self._asked_by(row))[:, template].argmax()]
        limit = self._templates.groups[self._templates.group[template]].limits[resource]
        return self._templates.limit_text(resource, limit)

    def left_for(self, template: int) -> Ints:
        """The most that a node could offer, by the ledger's resources."""
        most = np.full(len(self._cluster.ledger.allocatable), UNBOUNDED)
        most[self._asked] = self._left()[self._lines, self._templates.group[template]]
        return most

    def no_dearer_than(self, template: int) -> Mask:
        is_limited = self._left_today[:, self._templates.group[template]] < UNBOUNDED
        return np.asarray((self._cost <= self._cost[:, template, None])[is_limited].all(axis=0))

    def nodes_like(self, template: int) -> int:
        return self._nodes.changes.added.count(template)

    def _exceeded(self, asked: Sequence[int]) -> Mask:
        cost = self._cost.copy()
        cost[self._lines] = np.maximum(cost[self._lines], np.array(asked, np.int64)[:, None])
        exceeded: Mask = cost > self._left()[:, self._templates.group]
        return exceeded

    def _left(self) -> Ints:
        return self._nodes.changes.remember(self._find_left)

    def _find_left(self) -> Ints:
        nodes, added, left = self._nodes, self._nodes.added(), self._left_today.copy()
        gone = nodes.changes.removed[: nodes.listed] & (self._group < left.shape[1])
        np.add.at(left.T, self._group[gone], self._held.T[gone])
        cost = self._cost[:, added]
        offered = self._cluster.ledger.allocatable[self._asked, nodes.listed :][:, : len(added)]
        cost[self._lines] = np.maximum(cost[self._lines], offered)  # where the size is unknown
        np.subtract.at(left.T, self._templates.group[added], cost.T)
        return left

    def _open(self) -> Mask:
        nodes, size = self._nodes, len(self._templates.groups) + 1
        present = ~nodes.changes.removed[: nodes.listed]
        unready = present & (nodes.changes.lost | ~nodes.is_ready)[: nodes.listed]
        counts, down = (
            np.bincount(self._group[each], minlength=size) for each in (present, unready)
        )
        counts[-1], down[-1] = present.sum(), unready.sum()  # for the whole cluster
        is_unhealthy = down > np.maximum(_TOLERATED_NODES, _TOLERATED_SHARE * counts)
        is_stopped = self._minds_health & (is_unhealthy[self._templates.group] | is_unhealthy[-1])
        is_open: Mask = ~(self._is_closed | self.barred() | is_stopped)
        return is_open
