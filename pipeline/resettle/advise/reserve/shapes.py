"""The placeholders of a reserve, shaped so that their order of arrival does not decide the nodes.

No node has two *blocks*, so each block holds one added node. A block leaves room for a *side*, of
which no node has two either, unless the node is small or the block is for very large pods. A
*place* holds a gap for one large pod. *Fillers* hold what is left, but keep off the room of sides.
Sizes are counted in fillers.
"""

import hashlib
import re
from dataclasses import replace
from functools import cache
from itertools import product

import msgspec
import numpy as np

from resettle.advise.reserve.demand import Reach, requiring
from resettle.advise.reserve.placeholder import (
    FILLER,
    PLAIN,
    TIED,
    Holds,
    Placeholder,
    Placement,
)
from resettle.advise.reserve.site import Site
from resettle.model.arrays import Ints, Mask
from resettle.model.constraints import HOSTNAME
from resettle.model.specs import PODS
from resettle.selectors import NodeSelectorTerm, Requirement
from resettle.snapshot import rows

_SIDE = 5

Terms = tuple[NodeSelectorTerm, ...]


class Shapes:
    """Each is pinned to the domain of the site's node `like`, where the site allows that."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._terms = site.trial.database.mapping("SELECT selection_id, terms FROM node_selections")
        self._made: dict[str, Placeholder] = {}
        self._pinned = cache(self._pin)

    def filler(self, reach: Reach, like: int) -> Placeholder:
        return self._named(reach, like, "small", FILLER, reach.filler, Holds.GAP)

    def side(self, reach: Reach, like: int) -> Placeholder:
        return self._named(reach, like, "side", PLAIN, reach.filler * _SIDE, Holds.SIDE)

    def block(self, reach: Reach, like: int) -> Placeholder:
        """On a small node it leaves no room for a side."""
        held = reach.measured
        size = max(int((self._site.whole[like, held] // reach.filler[held]).min()), 1)
        size -= _SIDE * (size > 2 * _SIDE)
        amounts = np.minimum(reach.filler * size, self._site.whole[like])
        return self._named(
            reach, like, f"node-{size}", PLAIN, amounts, self._holds(reach, like, amounts)
        )

    def place(self, reach: Reach, like: int, rank: int, pod: Ints, count: int = 0) -> Placeholder:
        """With a `count`, it is a block for so many such pods."""
        role = f"large-{reach.size_of(pod)}" + f"x{count}" * bool(count)
        amounts = pod * max(count, 1)
        holds = self._holds(reach, like, amounts) if count else None
        return self._named(reach, like, role, rank, amounts, holds)

    def _holds(self, reach: Reach, like: int, block: Ints) -> Holds:
        has_side = (block + reach.filler * _SIDE <= self._site.whole[like]).all()
        return Holds.NODE if has_side else Holds.WHOLE

    def last(self, plain: Placeholder, step: int, rank: int) -> Placeholder:
        name = f"{plain.name}-last-{step}"
        return self._made.setdefault(name, replace(plain, name=name, rank=rank))

    def _named(
        self, reach: Reach, like: int, role: str, rank: int, amounts: Ints, holds: Holds | None
    ) -> Placeholder:
        """Room in the domain that pods are tied to would serve others too, so it goes later."""
        site = self._site
        nodes, placement, stem = self._pinned(reach, site.pins[like])
        if (name := f"{stem}-{role}") not in self._made:
            amounts = np.where(np.arange(len(amounts)) == PODS, 1, amounts)
            rank = max(rank, TIED) if reach.ties else rank
            self._made[name] = Placeholder(
                name, rank, site.requests(amounts), placement, holds, amounts, nodes
            )
        return self._made[name]

    def _pin(self, reach: Reach, value: str | None) -> tuple[Mask, Placement, str]:
        """The nodes that the placeholders suit, how they select them, and how their names begin."""
        site, nodes, pins = self._site, reach.nodes, reach.ties
        if site.is_pinned:
            nodes = nodes & (site.pins == value)
            pins += (requiring(site.scope.label, value),)
        example = np.flatnonzero(site.examples(nodes))
        label, placement = site.scope.label, self._placement(reach.whole, pins, nodes)
        words = (
            "node" if label == HOSTNAME else label.rpartition("/")[2],
            value or "",
            min(site.nodes[at].pool for at in example.tolist()),
            hashlib.sha256(msgspec.json.encode((label, placement, reach.devices))).hexdigest()[:6],
        )
        short = (re.sub("[^a-z0-9]+", "-", word.lower())[-11:].strip("-") for word in words)
        return nodes, placement, "-".join(filter(None, short))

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
        plain = NodeSelectorTerm(tuple(requiring(*label) for label in labels.items()))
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
