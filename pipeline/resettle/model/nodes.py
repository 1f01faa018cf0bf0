"""The nodes, as arrays indexed by `node_id`, and what a what-if has done to them."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from resettle.model.arrays import Floats, Groups, Ints, Mask, column, has_any
from resettle.sql.database import Database

_Value = TypeVar("_Value", bound=np.generic)
_Result = TypeVar("_Result")

UNSCHEDULABLE, UNREACHABLE = "node.kubernetes.io/unschedulable", "node.kubernetes.io/unreachable"
_TOLERATING = """
    SELECT DISTINCT tolerations_id FROM pod_specs JOIN spec_facts USING (spec_id)
    WHERE list_bool_and([tolerates(tolerations, {'key': $1, 'value': '', 'effect': e}) FOR e IN $2])
"""
_HONOURING_POOLS = """
    SELECT DISTINCT pool_id, tolerations_id FROM shape_spreads WHERE tolerations_id IS NOT NULL
"""


@dataclass(frozen=True, eq=False)
class Topology:
    """Nodes grouped into domains. Nodes in none, and NOWHERE, fall in an extra last domain."""

    key: str
    names: list[str]
    of_node: Ints  # one longer than there are nodes, so that NOWHERE indexes it too

    @cached_property
    def size(self) -> int:
        return len(self.names)

    @cached_property
    def covered(self) -> Mask:
        return self.of_node[:-1] < self.size

    @cached_property
    def covers_all(self) -> bool:
        return bool(self.covered.all())

    @cached_property
    def widest(self) -> int:
        """How many nodes the largest domain has."""
        return int(np.bincount(self.of_node)[:-1].max(initial=1))

    def count(self, nodes: Ints) -> Ints:
        """How many of these nodes are in each domain, and 0 for the extra one."""
        counts = np.bincount(self.of_node.take(nodes), minlength=self.size + 1)
        counts[-1] = 0
        return counts

    def per_node(self, per_domain: NDArray[_Value]) -> NDArray[_Value]:
        """It may be a view of `per_domain`."""
        return per_domain[:-1] if self._is_by_node else per_domain.take(self.of_node[:-1])

    @cached_property
    def _is_by_node(self) -> bool:
        return np.array_equal(self.of_node, np.arange(len(self.of_node)))

    def within(self, nodes: Mask) -> "Topology":
        """The domains that these nodes form."""
        ids = np.where(np.append(nodes, False), self.of_node, self.size)
        is_kept = np.zeros(self.size + 1, np.bool_)
        is_kept[ids] = True
        names = list(compress(self.names, is_kept.tobytes()))
        return Topology(self.key, names, (is_kept.cumsum() - 1).take(ids))


@dataclass(frozen=True, eq=False)
class NodeChanges:
    """A cordoned or lost node bears its taints and stays listed. A removed one counts nowhere."""

    cordoned: Mask
    lost: Mask
    removed: Mask
    added: tuple[int, ...] = ()  # the template of each node that a group has added
    unsure: frozenset[int] = frozenset()  # those of the added nodes that may not come
    doubted: frozenset[int] = frozenset()  # the rows that are placed only if those do
    barred: Mask | None = None  # the templates of which the cloud has no node to give
    _known: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def remember(self, find: Callable[..., _Result], *given: Hashable) -> _Result:
        """Call a function of the nodes, unless its result under these changes is known."""
        if (found := self._known.get((find, given))) is None:
            found = self._known[find, given] = find(*given)
        result: _Result = found
        return result


class Nodes:
    def __init__(self, database: Database, spare: int = 0) -> None:
        """`spare` is for GrowingNodes."""
        self._database = database
        facts = database.table(
            "SELECT node_name, is_ready, is_unschedulable FROM node_facts ORDER BY node_id"
        )
        self.names: list[str] = facts["node_name"].to_pylist()
        self.ids = {name: index for index, name in enumerate(self.names)}
        self.listed, self.count = len(self.names), len(self.names) + spare
        self.names += ["a new node"] * spare
        self.is_ready: Mask = np.append(column(facts, "is_ready", np.bool_), np.ones(spare, bool))
        self.is_unschedulable: Mask = np.pad(
            column(facts, "is_unschedulable", np.bool_), (0, spare)
        )
        self.all: Mask = np.ones(self.count, np.bool_)
        self.each = Topology("node", self.names, np.arange(self.count + 1))
        self.changes = self._unchanged = NodeChanges(~self.all, ~self.all, ~self.all)

        self.selected = self.masks("selection_id", "selection_nodes")
        self.pool = self.masks("pool_id", "pool_nodes")
        self._tainted = self.masks(
            "tolerations_id", "untolerated_taints", "is_filter AND NOT is_cordon"
        )
        self._cordoned = self.masks("tolerations_id", "untolerated_taints", "is_cordon")
        self._disliked = self._groups("tolerations_id", "untolerated_taints", "NOT is_filter")
        self.soft_taints = cache(self._soft_taints)
        self.topology: Callable[[str], Topology] = cache(self._topology)
        self._pool_topology = cache(self._find_pool_topology)
        self._tolerating = cache(lambda *taint: set(database.values(_TOLERATING, *taint)))
        self.preference = cache(self._preference)

    def change(
        self, *, cordoned: Mask | None = None, lost: Mask | None = None, removed: Mask | None = None
    ) -> None:
        """Each mask takes the place of the one before. `ClusterModel.what_if` takes that back."""
        was = self.changes
        self.changes = replace(
            was,
            cordoned=was.cordoned if cordoned is None else cordoned,
            lost=was.lost if lost is None else lost,
            removed=was.removed if removed is None else removed,
        )

    def closed(self, tolerations_id: int) -> Mask:
        """The nodes that NodeUnschedulable rejects, and those that are no longer there."""
        closed = self._cordoned(tolerations_id) | self.changes.removed
        return closed | self._bearing(self.changes.cordoned, tolerations_id, UNSCHEDULABLE)

    def tainted(self, tolerations_id: int) -> Mask:
        cordoned = self._bearing(self.changes.cordoned, tolerations_id, UNSCHEDULABLE)
        lost = self._bearing(self.changes.lost, tolerations_id, UNREACHABLE, "NoExecute")
        return self._tainted(tolerations_id) | cordoned | lost

    def pool_topology(self, key: str, pool_id: int) -> Topology:
        topology = self._pool_topology(key, pool_id)
        if self.changes is self._unchanged:
            return topology
        return self.changes.remember(self._counting, topology, self._honouring.get(pool_id))

    def selected_topology(
        self, key: str, selection_id: int | None, tolerations_id: int | None, keys: tuple[str, ...]
    ) -> Topology:
        """As `pool_topology`, for the scheduler's default constraints, which SQL does not see."""
        topology = self._unchanged.remember(self._selected_topology, key, selection_id, keys)
        return self.changes.remember(self._counting, topology, tolerations_id)

    def domains_up(self, topology: Topology) -> int:
        """How many have a node that is not lost."""
        return int(np.count_nonzero(topology.count(np.flatnonzero(~self.changes.lost))))

    def _bearing(self, nodes: Mask, tolerations_id: int, key: str, *effects: str) -> Mask:
        """These nodes, unless their taint is tolerated."""
        if has_any(nodes) and tolerations_id in self._tolerating(key, ("NoSchedule", *effects)):
            return ~self.all
        return nodes

    def _counting(self, topology: Topology, tolerations_id: int | None) -> Topology:
        """The domains that a spread constraint counts, with the tolerations that it honours."""
        left_out = self._left_out(tolerations_id)
        return topology.within(~left_out) if has_any(left_out & topology.covered) else topology

    def _left_out(self, tolerations_id: int | None) -> Mask:
        removed = self.changes.removed
        return removed if tolerations_id is None else removed | self.tainted(tolerations_id)

    @cached_property
    def is_spot(self) -> Mask:
        return self.named(self._database.values("FROM spot_nodes"))

    @cached_property
    def _honouring(self) -> dict[int, int]:
        return self._database.mapping(_HONOURING_POOLS)

    def mask(self, ids: Ints | int) -> Mask:
        mask = np.zeros(self.count, np.bool_)
        mask[ids] = True
        return mask

    def named(self, names: Iterable[str]) -> Mask:
        return self.mask(np.array([self.ids[name] for name in names], np.int64))

    def masks(self, key: str, view: str, where: str = "true") -> Callable[[int], Mask]:
        """A view of nodes by some id, as a function from that id to a shared, read-only mask."""
        groups = self._groups(key, view, where)
        return cache(lambda value: self.mask(groups[value]))

    def allocatable(self, resource: str) -> Ints:
        amounts = np.zeros(self.count, np.int64)
        found = self._database.sql(
            "SELECT node_id, allocatable[$1] AS amount FROM nodes "
            "JOIN node_facts ON node_name = name WHERE amount IS NOT NULL",
            [resource],
        ).fetchnumpy()
        amounts[found["node_id"]] = found["amount"]
        return amounts

    def image_bytes(self, images: tuple[str, ...]) -> Floats | None:
        """Per node, the sizes of those it holds, each scaled by the share of nodes that hold it."""
        if self._images.keys().isdisjoint(images):
            return None
        held = [self._images[image] for image in images if image in self._images]
        total = np.zeros(self.count)
        for size, nodes in held:
            total[nodes] += int(size * (len(nodes) / self.listed))
        return total

    def _groups(self, key: str, view: str, where: str = "true") -> Groups:
        query = f"SELECT {key}, node_id FROM {view} JOIN node_facts USING (node_name) WHERE {where}"
        return Groups.of(self._database.table(query))

    def _soft_taints(self, tolerations_id: int) -> Ints | None:
        nodes = self._disliked[tolerations_id]
        return np.bincount(nodes, minlength=self.count) if len(nodes) else None

    def _topology(self, key: str) -> Topology:
        labelled = self._database.mapping(
            "SELECT node_id, labels[$1] AS value FROM node_facts WHERE value IS NOT NULL", key
        )
        names = sorted(set(labelled.values()))
        ids = {name: index for index, name in enumerate(names)}
        of_node = np.full(self.count + 1, len(names))
        for node, value in labelled.items():
            of_node[node] = ids[value]
        return Topology(key, names, of_node)

    def _find_pool_topology(self, key: str, pool_id: int) -> Topology:
        return self.topology(key).within(self.pool(pool_id))

    def _selected_topology(
        self, key: str, selection_id: int | None, keys: tuple[str, ...]
    ) -> Topology:
        return self.topology(key).within(self._selecting(selection_id, keys))

    def _selecting(self, selection_id: int | None, keys: tuple[str, ...]) -> Mask:
        nodes = self.all if selection_id is None else self.selected(selection_id)
        for needed in keys:
            nodes = nodes & self.topology(needed).covered
        return nodes

    def _preference(self, preference_id: int) -> Ints:
        ids, nodes, weights = self._preferences
        chosen = slice(ids.searchsorted(preference_id), ids.searchsorted(preference_id, "right"))
        total = np.zeros(self.count, np.int64)
        total[nodes[chosen]] = weights[chosen]
        return total

    @cached_property
    def _preferences(self) -> tuple[Ints, Ints, Ints]:
        table = self._database.table(
            "SELECT preference_id, node_id, weight FROM preference_weights "
            "JOIN node_facts USING (node_name) ORDER BY preference_id"
        )
        return column(table, "preference_id"), column(table, "node_id"), column(table, "weight")

    @cached_property
    def _images(self) -> dict[str, tuple[int, Ints]]:
        table = self._database.table(
            "SELECT image, max(size_bytes) AS size, list(DISTINCT node_id) AS nodes "
            "FROM image_nodes JOIN node_facts USING (node_name) GROUP BY image"
        )
        return {
            image.as_py(): (size.as_py(), nodes.values.to_numpy())
            for image, size, nodes in zip(*table.columns, strict=True)
        }
