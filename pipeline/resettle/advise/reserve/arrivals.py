"""The orders in which the replacements of lost pods are taken to reach the scheduler."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import sha256

import numpy as np

from resettle.advise.reserve.demand import Demand
from resettle.advise.reserve.site import Site
from resettle.advise.reserve.trial import Order, Trial

_MOST_ORDERS = 32
_PODS_PLAYED = 6000  # in all the orders of one trial, unless there is only one
_HEAVIEST = 8  # so many of a domain's workloads take turns to arrive last


class Arrivals:
    def __init__(self, site: Site, demand: Demand) -> None:
        self._pods = pods = demand.pods
        self.count = min(max(_PODS_PLAYED // (len(pods) + 1), 1), _MOST_ORDERS)
        self.halvings = int(math.log2(_MOST_ORDERS / self.count))  # that the time calls for
        self._sequence = list(range(self.count))
        self._uids = [site.trial.uids[each.pod] for each in pods]
        known = (site.cluster.pods.identity(each.pod) for each in pods)
        self._names = [f"{each.namespace}/{each.workload}" for each in known]
        self._shares = [
            site.share(each.tier.reach.whole.nodes, amounts)
            for each, amounts in zip(pods, demand.amounts, strict=True)
        ]
        loads: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for each, name, share in zip(pods, self._names, self._shares, strict=True):
            loads[each.domain][name] += share * (2 if each.tier.reach.ties else 1)
        self._heaviest = {
            domain: sorted(own, key=own.__getitem__, reverse=True)[:_HEAVIEST]
            for domain, own in loads.items()
        }

    def orders(self, trial: Trial) -> Iterator[tuple[int, Order]]:
        """Each with its number."""
        ids = {uid: pod for pod, uid in enumerate(trial.uids)}
        pods = [ids[uid] for uid in self._uids]
        for number in self._sequence:
            turns = np.unique(self._keys(number), return_inverse=True)[1].tolist()
            yield number, dict(zip(pods, turns, strict=True))

    def put_first(self, number: int) -> None:
        """An order that has stranded a pod is the likeliest to do so again."""
        self._sequence = list(dict.fromkeys([number, *self._sequence]))

    def _keys(self, number: int) -> Sequence[float] | Sequence[str]:
        """The smallest pods first; by name, as they are listed; by turns; and then by chance. That
        is either pod by pod, or workload by workload with a heavy one last."""
        if number < len(fixed := (self._shares, self._names, [0.0] * len(self._pods))):
            return fixed[number]
        if number % 2:
            return [_drawn(number, f"{name} {at}") for at, name in enumerate(self._names)]
        last = {domain: own[number // 2 % len(own)] for domain, own in self._heaviest.items()}
        return [
            "last" if name == last[each.domain] else _drawn(number, name)
            for each, name in zip(self._pods, self._names, strict=True)
        ]


def _drawn(number: int, name: str) -> str:
    """It sorts before "last"."""
    return sha256(f"{number} {name}".encode()).hexdigest()
