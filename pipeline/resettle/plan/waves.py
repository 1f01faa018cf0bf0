"""Which moves can go at once: those that leave each other a place wherever they land.

The test is a bound, not a search, and errs towards waiting. To leave a move no place, its rivals
must fill every node that it could use. That takes at least one rival per node, and at least as
much in requests as those nodes have to spare. While either is out of their reach, it is safe.
Siblings are no rivals: they are interchangeable, and the ledger has booked room for each.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Ints, Mask
from resettle.model.cluster import ClusterModel
from resettle.model.filters import Filters
from resettle.model.specs import SCORING_CPU
from resettle.plan.step import Step

_BLOCKS = 64  # sets of nodes are compared by which of these blocks of nodes they touch


class _Footprint(NamedTuple):
    equivalence_class: int  # numbered within the wave
    reach: int  # the blocks on which it might land
    weight: float  # its largest request, as a share of a typical node
    blocks: int  # the blocks of the nodes that it could use
    places: float  # how many nodes those are
    room: float  # what they have to spare, in typical nodes
    exerts: set[Hashable]  # how it can bar others from a node
    feels: dict[Hashable, int]  # how it can be barred, and from how many nodes by one rival


class Wave:
    def __init__(self, cluster: ClusterModel, filters: Filters) -> None:
        self._cluster, self._filters = cluster, filters
        offered = cluster.ledger.allocatable[:SCORING_CPU]
        self._unit = np.maximum(offered.sum(axis=1) / np.maximum((offered > 0).sum(axis=1), 1), 1)
        self._most_free = cluster.ledger.free.copy()  # should no other replacement take any
        self._block_starts = np.unique(np.arange(_BLOCKS) * cluster.nodes.count // _BLOCKS)
        self._size = 0
        # A pod that is made only once the old one has gone is overtaken by later moves. Where its
        # landing rests on scores, they must leave it one of its best nodes.
        self._late: list[set[int | None]] = []
        self._bits = np.zeros((2, 64), np.uint64)  # reach, blocks
        self._numbers = np.zeros((5, 64))  # weight, places, room, rivals, their weight
        self._classes: dict[Hashable, int] = {}
        self._of_class: dict[int, list[int]] = defaultdict(list)
        self._exerting: dict[Hashable, dict[int, int]] = defaultdict(dict)
        self._feeling: dict[Hashable, dict[int, int]] = defaultdict(dict)

    def admit(self, step: Step) -> bool:
        """Add a move if all stay safe."""
        if {step.node} in self._late:
            return False
        pod, new = step.pod, self._footprint(step.pod, step.places)
        reach, blocks = self._bits[:, : self._size]
        weight, spots, room, rivals, load = self._numbers[:, : self._size]

        threatens = (reach & np.uint64(new.blocks)) != 0
        threatened = (blocks & np.uint64(new.reach)) != 0
        siblings = self._of_class[new.equivalence_class]
        threatens[siblings] = threatened[siblings] = False
        barred = sum(
            new.feels[tag] * count
            for tag in new.feels.keys() & self._exerting.keys()
            for other, count in self._exerting[tag].items()
            if other != new.equivalence_class
        )
        own_rivals, own_load = barred + np.count_nonzero(threatens), barred + weight @ threatens
        if own_rivals >= new.places and own_load >= new.room:
            return False

        more_rivals, more_load = rivals + threatened, load + threatened * new.weight
        for tag in self._feeling.keys() & new.exerts:
            for other, span in self._feeling[tag].items():
                if other != new.equivalence_class:
                    more_rivals[self._of_class[other]] += span
                    more_load[self._of_class[other]] += span
        if ((more_rivals >= spots) & (more_load >= room)).any():
            return False
        rivals[:], load[:] = more_rivals, more_load
        self._append(new, int(own_rivals), own_load)
        self._most_free[:, self._cluster.pods.node[pod]] += self._cluster.specs.amounts(pod)
        for nodes in self._late:
            nodes.discard(step.node)
        if self._cluster.pods.waits_for_old[pod] and not step.is_certain:
            self._late.append(set(step.best.tolist()))
        return True

    def _append(self, new: _Footprint, rivals: float, load: float) -> None:
        if self._size == self._bits.shape[1]:
            self._bits = np.hstack([self._bits, self._bits])
            self._numbers = np.hstack([self._numbers, self._numbers])
        self._bits[:, self._size] = new.reach, new.blocks
        self._numbers[:, self._size] = new.weight, new.places, new.room, rivals, load
        self._of_class[new.equivalence_class].append(self._size)
        self._size += 1
        for tag in new.exerts:
            counts = self._exerting[tag]
            counts[new.equivalence_class] = counts.get(new.equivalence_class, 0) + 1
        for tag, span in new.feels.items():
            self._feeling[tag][new.equivalence_class] = span

    def _footprint(self, pod: int, places: Mask | None) -> _Footprint:
        cluster = self._cluster
        row, source = cluster.pods.replacement(pod), cluster.pods.node[pod]
        requests, suitable = cluster.specs[row].requests, self._filters.suitable(row)
        reach = suitable.copy()
        for resource, amount in requests:
            reach &= self._most_free[resource] >= amount
        reach[source] = suitable[source]
        weight = max(amount / self._unit[resource] for resource, amount in requests)
        exerts, feels = self._tags(pod, row)
        blocks, count, room = 0, np.inf, np.inf
        if places is not None:
            nodes = np.flatnonzero(places)
            blocks, count, room = self._blocks(places), len(nodes), self._room(row, nodes)
        own = self._classes.setdefault(cluster.equivalence_class(row), len(self._classes))
        return _Footprint(own, self._blocks(reach), weight, blocks, count, room, exerts, feels)

    def _room(self, row: int, nodes: Ints) -> float:
        """Each node counts for at most 1, so that barring it outright weighs as filling it."""
        spare = np.ones(len(nodes))
        for resource, amount in self._cluster.specs[row].requests:
            left = self._cluster.ledger.free[resource].take(nodes) - (amount - 1)
            np.minimum(spare, left / self._unit[resource], out=spare)
        return float(np.maximum(spare, 0).sum())

    def _blocks(self, nodes: Mask) -> int:
        touched = np.logical_or.reduceat(nodes, self._block_starts)
        return int.from_bytes(np.packbits(touched).tobytes())

    def _tags(self, pod: int, row: int) -> tuple[set[Hashable], dict[Hashable, int]]:
        cluster, constraints = self._cluster, self._cluster.constraints
        spec, everywhere = cluster.specs[row], cluster.nodes.count
        exerts: set[Hashable] = {*cluster.pods.selectors(pod), *cluster.pods.selectors(row)}
        feels: dict[Hashable, int] = {**constraints.barring(cluster.pods.selectors(row))}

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
