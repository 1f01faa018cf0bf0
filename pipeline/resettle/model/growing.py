"""Nodes with spare places after those of the snapshot, each of which a what-if can fill."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

import numpy as np

from resettle.model.arrays import Ints, Mask
from resettle.model.constraints import HOSTNAME
from resettle.model.nodes import NodeChanges, Nodes, Topology
from resettle.model.templates import Templates
from resettle.selectors import Selector
from resettle.sql.database import Database

_POOLS = """
    SELECT DISTINCT ON (pool_id) pool_id, (selection_id, tolerations_id, pool_keys)
    FROM shape_spreads
"""


class GrowingNodes(Nodes):
    """A spare place counts as a removed node. A filled one answers as its template does."""

    def __init__(self, database: Database, templates: Templates, spare: int) -> None:
        super().__init__(database, spare)
        self.templates = templates
        self._pools = database.mapping(_POOLS)
        self._widened = cache(partial(self._widen, self.topology))
        self.selected = self._with_added(self.selected, templates.selected)
        self._tainted = self._with_added(self._tainted, templates.tainted)
        self.topology = lambda key: self.changes.remember(self._find_topology, key)
        self.change()

    def change(
        self, *, cordoned: Mask | None = None, lost: Mask | None = None, removed: Mask | None = None
    ) -> None:
        super().change(cordoned=cordoned, lost=lost, removed=removed)
        self.set_added(self.changes.added)

    def set_added(self, added: Sequence[int]) -> None:
        """Fill the spare places, in order, with nodes of these templates."""
        self.changes = self._with(*added)

    @contextmanager
    def with_one_more(self, template: int) -> Iterator[None]:
        """Many rows ask about the same node, and share what is worked out for it."""
        was = self.changes
        self.changes = was.remember(self._one_more, template)
        try:
            yield
        finally:
            self.changes = was

    def _one_more(self, template: int) -> NodeChanges:
        return self._with(*self.changes.added, template)

    def _with(self, *added: int) -> NodeChanges:
        removed = self.changes.removed.copy()
        removed[self.listed :] = np.arange(self.count - self.listed) >= len(added)
        return replace(self.changes, removed=removed, added=added)

    def bar(self, selectors: Iterable[Selector]) -> None:
        """The cloud gives no node that matches one of these, as when a zone is lost."""
        self.changes = replace(self.changes, barred=self.templates.matching_any(selectors))

    def add(self, template: int, is_sure: bool) -> None:
        if not is_sure:
            node = self.listed + len(self.changes.added)
            self.changes = replace(self.changes, unsure=self.changes.unsure | {node})
        self.set_added([*self.changes.added, template])

    def doubt(self, rows: Iterable[int]) -> None:
        self.changes = replace(self.changes, doubted=self.changes.doubted.union(rows))

    def clear(self) -> None:
        self.changes = replace(self.changes, unsure=frozenset(), doubted=frozenset())
        self.set_added(())

    def added(self) -> Ints:
        return self.changes.remember(self._added)

    def _added(self) -> Ints:
        return np.array(self.changes.added, np.int64)

    def pool_topology(self, key: str, pool_id: int) -> Topology:
        selection_id, tolerations_id, keys = self._pools[pool_id]
        return self.selected_topology(key, selection_id, tolerations_id, tuple(keys))

    def selected_topology(
        self, key: str, selection_id: int | None, tolerations_id: int | None, keys: tuple[str, ...]
    ) -> Topology:
        return self.changes.remember(self._counted, key, selection_id, tolerations_id, keys)

    def _counted(
        self, key: str, selection_id: int | None, tolerations_id: int | None, keys: tuple[str, ...]
    ) -> Topology:
        nodes = self._selecting(selection_id, keys) & ~self._left_out(tolerations_id)
        return self.topology(key).within(nodes)

    def _with_added(
        self, of_nodes: Callable[[int], Mask], of_templates: Callable[[int], Mask]
    ) -> Callable[[int], Mask]:
        def find(given: int) -> Mask:
            mask, added = of_nodes(given).copy(), self.added()
            mask[self.listed : self.listed + len(added)] = of_templates(given)[added]
            return mask

        return lambda given: (
            self.changes.remember(find, given) if self.changes.added else of_nodes(given)
        )

    def _find_topology(self, key: str) -> Topology:
        topology, of_template = self._widened(key)
        if key == HOSTNAME or not self.changes.added:
            return topology
        of_node, added = topology.of_node.copy(), self.added()
        of_node[self.listed : self.listed + len(added)] = of_template[added]
        return Topology(key, topology.names, of_node)

    def _widen(self, of_listed: Callable[[str], Topology], key: str) -> tuple[Topology, Ints]:
        """With a domain for each value that a new node may have, and each template's domain."""
        listed, values = of_listed(key), self.templates.values(key)
        new = sorted({value for value in values if value is not None}.difference(listed.names))
        names = listed.names + (self.names[self.listed :] if key == HOSTNAME else new)
        of_node = np.where(listed.of_node < listed.size, listed.of_node, len(names))
        if key == HOSTNAME:
            of_node[self.listed : -1] = np.arange(listed.size, len(names))
        ids: dict[str | None, int] = {name: index for index, name in enumerate(names)}
        of_template = np.array([ids.get(value, len(names)) for value in values], np.int64)
        return Topology(key, names, of_node), of_template
