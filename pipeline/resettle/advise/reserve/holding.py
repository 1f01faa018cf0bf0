"""The placeholders that make the autoscalers keep some nodes, and the room that failures need."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from resettle.advise.reserve.demand import Demand, Need, Reach, Tier, places
from resettle.advise.reserve.layout import Layout, fill
from resettle.advise.reserve.placeholder import HIGHEST, LARGE, LAST, Holds, Placeholder
from resettle.advise.reserve.shapes import Shapes
from resettle.advise.reserve.site import Site
from resettle.model.arrays import Floats

_MARGIN = 1.1  # placeholders hold more than the totals, since few pods fit their room exactly
# A pod that a spread ties to a domain is stranded if others have used that domain up. So its last
# room has higher ranks, in steps: pods that may go anywhere then preempt where most is left.
_LAST_ROOM = ((Holds.SIDE,), (Holds.SIDE,), (Holds.NODE, Holds.WHOLE))
_IN_A_STEP = 2


@dataclass
class _Choice:
    """What could land in the domain of the site's node `like`, in order, and how much is taken."""

    like: int
    slots: list[tuple[Placeholder, int]]
    count: int = 0


class Holder:
    def __init__(self, site: Site, demand: Demand) -> None:
        self._site, self._demand, self._shapes = site, demand, Shapes(site)
        self._tiers = [tier for tier in demand.shapes if tier.reach.is_automatic]

    def hold(self, nodes: Layout) -> Layout:
        """The pods that are hardest to place get their room first."""
        layout, large = nodes.bare(), [tier for tier in self._tiers if tier.size]
        added = {n: self._pinned(need.reach) for n, need in layout.added.items() if need}
        empty = {node: reach for node, reach in added.items() if reach.is_automatic}
        for index, tier in enumerate(large):
            choices = [self._places(layout, empty, tier, at) for at in self._examples(tier.reach)]
            self._meet(layout, self._demand.of_tiers(tier.reach, large[: index + 1]), choices)
            for place, node in self._put(layout, choices):
                if place.holds:
                    del empty[node]
        for node in sorted(empty, key=lambda node: -layout.free.item(node, 0)):
            block = self._shapes.block(empty[node], layout.like.item(node))
            layout.put(block, [*self._gaps(layout, block), node])
        asked = [tier.reach for tier in self._tiers]
        reaches = dict.fromkeys([*map(self._pinned, asked), *(each.whole for each in asked)])
        for reach in sorted(reaches, key=lambda each: each.nodes.sum()):
            self._fill_gaps(layout, reach, [n for n in added if added[n] <= reach])
        return layout

    def _pinned(self, reach: Reach) -> Reach:
        """A tie to the reserve's own label needs no placeholders of its own."""
        site = self._site
        is_implied = site.is_pinned and all(tie.key == site.scope.label for tie in reach.ties)
        return reach.whole if is_implied else reach

    def _examples(self, reach: Reach) -> list[int]:
        """One of its nodes for each value that placeholders are pinned to."""
        pins = self._site.pins
        return list({pins[at]: at for at in np.flatnonzero(reach.nodes).tolist()}.values())

    def _gaps(self, layout: Layout, placeholder: Placeholder) -> list[int]:
        """Its slots on today's nodes. A node is added for it only once those are taken."""
        return [node for node in layout.slots(placeholder) if node not in layout.added]

    def _places(self, layout: Layout, empty: dict[int, Reach], tier: Tier, like: int) -> _Choice:
        """Each size has a rank of its own, or a smaller pod might take a larger one's place."""
        larger = {each.size for each in self._tiers if each.size > tier.size}
        rank, pod = max(HIGHEST - len(larger), LARGE), self._demand.shapes[tier]
        site, reach = self._site, self._pinned(tier.reach)
        place = self._shapes.place(reach, like, rank, pod)
        slots = [(place, node) for node in self._gaps(layout, place)]
        for node, other in empty.items():
            kind = layout.like.item(node)
            count = int(places(pod, site.whole[[kind]]).item())
            if count and place.nodes[kind] and tier.reach.nodes[kind]:
                narrowest = min(reach, other, key=lambda each: each.nodes.sum())
                slots.append((self._shapes.place(narrowest, kind, rank, pod, count), node))
        return _Choice(like, slots)

    def _fill_gaps(self, layout: Layout, reach: Reach, added: list[int]) -> None:
        """As much as the totals call for: in each domain that pods are tied to, and in all.

        Beside added nodes, every gap is held unless most would be held in vain. The autoscaler
        might otherwise move pods into them, and remove a node that the failures were played with.
        """
        site, choices = self._site, []
        for like in self._examples(reach):
            side, filler = self._shapes.side(reach, like), self._shapes.filler(reach, like)
            sides = dict.fromkeys(layout.slots(side))
            fillers = [node for node in layout.slots(filler) if node not in sides]
            choices.append(
                _Choice(like, [(side, n) for n in sides] + [(filler, n) for n in fillers])
            )
        tied = dict.fromkeys(tier.reach for tier in self._tiers if tier.reach.ties)
        within = [each for each in tied if each is not reach and self._pinned(each) is reach]
        for some in (*within, reach):
            need = self._demand.of_tiers(some, self._tiers)
            own = [each for each in choices if some.nodes[each.like]]
            self._meet(layout, need._replace(wanted=need.wanted * _MARGIN), own, borrows=True)
        for each in choices:
            sizes = [reach.size_of(placeholder.amounts) for placeholder, _ in each.slots]
            here = [n for n in added if site.pins[layout.like[n]] == site.pins[each.like]]
            grown = sum(reach.size_of(site.whole[layout.like[node]]) for node in here)
            if here and sum(sizes[each.count :]) <= sum(sizes[: each.count]) + grown:
                each.count = len(sizes)
        self._put(layout, choices)
        for each in choices if within else ():
            self._rank_last_room(layout, reach, each.like)

    def _rank_last_room(self, layout: Layout, reach: Reach, like: int) -> None:
        """The places of large pods go later still, and take the first steps."""
        nodes = self._shapes.filler(reach, like).nodes
        own = [each for each in layout.landed if (each.nodes == nodes).all()]
        ahead = sum(
            reach.size_of(each.amounts) * len(layout.landed[each])
            for each in own
            if each.rank >= LARGE
        )
        for step, kinds in enumerate(_LAST_ROOM):
            for _ in range(_IN_A_STEP):
                plain = [
                    p for p in own if p.holds in kinds and p.rank < LARGE and p in layout.landed
                ]
                if not plain:
                    break
                if 2 * ahead >= (size := reach.size_of(plain[0].amounts)):
                    ahead -= size
                else:
                    layout.exchange(plain[0], self._shapes.last(plain[0], step + 1, LAST - step))

    def _put(self, layout: Layout, choices: Sequence[_Choice]) -> list[tuple[Placeholder, int]]:
        taken = [slot for each in choices for slot in each.slots[: each.count]]
        for placeholder, node in taken:
            layout.put(placeholder, [node])
        return taken

    def _meet(
        self, layout: Layout, need: Need, choices: Sequence[_Choice], *, borrows: bool = False
    ) -> None:
        """With `borrows`, the room that other people's placeholders hold counts too."""
        site, held, nodes = self._site, layout.held(need), need.reach.nodes
        np.add.at(held, site.domain_of[nodes], site.lent[nodes] * borrows)
        for each in choices:
            for placeholder, node in each.slots[: each.count]:
                held[layout.domain_of(node)] += placeholder.amounts

        def take(index: int) -> tuple[int, Floats] | None:
            if (each := choices[index]).count == len(each.slots):
                return None
            placeholder, node = each.slots[each.count]
            each.count += 1
            return layout.domain_of(node).item(), placeholder.amounts.astype(float)

        domains = [site.domain_of.item(each.like) if site.is_pinned else -1 for each in choices]
        wanted = need.wanted * np.isin(site.resources, ["cpu", "memory", *need.reach.devices])
        fill(wanted, held, need.unit(site), domains, take)
