"""The pods that each failure displaces and that room would help, by where they may go and size."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import NamedTuple

import msgspec
import numpy as np

from resettle.advise.reserve.placeholder import (
    APART,
    HIGHEST,
    LARGE,
    LOWEST_PRIORITY,
    MEDIUM,
    SMALL,
    TIED,
    Placeholder,
    Placement,
)
from resettle.advise.reserve.site import Site
from resettle.model.arrays import Floats, Ints, Mask
from resettle.model.constraints import HOSTNAME
from resettle.model.failure import Failure
from resettle.model.specs import CPU, MEMORY, PODS
from resettle.selectors import NodeSelectorTerm, Requirement
from resettle.snapshot import rows

_SMALL_SHARE, _MEDIUM_SHARE = 1 / 8, 1 / 4  # of a usual node
_FILLER_SHARES = {SMALL: 1 / 16, TIED: 1 / 8}  # finer ones pack better, but take more pod slots
_SIZES_PER_DOUBLING = 3  # of large pods
_RANK_NAMES = {SMALL: "small", MEDIUM: "medium", TIED: "tied", APART: "apart"}
_VOLUME_SELECTIONS = (
    "SELECT volume_name, list(DISTINCT selection_id) FROM volume_terms GROUP BY ALL"
)
_UNLIMITED = 2**60
_STEPS, _MOST_SIZES = 4000, 12  # that bound the work of _Packable

Terms = tuple[NodeSelectorTerm, ...]


@dataclass(frozen=True, eq=False)
class Reach:
    """The nodes that some pods may use."""

    nodes: Mask
    devices: tuple[str, ...]
    is_automatic: bool  # a group adds such nodes, so placeholders are of use
    # Where a spread or an affinity ties the pods to one domain: that, and their reach otherwise.
    ties: tuple[Requirement, ...] = ()
    untied: "Reach | None" = None
    selections: set[tuple[int, ...]] = field(default_factory=set)  # each describes these nodes

    @property
    def whole(self) -> "Reach":
        return self.untied or self


class Tier(NamedTuple):
    """The pods that one shape of placeholder stands for."""

    reach: Reach
    size: int  # its rank, which for the very largest goes on past the highest

    @property
    def rank(self) -> int:
        return min(self.size, HIGHEST)


class Displaced(NamedTuple):
    domain: int
    pod: int
    tier: Tier


class Sorter:
    """Gives each pod its tier, and each tier its placeholders."""

    def __init__(self, site: Site) -> None:
        self._site, self._cluster, database = site, site.cluster, site.trial.database
        self._terms = database.mapping("SELECT selection_id, terms FROM node_selections")
        self._volume_selections = database.mapping(_VOLUME_SELECTIONS)
        self._reaches: dict[Hashable, Reach] = {}
        self._known: dict[Hashable, tuple[Reach, int, list[str]] | None] = {}

    def amounts(self, pods: Sequence[int]) -> Ints:
        """What their replacements request."""
        replacements = np.array(pods, np.int64) + self._cluster.pods.count
        return self._cluster.specs.amounts(replacements)[:, : len(self._site.resources)]

    def tier(self, pod: int, node: int, *, is_apart: bool = False) -> Tier | None:
        """`node` is one that could take it. None if no room can be kept for it."""
        row = self._cluster.pods.replacement(pod)
        if (alike := self._cluster.equivalence_class(row)) not in self._known:
            self._known[alike] = self._sort(pod, row)
        if (known := self._known[alike]) is None:
            return None
        reach, size, keys = known
        if keys:
            reach, size = self._tied(reach, keys, node), max(size, TIED)
        tier = Tier(reach, APART if is_apart else size)
        return None if reach.is_automatic and not self.preempts(pod, tier.rank) else tier

    def preempts(self, pod: int, rank: int) -> bool:
        cluster, row = self._cluster, self._cluster.pods.replacement(pod)
        may = cluster.specs[row].preempts and cluster.profile(row).preempts
        return may and cluster.pods.priority.item(row) > LOWEST_PRIORITY + rank

    def shape(self, tier: Tier, amounts: Ints) -> Ints:
        """That of the largest pod, or for the smaller ranks their pods' mix."""
        site, nodes = self._site, tier.reach.whole.nodes
        room, shape = np.maximum(site.usual_room(nodes), 1), amounts.max(axis=0)
        if tier.size < APART and not tier.reach.devices:
            mean = amounts.mean(axis=0)
            shares = mean / room
            scarcest = shares.argmax()
            share = _FILLER_SHARES.get(tier.size, shape[scarcest] / room[scarcest])
            # Where pod slots run out first, each pod needs a placeholder of its own.
            scale = 1 if scarcest == PODS else share / shares[scarcest]
            steps = np.where(np.arange(len(room)) == CPU, 10, 2**20)
            shape = ((mean * scale + 1e-6) // steps * steps).astype(np.int64)
            shape[PODS] = 1
        rooms = site.whole[site.offered(nodes) if site.offered(nodes).any() else nodes]
        nearest = rooms[(shape / np.maximum(rooms, 1)).max(axis=1).argmin()]
        return np.array(np.minimum(shape, nearest))

    def placeholders(self, tier: Tier, shape: Ints) -> Iterator[Placeholder]:
        """One for each domain that has nodes for it, or one for all where none can be pinned."""
        site, label = self._site, self._site.scope.label
        values = np.array([node.value if site.is_pinned else None for node in site.nodes], object)
        for value in dict.fromkeys(values[tier.reach.nodes].tolist()):
            nodes, pins = tier.reach.nodes & (values == value), tier.reach.ties
            if site.is_pinned:
                pins += (_requiring(label, value),)
            placement = self._placement(tier.reach.whole, pins, nodes)
            example = np.flatnonzero(site.offered(nodes) if site.offered(nodes).any() else nodes)
            told = msgspec.json.encode((label, placement, tier.reach.devices))
            words = (
                "node" if label == HOSTNAME else label.rpartition("/")[2],
                value or "",
                min(site.nodes[at].pool for at in example.tolist()),
                hashlib.sha256(told).hexdigest()[:6],
                _RANK_NAMES.get(tier.size, f"large-{tier.size - LARGE + 1}"),
            )
            short = (re.sub("[^a-z0-9]+", "-", word.lower())[-14:].strip("-") for word in words)
            name = "-".join(filter(None, short))
            yield Placeholder(name, tier.rank, site.requests(shape), placement, shape, nodes)

    def _sort(self, pod: int, row: int) -> tuple[Reach, int, list[str]] | None:
        site, cluster = self._site, self._cluster
        (amounts,), spec = self.amounts([pod]), cluster.specs[row]
        of_volumes = {
            selection
            for claim in cluster.volumes.claims(row)
            for selection in self._volume_selections.get(claim.volume, ())
        }
        nodes = site.is_open & site.trial.scheduler.filters.suitable(row)
        for selection in of_volumes:
            nodes = nodes & cluster.nodes.selected(selection)
        wanted = [at for at, name in enumerate(site.resources) if "/" in name and amounts[at]]
        nodes = nodes & (site.whole[:, wanted] > 0).all(axis=1)
        if not (site.whole[nodes] >= amounts).all(axis=1).any():
            return None
        devices = tuple(site.resources[at] for at in wanted)
        reach = self._reach(nodes, devices)
        reach.selections.add((spec.selection_id, *sorted(of_volumes)))

        shares = amounts / np.maximum(site.usual_room(nodes), 1)
        share = shares[[CPU, MEMORY, *wanted]].max()
        size = SMALL if share <= _SMALL_SHARE and not devices else MEDIUM
        if share > _MEDIUM_SHARE:
            size = LARGE - 1 + math.ceil(_SIZES_PER_DOUBLING * math.log2(share / _MEDIUM_SHARE))
        spreads = cluster.constraints.spreads(row, spec, cluster.profile(row), hard=True)
        keys = {each.topology.key for each in spreads}
        keys |= {t.topology_key for t in cluster.constraints.terms_of(row) if t.weight is None}
        return reach, size, sorted(keys - {HOSTNAME})

    def _reach(
        self,
        nodes: Mask,
        devices: tuple[str, ...],
        ties: tuple[Requirement, ...] = (),
        untied: Reach | None = None,
    ) -> Reach:
        is_automatic = bool((nodes & self._site.is_sample & self._site.is_grouped).any())
        key = nodes.tobytes(), devices, untied
        return self._reaches.setdefault(key, Reach(nodes, devices, is_automatic, ties, untied))

    def _tied(self, reach: Reach, keys: list[str], node: int) -> Reach:
        nodes, ties = reach.nodes, []
        for topology in map(self._cluster.nodes.topology, keys):
            if topology.covered[node]:
                nodes = nodes & (topology.of_node[:-1] == topology.of_node[node])
                ties.append(_requiring(topology.key, topology.names[topology.of_node[node]]))
        return self._reach(nodes, reach.devices, tuple(ties), reach) if nodes.any() else reach

    def _placement(self, reach: Reach, pins: tuple[Requirement, ...], nodes: Mask) -> Placement:
        """The plainest selection of its pods. It tolerates only the taints that its nodes have."""
        terms = min(
            (self._joined(selections, pins) for selections in reach.selections),
            key=lambda terms: (len(text := msgspec.json.encode(terms)), text),
        )
        taints = {
            (taint["key"], taint["value"], taint["effect"])
            for at in np.flatnonzero(nodes).tolist()
            for taint in self._site.nodes[at].taints
        }
        tolerations = tuple(rows.Toleration(k, "Equal", v, e) for k, v, e in sorted(taints))
        labels = {r.key: r.values[0] for r in terms[0].expressions if len(r.values) == 1}
        plain = NodeSelectorTerm(tuple(_requiring(*label) for label in labels.items()))
        if terms == (plain,):
            return Placement(labels, None, tolerations)
        return Placement({}, terms, tolerations)

    def _joined(self, selections: tuple[int, ...], pins: tuple[Requirement, ...]) -> Terms:
        """Terms that match where all the selections and the pins do."""
        choices = [msgspec.convert(self._terms[each], Terms) for each in selections]
        return tuple(
            NodeSelectorTerm(
                tuple(sorted({*pins, *(r for term in terms for r in term.expressions if r.key)})),
                tuple(sorted({r for term in terms for r in term.fields})),
            )
            for terms in product(*choices)
        )


def _requiring(key: str, value: str | None) -> Requirement:
    return Requirement(key, "DoesNotExist") if value is None else Requirement(key, "In", (value,))


class _Unhindered(Failure):
    """With no end of room, a pod that does not mind its neighbours need not be placed."""

    def minds(self, row: int) -> bool:
        return self._scheduler.filters.minds_neighbours(row)

    def _due(self) -> Iterator[list[int]]:
        return (run for run in super()._due() if self.minds(run[0]))


def displaced(site: Site, sorter: Sorter) -> list[Displaced]:
    """Those that would come back if every node had no end of room, or else on a new node."""
    trial, ledger, found = site.trial, site.cluster.ledger, []
    extra = np.where(ledger.allocatable > 0, _UNLIMITED, 0) * ~trial.is_probe
    ledger.free += extra
    for index, domain in enumerate(site.domains):
        with trial.losing(domain):
            (failure := _Unhindered(trial.scheduler, trial.controllers)).play()
            hosts, waiting = dict[int, int](), []
            for pod, row in failure.rows.items():
                if not failure.minds(row):
                    left = trial.scheduler.filters.suitable(row) & (site.domain_of != index)
                    hosts |= {pod: int(left.argmax())} if left.any() else {}
                elif trial.has_node(failure, pod):
                    hosts[pod] = failure.node_of(pod)
                else:
                    waiting.append(pod)
            takers = trial.takers([failure.rows[pod] for pod in waiting])
        hosts |= {p: site.samples[t[0]] for p, t in zip(waiting, takers, strict=True) if len(t)}
        tiers = ((pod, sorter.tier(pod, node)) for pod, node in hosts.items())
        found += [Displaced(index, pod, tier) for pod, tier in tiers if tier]
    ledger.free -= extra
    return found


class Need(NamedTuple):
    """Of some measure of room, what each failure needs outside its domain, on certain nodes."""

    nodes: Mask
    wanted: Floats  # a line for each domain
    pod: Ints  # a usual one of those that need it
    measure: Callable[[Ints], Floats]  # a line for each line of amounts

    def nothing(self) -> Floats:
        """No room: a line for each domain, and a last one for the nodes that never fail."""
        return np.zeros((len(self.wanted) + 1, self.wanted.shape[1]))


def _as_they_are(amounts: Ints) -> Floats:
    return amounts.astype(float)


def _places(place: Ints, amounts: Ints) -> Floats:
    places: Floats = (amounts[:, place > 0] // place[place > 0]).min(axis=1, keepdims=True) * 1.0
    return places


class _Packable:
    """Of cpu and of memory, and for a few sizes: the most of some room that pods of at least that
    size can fill. Two pods of 3 cpu fill only 6 of 7.9, and a gap of 2.9 is of no use to them."""

    def __init__(self, pods: Ints, most: Ints) -> None:
        self._tables: list[tuple[int, int, Ints]] = []
        for resource in (CPU, MEMORY):
            step = max(np.gcd.reduce(pods[:, resource]), most[resource] // _STEPS + 1).item()
            sizes: list[int] = sorted(set((pods[:, resource] // step).tolist()) - {0}, reverse=True)
            is_sum = np.arange(most[resource] // step + 1) == 0
            for index, size in enumerate(sizes):
                for doubling in range(len(is_sum).bit_length()):
                    is_sum[size << doubling :] |= is_sum[: -(size << doubling)].copy()
                if (len(sizes) - 1 - index) % (len(sizes) // _MOST_SIZES + 1) == 0:
                    filled = np.maximum.accumulate(is_sum * np.arange(len(is_sum)))
                    self._tables.append((resource, step, filled))

    def __call__(self, amounts: Ints) -> Floats:
        columns = [table[amounts[:, at] // step] for at, step, table in self._tables]
        return np.column_stack([amounts, *columns]).astype(float)


class Demand:
    def __init__(self, site: Site, sorter: Sorter, pods: Iterable[Displaced]) -> None:
        self._site, self.pods = site, list(pods)
        self._domains = np.array([each.domain for each in self.pods], np.int64)
        self._amounts = sorter.amounts([each.pod for each in self.pods])
        members: dict[Tier, list[int]] = defaultdict(list)
        for index, each in enumerate(self.pods):
            members[each.tier].append(index)
        # The hardest to place come first. What they do not need in one failure serves the others.
        ordered = sorted(members, key=lambda tier: (-tier.size, tier.reach.nodes.sum()))
        self._members = {tier: np.array(members[tier]) for tier in ordered}
        self.shapes = {tier: sorter.shape(tier, self._amounts[members[tier]]) for tier in ordered}

    def of_placeholders(self, tier: Tier, *, alone: bool = False) -> Need:
        """For its pods and, unless `alone`, for all of no lower rank that have no other nodes."""
        rivals = [tier] if alone else [t for t in self._members if t.size >= tier.size]
        rivals = [each for each in rivals if _within(each.reach.nodes, tier.reach.nodes)]
        members, shape = np.concatenate([self._members[t] for t in rivals]), self.shapes[tier]
        if tier.size >= APART:
            shapes = [np.tile(self.shapes[t], (len(self._members[t]), 1)) for t in rivals]
            places = partial(_places, shape)
            wanted = self._summed(members, places(np.concatenate(shapes)))
            return Need(tier.reach.nodes, wanted, shape, places)
        room = np.maximum(self._site.usual_room(tier.reach.whole.nodes), 1)
        counts = shape > 0
        counts[PODS] = (shape / room).argmax() == PODS
        wanted = self._summed(members, self._amounts[members] * counts)
        return Need(tier.reach.nodes, wanted, shape, _as_they_are)

    def of_nodes(self) -> Iterator[Need]:
        """What any answer must meet, the narrowest first: in all, and by size of large pod."""
        reaches = dict.fromkeys(tier.reach.whole for tier in self._members)
        for reach in sorted(reaches, key=lambda each: each.nodes.sum()):
            rivals = [t for t in self._members if _within(t.reach.whole.nodes, reach.nodes)]
            members = np.concatenate([self._members[tier] for tier in rivals])
            amounts = self._amounts[members]
            usual = amounts.sum(axis=0) // len(amounts)
            packable = _Packable(amounts, self._site.whole.max(axis=0))
            yield Need(reach.nodes, self._summed(members, packable(amounts)), usual, packable)
            own = [t for t in rivals if t.reach.whole is reach and t.size >= LARGE]
            for place in (self._amounts[self._members[tier]].min(axis=0) for tier in own):
                places = partial(_places, place)
                yield Need(reach.nodes, self._summed(members, places(amounts)), place, places)

    def _summed(self, members: Ints, amounts: Floats | Ints) -> Floats:
        sums = np.zeros((len(self._site.domains), amounts.shape[1]))
        np.add.at(sums, self._domains[members], amounts)
        return sums


def _within(some: Mask, others: Mask) -> bool:
    return not (some & ~others).any()
