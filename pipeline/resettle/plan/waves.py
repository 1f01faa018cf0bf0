"""Which moves can go at once: those that leave each other a place wherever they land.

The test is a bound, not a search, and errs towards waiting. To leave a move no place, its rivals
must fill every node that it could use. That takes at least one rival per node, and at least as
much in requests as those nodes have to spare. While either is out of their reach, it is safe.
Siblings are no rivals: they are interchangeable, and the ledger has booked room for each.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Mask
from resettle.model.cluster import ClusterModel
from resettle.model.filters import Filters
from resettle.model.specs import SCORING_CPU
from resettle.plan.step import Step

_BLOCKS = 64  # sets of nodes are compared by which of these blocks of nodes they touch


class _Footprint(NamedTuple):
    """How a move bears on others."""

    equivalence_class: Hashable
    reach: int  # the blocks on which it might land
    weight: float  # its largest request, as a share of a typical node
    exerts: set[Hashable]  # how it can bar others from a node
    feels: dict[Hashable, int]  # how it can be barred, and from how many nodes by one rival


class _Places(NamedTuple):
    """The nodes that a move could use."""

    blocks: int = 0
    nodes: float = np.inf
    room: float = np.inf  # what they have to spare, in typical nodes


class Wave:
    def __init__(self, cluster: ClusterModel, filters: Filters) -> None:
        self._cluster, self._filters = cluster, filters
        offered = cluster.ledger.allocatable[:SCORING_CPU]
        typical = offered.sum(axis=1) / np.maximum((offered > 0).sum(axis=1), 1)
        self._unit: list[float] = np.maximum(typical, 1).tolist()
        self._most_free = cluster.ledger.free.copy()  # should no other replacement take any
        self._most_free += cluster.ledger.held_by_placeholders()
        self._owners: set[int] = set()
        self._awaiting: int | None = (
            None  # the owner of the one pod that is down until a node comes
        )
        self._block_starts = np.unique(np.arange(_BLOCKS) * cluster.nodes.count // _BLOCKS)
        self._size = 0
        # A pod that is made only once the old one has gone is overtaken by later moves. Where its
        # landing rests on scores, they must leave it one of its best nodes.
        self._late: list[set[int | None]] = []
        self._bits = np.zeros((2, 64), np.uint64)  # reach, blocks
        self._numbers = np.zeros((6, 64))  # weight, places, room, rivals, their weight, class
        self._classes: dict[Hashable, int] = {}  # their numbers
        self._exerting: dict[Hashable, dict[int, int]] = defaultdict(dict)
        self._feeling: dict[Hashable, dict[int, int]] = defaultdict(dict)

    def admit(self, step: Step, *, is_trial: bool = False) -> bool:
        """Add a move if all stay safe. A trial only tells whether they would."""
        owner = self._cluster.pods.owner.item(step.pod)
        if {step.node} in self._late or owner == self._awaiting:
            return False
        if step.is_down_until_node and (self._awaiting is not None or owner in self._owners):
            return False
        pod, new = step.pod, self._footprint(step.pod)
        own = self._classes.setdefault(new.equivalence_class, len(self._classes))
        reach, blocks = self._bits[:, : self._size]
        weight, spots, room, rivals, load, classes = self._numbers[:, : self._size]
        barred = sum(
            new.feels[tag] * count
            for tag in new.feels.keys() & self._exerting.keys()
            for other, count in self._exerting[tag].items()
            if other != own
        )
        if step.places is not None and barred >= len(step.places):
            return False

        threatened = (blocks & np.uint64(new.reach)) != 0
        threatened &= classes != own
        more_rivals, more_load = rivals + threatened, load + threatened * new.weight
        spans = Counter[int]()
        for tag in self._feeling.keys() & new.exerts:
            for other, span in self._feeling[tag].items():
                spans[other] += span * (other != own)
        if spans:
            by_class = np.bincount([*spans], [*spans.values()], len(self._classes))
            barring = by_class[classes.astype(np.int64)]
            more_rivals, more_load = more_rivals + barring, more_load + barring
        if ((more_rivals >= spots) & (more_load >= room)).any():
            return False

        places = _Places() if step.places is None else self._places(pod, step.places)
        threatens = (reach & np.uint64(places.blocks)) != 0
        threatens &= classes != own
        own_rivals, own_load = barred + np.count_nonzero(threatens), barred + weight @ threatens
        if own_rivals >= places.nodes and own_load >= places.room:
            return False
        if is_trial:
            return True
        self._owners.add(owner)
        self._awaiting = owner if step.is_down_until_node else self._awaiting
        rivals[:], load[:] = more_rivals, more_load
        self._append(own, new, places, int(own_rivals), own_load)
        self._most_free[:, self._cluster.pods.node[pod]] += self._cluster.specs.amounts(pod)
        for nodes in self._late:
            nodes.discard(step.node)
        if self._cluster.pods.waits_for_old[pod] and not step.is_certain:
            self._late.append(set(step.best.tolist()))
        return True

    def _append(self, own: int, new: _Footprint, places: _Places, rivals: int, load: float) -> None:
        if self._size == self._bits.shape[1]:
            self._bits = np.hstack([self._bits, self._bits])
            self._numbers = np.hstack([self._numbers, self._numbers])
        self._bits[:, self._size] = new.reach, places.blocks
        self._numbers[:, self._size] = new.weight, places.nodes, places.room, rivals, load, own
        self._size += 1
        for tag in new.exerts:
            counts = self._exerting[tag]
            counts[own] = counts.get(own, 0) + 1
        for tag, span in new.feels.items():
            self._feeling[tag][own] = span

    def _footprint(self, pod: int) -> _Footprint:
        cluster = self._cluster
        row, source = cluster.pods.replacement(pod), cluster.pods.node.item(pod)
        requests, suitable = cluster.specs[row].requests, self._filters.suitable(row)
        reach = suitable.copy()
        for resource, amount in requests:
            reach &= self._most_free[resource] >= amount
        reach[source] = suitable[source]
        weight = max(amount / self._unit[resource] for resource, amount in requests)
        tags = self._tags(pod, row)
        return _Footprint(cluster.equivalence_class(row), self._blocks(reach), weight, *tags)

    def _places(self, pod: int, places: Mask) -> _Places:
        """Each node has room for at most 1, so that barring it outright weighs as filling it."""
        cluster, (nodes,) = self._cluster, places.nonzero()
        spare = np.ones(len(nodes))
        for resource, amount in cluster.specs[cluster.pods.replacement(pod)].requests:
            left = cluster.ledger.free[resource].take(nodes) - (amount - 1)
            np.minimum(spare, left / self._unit[resource], out=spare)
        return _Places(self._blocks(places), len(nodes), float(np.maximum(spare, 0).sum()))

    def _blocks(self, nodes: Mask) -> int:
        touched = np.logical_or.reduceat(nodes, self._block_starts)
        return int.from_bytes(np.packbits(touched).tobytes())

    def _tags(self, pod: int, row: int) -> tuple[set[Hashable], dict[Hashable, int]]:
        cluster, constraints = self._cluster, self._cluster.constraints
        spec, everywhere = cluster.specs[row], cluster.nodes.count
        exerts: set[Hashable] = {*cluster.pods.selectors(pod), *cluster.pods.selectors(row)}
        feels: dict[Hashable, int] = {}
        for selectors in (cluster.pods.parts(row), cluster.pods.wide(row)):
            feels.update(constraints.barring(selectors).items())

        def feel(tag: Hashable, span: int) -> None:
            feels[tag] = max(span, feels.get(tag, 0))

        ports = [(port.number, port.protocol) for port in spec.ports]
        for tag in (*ports, *cluster.volumes.limited_drivers(row)):
            exerts.add(tag)
            feel(tag, 1)
        for spread in constraints.spreads(row, spec, cluster.profile(row), hard=True):
            if spread.selector_id is not None:
                feel(spread.selector_id, everywhere)
        for term in constraints.terms_of(row):
            if term.weight is None:
                widest = cluster.nodes.topology(term.topology_key).widest
                exerts.add(term.term_id)
                feel(term.incoming_selector_id, widest if term.is_anti else everywhere)
        return exerts, feels
