"""The nodes that a cluster would have, and the placeholders on each."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from resettle.advise.reserve.demand import Need
from resettle.advise.reserve.placeholder import AVOIDS, MOST_FILLERS, Holds, Placeholder
from resettle.advise.reserve.site import Site
from resettle.model.arrays import NOWHERE, Floats, Ints, Mask

SLIGHT = 1e-9  # a shortfall that is only rounding


class Layout:
    """Its nodes are the site's, and then the added ones."""

    def __init__(self, site: Site, kept: Collection[int] = ()) -> None:
        """Of the site's spare nodes, it has only those that are `kept`."""
        self._site = site
        self.like: Ints = np.arange(len(site.nodes))  # the site's node, or sample, that each is
        self.is_present: Mask = site.is_real & ~site.is_spare
        self.is_present[list(kept)] = True
        self.free = site.room(but_for=site.is_own) * (self.is_present & site.is_open)[:, None]
        self.added: dict[int, Need | None] = {}  # and what each is for
        self.landed: dict[Placeholder, list[int]] = {}  # the node of each replica
        self._taken: dict[str, Counter[str]] = {name: Counter() for name in site.groups}
        self.gone: list[int] = np.flatnonzero(site.is_real & ~self.is_present).tolist()
        for node in self.gone:
            self._charge(node, -1)

    def bare(self) -> "Layout":
        """Its added nodes, with no placeholders."""
        return self._with(self.added)

    def exchanged(self, kinds: Sequence[int], other: int | None) -> "Layout | None":
        """Bare, without its last node of each of these kinds, and with one of another, if any.
        None if it has no such nodes, or if the other would not do for them."""
        nodes = [
            node
            for kind, count in Counter(kinds).items()
            for node in [n for n in self.added if self.like[n] == kind][-count:]
        ]
        if len(nodes) < len(kinds):
            return None
        twin = self._with(node for node in self.added if node not in nodes)
        if other is None:
            return twin
        needs = [need for node, need in self.added.items() if need and node in nodes]
        if twin.limit(other) or not all(need.reach.whole.nodes[other] for need in needs):
            return None
        is_kept = needs[0].reach.nodes[other]
        twin._append(other, needs[0] if is_kept else needs[0]._replace(reach=needs[0].reach.whole))
        return twin

    def _with(self, nodes: Iterable[int]) -> "Layout":
        twin = Layout(self._site)
        for node in nodes:
            twin._append(self.like.item(node), self.added[node])
        return twin

    def repeat(self, node: int) -> None:
        """Add another like one that was added, if its group may have it."""
        if self.limit(sample := self.like.item(node)) is None:
            self._append(sample, self.added[node])

    def kinds(self, but_in: int | None = None) -> Counter[int]:
        """The samples of the added nodes, but for those in one domain."""
        samples = self.like[[*self.added]]
        return Counter(samples[self._site.domain_of[samples] != but_in].tolist())

    @property
    def cost(self) -> float:
        return float(self._site.cost[self.like[self.is_present]].sum())

    @property
    def bulk(self) -> float:
        """How many usual nodes the placeholders would fill."""
        share = self._site.share
        return sum(share(p.nodes, p.amounts) * len(on) for p, on in self.landed.items())

    def put(self, placeholder: Placeholder, nodes: Sequence[int]) -> None:
        if nodes:
            self.landed.setdefault(placeholder, []).extend(nodes)
            np.subtract.at(self.free, list(nodes), placeholder.amounts)

    def exchange(self, old: Placeholder, new: Placeholder) -> None:
        """The first replica of one becomes a replica of another, of the same size."""
        self.landed.setdefault(new, []).append(self.landed[old].pop(0))
        if not self.landed[old]:
            del self.landed[old]

    def slots(self, placeholder: Placeholder) -> list[int]:
        """The node of each replica that still fits, in the order in which they would land: today's
        nodes before the added ones, and the emptiest first."""
        asked = placeholder.amounts > 0
        room = (self.free[:, asked] / placeholder.amounts[asked]).min(axis=1)
        counts = np.maximum(room, 0).astype(np.int64) * placeholder.nodes[self.like]
        if holds := placeholder.holds:
            most = np.full(len(room), MOST_FILLERS if holds == Holds.GAP else 1)
            for other, homes in self.landed.items():
                if other.holds and (other.holds in AVOIDS[holds] or holds in AVOIDS[other.holds]):
                    most[homes] = 0
                elif other.holds == holds:
                    np.subtract.at(most, homes, 1)
            counts = np.clip(most, 0, counts)
        nodes = np.repeat(np.arange(len(room)), counts)
        left = room[nodes] - np.arange(len(nodes)) + nodes.searchsorted(nodes)
        return [*nodes[np.lexsort((-left, nodes >= len(self._site.nodes)))].tolist()]

    def add(self, among: Mask, amounts: Ints, need: Need | None = None) -> int:
        """A node with this much room, of the kind that an autoscaler would choose."""
        site = self._site
        fitting = site.offered(among) & (site.whole >= amounts).all(axis=1)
        samples = [at for at in np.flatnonzero(fitting).tolist() if self.limit(at) is None]
        if not samples:
            return NOWHERE

        def rank(at: int) -> tuple[float, ...]:
            places = (site.whole[at, amounts > 0] / amounts[amounts > 0]).min()
            return -site.offer_at[at].weight, round(site.cost[at] / places, 9), -places

        return self._append(min(samples, key=rank), need)

    def _append(self, sample: int, need: Need | None) -> int:
        self._charge(sample, 1)
        self.like = np.append(self.like, sample)
        self.free = np.vstack([self.free, self._site.whole[sample]])
        self.is_present = np.append(self.is_present, True)
        self.added[len(self.like) - 1] = need
        return len(self.like) - 1

    def limit(self, sample: int) -> str | None:
        """The resource of which its group may have no more."""
        if group := self._site.group_of[sample]:
            more = self._taken[group.name] + self._size(sample)
            for name, most in group.limits.items():
                if more[name] and group.used.get(name, 0) + more[name] > most:
                    return name
        return None

    def _size(self, sample: int) -> Counter[str]:
        return Counter(self._site.nodes[sample].capacity | {"nodes": 1})

    def _charge(self, sample: int, sign: int) -> None:
        if group := self._site.group_of[sample]:
            self._taken[group.name].update({k: sign * v for k, v in self._size(sample).items()})

    def domain_of(self, nodes: Ints | list[int] | int) -> Ints:
        domains: Ints = self._site.domain_of[self.like[nodes]]
        return domains

    def held(self, need: Need) -> Floats:
        """In each domain, what the placeholders hold for a need."""
        held, nodes = need.nothing(), need.reach.nodes
        for each, homes in self.landed.items():
            if not (each.nodes & ~nodes).any():
                np.add.at(held, self.domain_of(homes), each.amounts)
        return held

    def room(self, need: Need, first: int = 0) -> Floats:
        """In each domain, what the nodes from `first` on have free for a need."""
        amounts, room = self.free + self._site.lent[self.like], need.nothing()
        nodes = first + np.flatnonzero(need.reach.nodes[self.like[first:]])
        np.add.at(room, self.domain_of(nodes), need.measure(amounts[nodes]))
        return room


def shortfall(wanted: Floats, held: Floats, unit: Floats) -> Floats:
    """For each domain, how many units its loss leaves wanting, or with a minus, to spare."""
    counts = wanted.any(axis=0) & (unit > 0)
    lacking = (wanted - held.sum(axis=0) + held[:-1])[:, counts] / unit[counts]
    short: Floats = lacking.max(axis=1, initial=-np.inf)
    return short


def fill(
    wanted: Floats,
    held: Floats,
    unit: Floats,
    domains: Sequence[int],
    way: Callable[[int], tuple[int, Floats] | None],
) -> None:
    """Add room until no failure lacks any, or no more can be had.

    Room in a domain helps every failure but that domain's own, so it is best put where that lacks
    least. `way` takes an index into `domains`, and returns the domain that gained and what it
    gained, or None.
    """
    while (short := shortfall(wanted, held, unit)).max(initial=0) > SLIGHT:
        own = np.append(short, -np.inf)[list(domains)]
        helps = np.count_nonzero(short > SLIGHT) > (own > SLIGHT)
        order = [index for index in np.argsort(own, kind="stable").tolist() if helps[index]]
        if (gained := next(filter(None, map(way, order)), None)) is None:
            return
        held[gained[0]] += gained[1]
