"""The pods that each failure displaces and that room would help, by where they may go and size."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from resettle.advise.reserve.placeholder import FILLER, HIGHEST, LOWEST_PRIORITY
from resettle.advise.reserve.site import Site
from resettle.model.arrays import Floats, Ints, Mask
from resettle.model.constraints import HOSTNAME
from resettle.model.failure import Failure
from resettle.model.specs import CPU, MEMORY, PODS
from resettle.selectors import Requirement

_LARGE_SHARE = 1 / 3  # of a usual node
# The half leaves some room for daemon pods to grow, and the same count on nodes that differ a bit.
_FILLERS_IN_A_NODE = 16.5
_SLACK_SHARE, _SLACK_NODES = 0.75, 1.5  # of what the tied pods request, and at most
_VOLUME_SELECTIONS = (
    "SELECT volume_name, list(DISTINCT selection_id) FROM volume_terms GROUP BY ALL"
)
_UNLIMITED = 2**60
_STEPS, _MOST_SIZES = 4000, 12  # that bound the work of _Packable


@dataclass(frozen=True, eq=False)
class Reach:
    """The nodes that some pods may use."""

    nodes: Mask
    devices: tuple[str, ...]
    filler: Ints  # what each of its fillers holds
    is_automatic: bool  # a group adds such nodes, so placeholders are of use
    # Where a spread or an affinity ties the pods to one domain: that, and their reach otherwise.
    ties: tuple[Requirement, ...] = ()
    untied: "Reach | None" = None
    selections: set[tuple[int, ...]] = field(default_factory=set)  # each describes these nodes

    @property
    def whole(self) -> "Reach":
        return self.untied or self

    @property
    def measured(self) -> Mask:
        """The resources by which sizes are counted in fillers."""
        measured: Mask = (self.filler > 0) & (np.arange(len(self.filler)) != PODS)
        return measured

    def size_of(self, amounts: Ints) -> int:
        """How many fillers hold as much."""
        held = self.measured
        return int(np.ceil(amounts[held] / self.filler[held]).max())

    def __le__(self, other: "Reach") -> bool:
        return not (self.nodes & ~other.nodes).any()


class Tier(NamedTuple):
    """The pods that one shape of placeholder stands for."""

    reach: Reach
    size: int  # of a large pod, in fillers, and 0 for the others

    @property
    def rank(self) -> int:
        """The highest that its pods must be able to preempt."""
        return HIGHEST if self.size else FILLER


class Displaced(NamedTuple):
    domain: int
    pod: int
    tier: Tier
    rivals: Hashable = None  # the same for pods that each need a node of their own


class Sorter:
    """Gives each pod its tier."""

    def __init__(self, site: Site) -> None:
        self._site, self._cluster, database = site, site.cluster, site.trial.database
        self._volume_selections = database.mapping(_VOLUME_SELECTIONS)
        self._reaches: dict[Hashable, Reach] = {}
        self._known: dict[Hashable, tuple[Reach, int, list[str]] | None] = {}

    def amounts(self, pods: Sequence[int]) -> Ints:
        """What their replacements request."""
        replacements = np.array(pods, np.int64) + self._cluster.pods.count
        return self._cluster.specs.amounts(replacements)[:, : len(self._site.resources)]

    def tier(self, pod: int, node: int) -> Tier | None:
        """`node` is one that could take it. None if no room can be kept for it."""
        row = self._cluster.pods.replacement(pod)
        if (alike := self._cluster.equivalence_class(row)) not in self._known:
            self._known[alike] = self._sort(pod, row)
        if (known := self._known[alike]) is None:
            return None
        reach, size, keys = known
        tier = Tier(self._tied(reach, keys, node) if keys else reach, size)
        return None if reach.is_automatic and not self.preempts(pod, tier.rank) else tier

    def preempts(self, pod: int, rank: int) -> bool:
        cluster, row = self._cluster, self._cluster.pods.replacement(pod)
        may = cluster.specs[row].preempts and cluster.profile(row).preempts
        return may and cluster.pods.priority.item(row) > LOWEST_PRIORITY + rank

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

        size = reach.size_of(amounts) if site.share(nodes, amounts) > _LARGE_SHARE else 0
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
        site = self._site
        if (key := (nodes.tobytes(), devices, untied)) not in self._reaches:
            filler = untied.filler if untied else self._filler(site.usual_room(nodes), devices)
            is_automatic = bool((nodes & site.is_sample & site.is_grouped).any())
            self._reaches[key] = Reach(nodes, devices, filler, is_automatic, ties, untied)
        return self._reaches[key]

    def _filler(self, room: Ints, devices: tuple[str, ...]) -> Ints:
        amounts = np.zeros_like(room)
        for resource, step in ((CPU, 10), (MEMORY, 2**20)):
            amounts[resource] = room[resource] / _FILLERS_IN_A_NODE // step * step
        for resource in map(self._site.resources.index, devices):
            amounts[resource] = max(room[resource] // _FILLERS_IN_A_NODE, 1)
        amounts[PODS] = 1
        return amounts

    def _tied(self, reach: Reach, keys: list[str], node: int) -> Reach:
        nodes, ties = reach.nodes, []
        for topology in map(self._cluster.nodes.topology, keys):
            if topology.covered[node]:
                nodes = nodes & (topology.of_node[:-1] == topology.of_node[node])
                ties.append(requiring(topology.key, topology.names[topology.of_node[node]]))
        return self._reach(nodes, reach.devices, tuple(ties), reach) if nodes.any() else reach


def requiring(key: str, value: str | None) -> Requirement:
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

    reach: Reach
    wanted: Floats  # a line for each domain
    pod: Ints  # a usual one of those that need it
    measure: Callable[[Ints], Floats]  # a line for each line of amounts

    def nothing(self) -> Floats:
        """No room: a line for each domain, and a last one for the nodes that never fail."""
        return np.zeros((len(self.wanted) + 1, self.wanted.shape[1]))

    def unit(self, site: Site) -> Floats:
        """The measure of a usual node."""
        unit: Floats = self.measure(site.usual_room(self.reach.nodes)[None])[0]
        return np.maximum(unit, 1)


def _as_they_are(amounts: Ints) -> Floats:
    return amounts.astype(float)


def places(pod: Ints, amounts: Ints) -> Floats:
    """For each line of amounts, how many such pods it holds."""
    counts: Floats = (amounts[:, pod > 0] // pod[pod > 0]).min(axis=1, keepdims=True) * 1.0
    return counts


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
        self.amounts = sorter.amounts([each.pod for each in self.pods])
        members: dict[Tier, list[int]] = defaultdict(list)
        for index, each in enumerate(self.pods):
            members[each.tier].append(index)
        # The hardest to place come first. What they do not need in one failure serves the others.
        ordered = sorted(members, key=lambda t: (-t.size, t.reach.nodes.sum()))
        self._members = {tier: np.array(members[tier]) for tier in ordered}
        self.shapes = {tier: self._shape(tier) for tier in ordered}

    def _shape(self, tier: Tier) -> Ints:
        """What would hold any pod of that size, tied or not, cut down to the nearest kind of node
        if none has that much."""
        site, whole = self._site, tier.reach.whole
        kin = [m for t, m in self._members.items() if (t.reach.whole, t.size) == (whole, tier.size)]
        most = self.amounts[np.concatenate(kin)].max(axis=0)
        rooms = site.whole[site.examples(whole.nodes)]
        return np.array(np.minimum(most, rooms[(most / np.maximum(rooms, 1)).max(axis=1).argmin()]))

    def of_tiers(self, reach: Reach, tiers: Sequence[Tier]) -> Need:
        """For those that have no other nodes. A large pod counts as its tier's shape."""
        wanted = np.zeros((len(self._site.domains), len(self._site.resources)))
        for tier in (each for each in tiers if each.reach <= reach):
            own = self._members[tier]
            amounts = self.shapes[tier][None] if tier.size else self.amounts[own]
            wanted += self._summed(own, amounts)
        return Need(reach, wanted, self.shapes[tiers[-1]], _as_they_are)

    def of_nodes(self) -> Iterator[Need]:
        """What any answer must meet, the narrowest first: in all, and by size of large pod."""
        reaches = dict.fromkeys(tier.reach.whole for tier in self._members)
        for reach in sorted(reaches, key=lambda each: each.nodes.sum()):
            rivals, members, usual = self._rivals(reach)
            amounts = self.amounts[members]
            packable = _Packable(amounts, self._site.whole.max(axis=0))
            yield Need(reach, self._summed(members, packable(amounts)), usual, packable)
            own = [t for t in rivals if t.reach.whole is reach and t.size]
            for place in (self.amounts[self._members[tier]].min(axis=0) for tier in own):
                measure = partial(places, place)
                yield Need(reach, self._summed(members, measure(amounts)), place, measure)

    def with_slack(self) -> Iterator[Need]:
        """Where pods are tied, the totals and some more. The scheduler preempts for many pods at
        once, and so uses the domains less evenly than the model, which takes one at a time."""
        for reach in dict.fromkeys(t.reach.whole for t in self._members if t.reach.ties):
            rivals, members, usual = self._rivals(reach)
            tied = np.concatenate([self._members[tier] for tier in rivals if tier.reach.ties])
            slack = np.minimum(
                self._summed(tied, self.amounts[tied]) * _SLACK_SHARE,
                self._site.usual_room(reach.nodes) * _SLACK_NODES,
            )
            wanted = self._summed(members, self.amounts[members]) + slack
            yield Need(reach, wanted, usual, _as_they_are)

    def _rivals(self, reach: Reach) -> tuple[list[Tier], Ints, Ints]:
        """The tiers that have no other nodes, their members, and what a usual one requests."""
        tiers = [tier for tier in self._members if tier.reach.whole <= reach]
        members = np.concatenate([self._members[tier] for tier in tiers])
        return tiers, members, self.amounts[members].sum(axis=0) // len(members)

    def _summed(self, members: Ints, amounts: Floats | Ints) -> Floats:
        sums = np.zeros((len(self._site.domains), amounts.shape[1]))
        np.add.at(sums, self._domains[members], amounts)
        return sums
