"""The least that any reserve can cost, if the pods that run stay where they are."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from resettle.advise.reserve.demand import Need
from resettle.advise.reserve.site import Site
from resettle.model.arrays import Floats, Mask


def lower_bound(site: Site, needs: Iterable[Need], cost: Floats) -> float:
    """The cost of the nodes that stay anyway, and of the least that each need adds to them.

    Only needs that share no kind of node are summed.
    """
    stay = site.is_real & ~site.is_spare
    room = site.room(but_for=site.cluster.pods.is_placeholder)
    bounds: list[tuple[float, Mask]] = []
    for need in needs:
        choices = site.offered(need.reach.nodes) | (need.reach.nodes & site.is_spare)
        held = need.nothing()
        own = need.reach.nodes & stay
        np.add.at(held, site.domain_of[own], need.measure(room[own]))
        lacking = np.maximum(need.wanted - held.sum(axis=0) + held[:-1], 0)
        added = _added(lacking, need.measure(room[choices]), cost[choices], site.domain_of[choices])
        bounds.append((max(added, default=0), choices))
    total, counted = float(cost[stay].sum()), ~site.cluster.nodes.all
    for bound, choices in sorted(bounds, key=lambda each: -each[0]):
        if not (choices & counted).any():
            total, counted = total + bound, counted | choices
    return total


def _added(lacking: Floats, gains: Floats, cost: Floats, domains: Iterable[int]) -> Iterator[float]:
    """For each measure. If all k domains that can grow may fail, the added nodes outside each one
    must make up for its loss, and summed over the k, that counts every added node k - 1 times."""
    growing = sorted(set(domains))
    for lack, gain in zip(lacking.T, gains.T, strict=True):
        if not gain.any():
            continue
        price, is_uniform = (cost[gain > 0] / gain[gain > 0]).min(), cost.min() == cost.max()
        if is_uniform:  # so only whole nodes count
            price, lack = cost[0], np.ceil(lack / gain.max() - 1e-9)
        if len(growing) == 1 and growing[0] >= 0:
            lack = np.delete(lack, growing)  # no node can be added for the loss of that one
        least = lack.max(initial=0)
        if len(growing) > 1 and growing[0] >= 0:
            least = max(least, lack[growing].sum() / (len(growing) - 1))
        yield price * (math.ceil(least) if is_uniform else least)
