"""A group adds a node for a row that fits nowhere, as its autoscaler would.

Karpenter chooses the zone, and a size for all that waits. So a node starts as large as the limits
allow, and shrinks to the smallest size that holds its pods once no more come. What that frees of a
limit may pay for another round.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, compress
from operator import and_

import numpy as np

from resettle.model.arrays import NOWHERE, Ints, Mask, has_any
from resettle.model.cluster import ClusterModel
from resettle.model.filters import Filters
from resettle.model.growing import GrowingNodes
from resettle.model.limits import Limits
from resettle.model.queue import Queue
from resettle.model.skews import Skews
from resettle.model.specs import CPU, MEMORY, SCORING_CPU
from resettle.model.templates import KARPENTER, Group
from resettle.refusal import Refusal

LIMIT = "limit"
_GROUPS_NAMED = 3
_EXPENDABLE_BELOW = -10  # Cluster Autoscaler adds no node for a pod of lower priority
_Waiting = Callable[[], Iterable[Sequence[int]]]
_OTHER_DOMAINS = Refusal(
    "spread",
    "Karpenter counts the domains of all NodePools for its hard spread, even those it cannot use",
    "give it a node affinity for the domains that it can use",
)


class Growth:
    """It changes the nodes, so it belongs inside a what-if of the cluster."""

    def __init__(self, cluster: ClusterModel, nodes: GrowingNodes, filters: Filters) -> None:
        self._cluster, self._nodes, self._filters = cluster, nodes, filters
        self.templates = templates = nodes.templates
        room = [templates.room(resource) for resource in cluster.specs.resources]
        self._room: Ints = np.array([*room, room[CPU], room[MEMORY]])
        self._limits = Limits(cluster, nodes)
        self._is_of_pool = templates.run_by(KARPENTER)
        self._skews = Skews(cluster, nodes)
        self._suiting: dict[Hashable, Mask] = {}

    def supply(self, queue: Queue, waiting: _Waiting, make_room: Callable[[int], int]) -> None:
        """Go on with the queue's loop, and add a node for each row that still fits nowhere.

        Rows whose spread decides the zone go first. Nodes that may not come go last, so that no
        row is in doubt that need not be.
        """
        grow = partial(self._grow, queue, waiting, make_room)
        if self._skews.keys and not grow(self._add_for_spread, True):
            return
        if not grow(self._add_for, True):
            return
        before = self._cluster.ledger.bound_node.copy()
        grow(self._add_for, False)
        if self._nodes.changes.unsure:
            self._nodes.doubt(np.flatnonzero(self._cluster.ledger.bound_node != before).tolist())

    def _grow(
        self,
        queue: Queue,
        waiting: _Waiting,
        make_room: Callable[[int], int],
        add: Callable[[int, bool], int],
        is_sure: bool,
    ) -> bool:
        """Add nodes until no more help, and tell whether any row is left."""
        node_of, left = self._cluster.ledger.bound_node.item, list[int]()

        def asked_for() -> Iterator[Sequence[int]]:
            left.clear()
            for row in chain.from_iterable(waiting()):
                if node_of(row) == NOWHERE:
                    left.append(row)
                if self._is_provided_for(row, is_sure):
                    yield [row]

        def find(row: int) -> int:
            return node if (node := make_room(row)) != NOWHERE else add(row, is_sure)

        while True:
            first = len(self._nodes.changes.added)
            queue.schedule(asked_for, find)
            if len(self._nodes.changes.added) == first:
                return bool(left)
            self._shrink(first)
            if self._skews.keys:  # the others take what is left over
                queue.schedule(waiting, make_room)

    def supplier(self, node: int) -> Group | None:
        """The group that added a node. None for one of the snapshot."""
        place, added = node - self._nodes.listed, self._nodes.changes.added
        return self._group(added[place]) if 0 <= place < len(added) else None

    def take_back(self) -> None:
        """Remove the nodes that were added outside a what-if. They must be empty."""
        self._nodes.clear()

    def doubt(self, row: int) -> Refusal | None:
        """Why the row's node may not come, or one that let the row in elsewhere."""
        changes, node = self._nodes.changes, self._cluster.ledger.bound_node.item(row)
        if node not in changes.unsure:
            if node == NOWHERE or row not in changes.doubted:
                return None
            node = min(changes.unsure)
        group = self._group(template := changes.added[node - self._nodes.listed])
        if not self.templates.is_sized[template]:
            message = f"{group.title} may have a size of node that fits it, but no node shows one"
            return Refusal("size", message, "run one such node, and export again")
        if self._is_of_pool[template]:
            message = "Karpenter counts a lost domain for its hard spread while a NodePool has it"
            return Refusal("spread", message, "take that domain out of every NodePool")
        message = f"{group.title} may add its node in a zone that it cannot use"
        return Refusal("zone", message, "make that one group for each zone")

    def offers(self, row: int) -> Mask:
        """The templates that suit a row, and that their groups could add now."""
        return self.suiting(row) & self._limits.open() & self._limits.affordable(row)

    def suiting(self, row: int) -> Mask:
        """The templates that would take the row, were it alone on them."""
        key = self._cluster.equivalence_class(row)
        if key not in self._suiting:
            self._suiting[key] = reduce(and_, (passing for _, passing in self._suitability(row)))
        return self._suiting[key]

    def domains_for(self, row: int, key: str) -> set[str | None]:
        """The values of a label on the nodes that could be added for a row, limits aside."""
        return {*compress(self.templates.values(key), self.suiting(row) & self._limits.open())}

    def obstacle(self, row: int, ignored: Mask | None = None) -> Refusal | None:
        """What stops the groups that come nearest to adding a node for a row.

        None if it is nothing of theirs, as when the row's own rules forbid the new node too.
        """
        left = ~(self.templates.mask([]) if ignored is None else ignored)
        if not has_any(left):
            return None
        for name, passing in self._suitability(row):
            if not has_any(left & passing):
                return self._unsuited(name, row, self.templates.largest(left)[0])
            left = left & passing
        if (spare := self._nodes.count - self._nodes.listed) == len(self._nodes.changes.added):
            return Refusal(LIMIT, f"the model adds no more than {spare:,} nodes")
        # A zone that the row's spread needs may be the very one whose group is full.
        stopped, barred = left & ~self.offers(row), self._limits.barred()
        for among in (stopped & ~barred, stopped & barred):
            helpful = [
                t for t in self.templates.largest(among) if self._fits(row, t, self._limits.open())
            ]
            helpful = [each for each in helpful if not self._group(each).is_capped] or helpful
            if found := list(dict.fromkeys(self._stop(row, each, among) for each in helpful)):
                named = sorted(found, key=lambda each: each.reason != LIMIT)[:_GROUPS_NAMED]
                return named[0]._replace(message=", and ".join(each.message for each in named))
        offered = self.templates.largest(left & ~stopped)
        if any(self._fits(row, each, self.templates.mask([])) for each in offered):
            return _OTHER_DOMAINS
        return None

    def _stop(self, row: int, template: int, among: Mask) -> Refusal:
        title = self._group(template).title
        if not self._limits.open()[template]:
            return Refusal("closed", f"{title} adds no node: {self._limits.why_closed(template)}")
        smallest = among & (self.templates.place == self.templates.place[template])
        limit = self._limits.reached(row, int(smallest.argmax()))
        return Refusal(LIMIT, f"{title} stops at {limit}", f"raise the limit of {title}")

    def _suitability(self, row: int) -> Iterator[tuple[str, Mask]]:
        cluster, templates = self._cluster, self.templates
        spec = cluster.specs[row]
        yield "pin", np.full(templates.count, not cluster.pods.pins.get(row))
        yield "selector", templates.selected(spec.selection_id)
        if spec.scheduler_name in cluster.added_affinity:
            yield "profile", templates.selected(cluster.added_affinity[spec.scheduler_name])
        yield "taint", ~templates.tainted(spec.tolerations_id)
        for selection in cluster.volumes.selections(row):
            yield "volume", templates.selected(selection)
        for port in spec.ports:
            yield "port", ~templates.port_taken(*port[1:])
        for resource in self._filters.checked_resources(row):
            yield "size", self._room[resource] >= cluster.specs.amounts(row)[resource]
        yield "priority", self._is_of_pool | (cluster.pods.priority[row] >= _EXPENDABLE_BELOW)

    def _unsuited(self, name: str, row: int, template: int) -> Refusal | None:
        title, spec = self._group(template).title, self._cluster.specs[row]
        match name:
            case "selector":
                message = f"no group adds a node with {self.templates.unmet(spec.selection_id)}"
                return Refusal(name, message, "widen its rules, or a group's requirements")
            case "taint":
                taint = self.templates.untolerated(spec.tolerations_id)[template]
                message = f"it does not tolerate the taint {taint} of {title}"
                return Refusal(name, message, "give it that toleration")
            case "volume":
                message = "no group adds a node where its volume can be used"
                return Refusal(name, message, "let a group add nodes there")
            case "port":
                message = f"a daemon pod would hold its host port on a new node of {title}"
                return Refusal(name, message, "give it another port")
            case "size":
                message = f"every size of {title} is too small for it"
                return Refusal(name, message, "allow a larger size, or lower its requests")
            case "priority":
                message = f"no node is added for a priority below {_EXPENDABLE_BELOW}"
                return Refusal(name, message, "raise its priority")
        return None

    def _is_provided_for(self, row: int, is_sure: bool) -> bool:
        """Karpenter sizes no node for a row of which it finds the spread broken in every domain."""
        if not self._skews.keys_of(row) or self._cluster.ledger.bound_node[row] != NOWHERE:
            return True
        choices = self.templates.largest(self.suiting(row))
        within = self._skews.within(row, self._nodes.changes.remember(self._counted, is_sure))
        return not choices or any(map(within.item, choices))

    def _counted(self, is_sure: bool) -> Mask:
        """Karpenter counts a lost domain too, unless someone takes it out of the NodePools."""
        return self._limits.open() | (self._limits.barred() & is_sure)

    def _add_for_spread(self, row: int, is_sure: bool) -> int:
        return self._add_for(row, is_sure) if self._skews.keys_of(row) else NOWHERE

    def _add_for(self, row: int, is_sure: bool) -> int:
        nodes, templates = self._nodes, self.templates
        node = nodes.listed + len(nodes.changes.added)
        offers = self.offers(row) & (templates.is_sized | (not is_sure))
        counted = nodes.changes.remember(self._counted, is_sure)
        for template in self.templates.largest(offers) if node < nodes.count else ():
            rivals = [template]
            if is_sure and not self._is_of_pool[template]:  # the cloud chooses among its zones
                group = templates.group == templates.group[template]
                rivals = np.flatnonzero(group & self._limits.open()).tolist()
            if all(map(offers.item, rivals)) and all(
                self._fits(row, each, counted) for each in rivals
            ):
                self._add(min(rivals, key=self._limits.nodes_like), is_sure)
                return node
        return NOWHERE

    def _fits(self, row: int, template: int, counted: Mask) -> bool:
        """Whether the scheduler would place the row on a new node of a template that suits it.

        `counted` are the templates of which Karpenter counts the domains.
        """
        if not self._skews.within(row, counted)[template]:
            return False
        node = self._nodes.listed + len(self._nodes.changes.added)
        if not self._filters.minds_neighbours(row) or node == self._nodes.count:
            return True
        with self._nodes.with_one_more(template):
            return bool(self._filters.but_for_room(row)[node])

    def _add(self, template: int, is_sure: bool) -> None:
        nodes, room = self._nodes, self._room[:, template]
        node = nodes.listed + len(nodes.changes.added)
        if not self.templates.is_sized[template]:
            room = np.minimum(room, self._limits.left_for(template))
        self._cluster.ledger.resize(node, room)
        nodes.add(template, is_sure)

    def _shrink(self, first: int) -> None:
        """Give the nodes from this place on their last size."""
        nodes, ledger, templates = self._nodes, self._cluster.ledger, self.templates
        added = list(nodes.changes.added)
        for place, node in enumerate(range(nodes.listed + first, nodes.listed + len(added)), first):
            room = held = ledger.allocatable[:, node] - ledger.free[:, node]
            if templates.is_sized[added[place]]:
                sizes = templates.place == templates.place[added[place]]
                sizes &= (held[:SCORING_CPU] <= self._room[:SCORING_CPU].T).all(axis=1)
                sizes &= self._limits.no_dearer_than(added[place])
                for row in ledger.rows_at(node):
                    sizes &= self.suiting(row)
                added[place] = int(sizes.argmax()) if sizes.any() else added[place]
                room = self._room[:, added[place]]
            ledger.resize(node, room)
        nodes.set_added(added)

    def _group(self, template: int) -> Group:
        return self.templates.groups[int(self.templates.group[template])]
