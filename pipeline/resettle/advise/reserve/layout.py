"""Where some placeholders would land, and the nodes that would be added for them."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from resettle.advise.reserve.demand import Need
from resettle.advise.reserve.placeholder import APART, SMALL, Placeholder
from resettle.advise.reserve.site import Site
from resettle.model.arrays import NOWHERE, Floats, Ints, Mask

_LOOSE = 5  # times the slack: more than rounding each zone up to whole nodes leaves free


class Layout:
    """Its nodes are the site's, and then the added ones."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self.like: Ints = np.arange(len(site.nodes))  # the site's node, or sample, that each is
        self.free = site.room(but_for=site.is_own) * (site.is_real & site.is_open)[:, None]
        self.landed: dict[Placeholder, list[int]] = {}
        self.ordered: set[int] = set()  # nodes that are wanted with no placeholder on them
        self._taken: dict[str, Counter[str]] = {name: Counter() for name in site.groups}

    def copy(self) -> "Layout":
        twin = copy(self)
        twin.like, twin.free, twin.ordered = self.like.copy(), self.free.copy(), {*self.ordered}
        twin.landed = {each: [*nodes] for each, nodes in self.landed.items()}
        twin._taken = {name: taken.copy() for name, taken in self._taken.items()}
        return twin

    @property
    def is_added(self) -> Mask:
        return np.arange(len(self.like)) >= len(self._site.nodes)

    @property
    def is_present(self) -> Mask:
        """The nodes that are there once the autoscalers have come to rest."""
        site = self._site
        present = (site.is_real & ~site.is_spare)[self.like]
        present[[*self.ordered, *(node for nodes in self.landed.values() for node in nodes)]] = True
        return present

    @property
    def cost(self) -> float:
        return float(self._site.cost[self.like[self.is_present]].sum())

    def share(self, placeholder: Placeholder) -> float:
        """Of a usual node."""
        room = self._site.usual_room(placeholder.nodes)
        return float((placeholder.amounts / np.maximum(room, 1)).max())

    @property
    def bulk(self) -> float:
        """How many usual nodes the placeholders would fill."""
        return sum(self.share(each) * len(nodes) for each, nodes in self.landed.items())

    def put(self, placeholder: Placeholder, node: int) -> None:
        self.landed.setdefault(placeholder, []).append(node)
        self.free[node] -= placeholder.amounts

    def drop(self, placeholder: Placeholder) -> None:
        np.add.at(self.free, self.landed.pop(placeholder), placeholder.amounts)

    def land(self, placeholder: Placeholder, *, grows: bool) -> int:
        """On a node that has room, or with `grows` on a new one. NOWHERE if there is none."""
        if grows:
            node = self.add(placeholder.nodes, placeholder.amounts)
        else:
            fits = placeholder.nodes[self.like] & (self.free >= placeholder.amounts).all(axis=1)
            if placeholder.rank == APART:
                fits[self.landed.get(placeholder, [])] = False
            node = self._host(np.flatnonzero(fits), placeholder.amounts)
        if node != NOWHERE:
            self.put(placeholder, node)
        return node

    def _host(self, nodes: Ints, amounts: Ints) -> int:
        """A node that stays anyway comes first. An autoscaler then packs tightly, but where the
        node decides the domain, what counts is that the scheduler takes the emptiest."""
        if not len(nodes):
            return NOWHERE
        site, asked = self._site, amounts > 0
        places = (self.free[nodes][:, asked] / amounts[asked]).min(axis=1)
        may_go = (site.is_spare | site.is_sample)[self.like[nodes]]
        order = places if site.is_pinned else np.where(may_go, places, -places)
        return int(nodes[np.lexsort((order, may_go))[0]])

    def add(self, among: Mask, amounts: Ints) -> int:
        """A node with this much room, of the kind that an autoscaler would choose."""
        site = self._site
        fitting = site.offered(among) & (site.whole >= amounts).all(axis=1)
        samples = [at for at in np.flatnonzero(fitting).tolist() if self.limit(at) is None]
        if not samples:
            return NOWHERE

        def rank(at: int) -> tuple[float, ...]:
            places = (site.whole[at, amounts > 0] / amounts[amounts > 0]).min()
            return -site.offer_at[at].weight, round(site.cost[at] / places, 9), -places

        sample = min(samples, key=rank)
        self._charge(sample, 1)
        self.like = np.append(self.like, sample)
        self.free = np.vstack([self.free, site.whole[sample]])
        return len(self.like) - 1

    def limit(self, sample: int) -> str | None:
        """The resource of which its group may have no more."""
        if group := self._site.group_of[sample]:
            more = self._taken[group.name] + self._size(sample)
            for name, most in group.limits.items():
                if more[name] and group.used.get(name, 0) + more[name] > most:
                    return name
        return None

    def tidy(self) -> None:
        """Give back the added nodes that nothing needs, and take a smaller one where it will do."""
        site, is_present = self._site, self.is_present
        for node in np.flatnonzero(self.is_added & self.free.any(axis=1)).tolist():
            if node in self.ordered:
                continue
            was = self.like.item(node)
            used = site.whole[was] - self.free[node]
            self._charge(was, -1)
            if not is_present[node]:
                self.free[node] = 0
                continue
            fits = site.is_sample & (site.whole >= used).all(axis=1)
            fits &= site.domain_of == site.domain_of[was]
            for placeholder, nodes in self.landed.items():
                fits &= placeholder.nodes | (node not in nodes)
            others: list[int] = np.flatnonzero(fits).tolist()
            kin = [at for at in others if site.group_of[at] is site.group_of[was]]
            self.like[node] = min([was, *kin], key=lambda at: site.cost.item(at))
            self.free[node] = site.whole[self.like[node]] - used
            self._charge(self.like.item(node), 1)

    def top_up(self, fillers: Sequence[Placeholder], slack: Floats) -> None:
        """Fill the largest gaps, until the fillers' nodes have no more than `slack` free in all.

        Far more free room is no part of the reserve, and is left for the autoscaler to remove.
        """
        suits = np.array([each.nodes[self.like] for each in fillers]) & self.is_present
        nodes, choice = np.flatnonzero(suits.any(axis=0)), suits.argmax(axis=0)
        amounts = np.array([each.amounts for each in fillers])[choice[nodes]]
        asked = amounts.any(axis=0)
        places = (self.free[nodes] // np.maximum(amounts, 1))[:, asked].min(axis=1)
        if (places @ amounts > _LOOSE * slack)[asked].any():
            return
        while places.any() and (self.free[nodes].sum(axis=0) > slack)[asked].all():
            index = places.argmax()
            self.put(fillers[choice[nodes[index]]], nodes.item(index))
            places[index] -= 1

    def level(
        self, nodes: list[int], fillers: Sequence[Placeholder], least: float, most: float
    ) -> None:
        """Fill each node to `least`, and leave each domain's emptiest new one at `most`."""
        for node in nodes:
            for each in (each for each in fillers if each.nodes[self.like[node]]):
                while self._fullness(node) < least and (self.free[node] >= each.amounts).all():
                    self.put(each, node)
        added = sorted((n for n in nodes if self.is_added[n]), key=self._fullness, reverse=True)
        for node in {self.domain_of(node).item(): node for node in added}.values():
            here = [each for each, homes in self.landed.items() for at in homes if at == node]
            for each in sorted(here, key=lambda each: each.rank):
                if each.rank < APART and self._fullness(node) > most:
                    self.landed[each].remove(node)
                    self.free[node] += each.amounts
        self.landed = {each: homes for each, homes in self.landed.items() if homes}

    def _fullness(self, node: int) -> float:
        whole = self._site.whole[self.like[node]]
        return 1 - float((self.free[node, whole > 0] / whole[whole > 0]).min())

    def _size(self, sample: int) -> Counter[str]:
        return Counter(self._site.nodes[sample].capacity | {"nodes": 1})

    def _charge(self, sample: int, sign: int) -> None:
        if group := self._site.group_of[sample]:
            self._taken[group.name].update({k: sign * v for k, v in self._size(sample).items()})

    def domain_of(self, nodes: Ints | list[int] | int) -> Ints:
        domains: Ints = self._site.domain_of[self.like[nodes]]
        return domains

    def held(self, need: Need, rank: int) -> Floats:
        """In each domain, what the placeholders of this rank or higher hold for a need."""
        held, site = need.nothing(), self._site
        if rank == SMALL:
            np.add.at(held, site.domain_of[need.nodes], need.measure(site.lent[need.nodes]))
        for each, nodes in self.landed.items():
            if each.rank >= rank and not (each.nodes & ~need.nodes).any():
                np.add.at(held, self.domain_of(nodes), need.measure(each.amounts[None])[0])
        return held

    def room(self, need: Need, first: int = 0) -> Floats:
        """In each domain, what the nodes from `first` on have for a need, held or not."""
        amounts, room = self.free + self._site.lent[self.like], need.nothing()
        for each, homes in self.landed.items():
            np.add.at(amounts, homes, each.amounts)
        nodes = first + np.flatnonzero(need.nodes[self.like[first:]])
        np.add.at(room, self.domain_of(nodes), need.measure(amounts[nodes]))
        return room


def _shortfall(wanted: Floats, held: Floats, unit: Floats) -> Floats:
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
    ways: Sequence[Callable[[int], tuple[int, Floats] | None]],
) -> None:
    """Add room until no failure lacks any, or no more can be had.

    Room in a domain helps every failure but that domain's own, so it is best put where that lacks
    least. Each way is tried in all the `domains` before the next. It takes an index into them, and
    returns the domain that gained and what it gained, or None.
    """
    while (short := _shortfall(wanted, held, unit)).max(initial=0) > 1e-9:
        own = np.append(short, -np.inf)[list(domains)]
        helps = np.count_nonzero(short > 1e-9) > (own > 1e-9)
        order = [index for index in np.argsort(own, kind="stable").tolist() if helps[index]]
        gains = (way(index) for way in ways for index in order)
        if (gained := next(filter(None, gains), None)) is None:
            return
        held[gained[0]] += gained[1]
