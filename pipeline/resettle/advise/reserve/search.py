"""Choosing the nodes: by totals first, and then by what the model's failures still lack."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations_with_replacement, cycle, islice, product
from typing import NamedTuple

import numpy as np

from resettle.advise.reserve.arrivals import Arrivals
from resettle.advise.reserve.demand import Demand, Displaced, Need, Sorter, displaced
from resettle.advise.reserve.holding import Holder
from resettle.advise.reserve.layout import SLIGHT, Layout, fill, shortfall
from resettle.advise.reserve.site import Site
from resettle.advise.reserve.trial import Missing, Trial, without_reserve
from resettle.model.arrays import NOWHERE, Floats
from resettle.model.pending import ROOM

_MOST_ROUNDS, _MOST_SAVINGS = 20, 10
# A reserve that exists may fail one order in so many, so that one that only just passed does not
# keep growing.
_ORDERS_PER_PARDON = 16
_NODES_PER_SPARE = 8  # of the added ones

Hold = Callable[[Layout], Layout]  # puts placeholders on a copy of some nodes


class Tried(NamedTuple):
    layout: Layout
    trial: Trial
    missing: dict[int, list[Missing]]  # by domain, in the worst order of arrival
    stranded: list[Displaced]  # those of them that a new node would take
    is_lucky: bool  # in some order, which was pardoned, more pods are missing


class Search:
    def __init__(self, site: Site) -> None:
        self._site, self.sorter = site, Sorter(site)
        self.demand = Demand(site, self.sorter, displaced(site, self.sorter))
        self.needs = list(self.demand.of_nodes())
        self.pod_ids = {uid: pod for pod, uid in enumerate(site.trial.uids)}
        self._arrivals = Arrivals(site, self.demand)
        self.orders = self._arrivals.count
        self._has_time = self.orders > 2  # for many trials
        # For each failure that stranded a pod: its domain, and the added nodes that were left.
        self._too_few: list[tuple[int, Counter[int]]] = []
        self._nodes = Layout(site)  # with no placeholders
        self._least = [*self.needs, *self.demand.with_slack()]
        for need in self._least:
            self._add_nodes(self._nodes, need, self._nodes.room(need))

    def best(self) -> Tried:
        """A new reserve, unless the one that exists is of about its size, and is enough."""
        hold = Holder(self._site, self.demand).hold
        fresh = self._complete(self._nodes, hold, _MOST_ROUNDS)
        if self._has_time and not fresh.stranded:
            fresh = self._pruned(fresh, hold)
        if not fresh.stranded and (nodes := self._with_spares(fresh.layout)):
            del fresh  # its model is large
            fresh = self._complete(nodes, hold, _MOST_ROUNDS)
        kept, bulk = self._existing(), fresh.layout.bulk
        if kept.landed and abs(kept.bulk - bulk) <= max(1, 0.1 * bulk):
            tried = self._try(kept, pardons=self.orders // _ORDERS_PER_PARDON)
            if not tried.stranded:
                return tried
        return fresh

    def without_placeholders(self) -> Layout | None:
        """The nodes that would do with nothing to keep small pods out of a large pod's room."""
        tried = self._complete(self._nodes.bare(), Layout.bare, min(2 * self.orders - 2, 12))
        return None if tried.stranded else tried.layout

    def _existing(self) -> Layout:
        existing = self._site.existing
        layout = Layout(self._site, {node for each in existing for node in each.homes})
        for each in existing:
            layout.put(each.placeholder, each.homes)
        for placeholder, replicas, _, homes in sorted(existing, key=lambda e: e.placeholder.turn):
            waiting = replicas - len(homes)
            while waiting:
                layout.put(placeholder, nodes := layout.slots(placeholder)[:waiting])
                waiting -= len(nodes)
                if waiting and layout.add(placeholder.nodes, placeholder.amounts) == NOWHERE:
                    break
        return layout

    def _add_nodes(self, nodes: Layout, need: Need, held: Floats) -> None:
        site = self._site
        offered = site.offered(need.reach.nodes)
        # Of two domains that help alike, pods that are tied run short in the one with less room.
        room = (nodes.room(need) / need.unit(site)).min(axis=1)
        domains = sorted(set(site.domain_of[offered].tolist()), key=lambda at: (room[at], at))

        def add(index: int) -> tuple[int, Floats] | None:
            node = nodes.add(offered & (site.domain_of == domains[index]), need.pod, need)
            if node == NOWHERE:
                return None
            return domains[index], need.measure(nodes.free[[node]])[0]

        fill(need.wanted, held, need.unit(site), domains, add)

    def _complete(self, nodes: Layout, hold: Hold, rounds: int) -> Tried:
        """Add to `nodes` what the stranded pods need."""
        gives_up = self._has_time
        for number in range(rounds):
            tried, first_new = self._try(hold(nodes), gives_up=gives_up), len(nodes.like)
            # A node often helps more pods than it holds, but small steps take many trials.
            step = 1 / 2 if self._has_time else 2 ** (number + 1)
            stranded = Demand(self._site, self.sorter, tried.stranded)
            apart = Counter((e.tier, e.domain, e.rivals) for e in tried.stranded if e.rivals)
            for tier in stranded.shapes:
                need = stranded.of_tiers(tier.reach, [tier])
                wanted, room = need.wanted * step, self._site.usual_room(tier.reach.nodes)
                for (own, domain, _), count in apart.items():
                    wanted[domain] = np.maximum(wanted[domain], room * count * (own == tier))
                self._add_nodes(nodes, need._replace(wanted=wanted), nodes.room(need, first_new))
            if first_new == len(nodes.like):
                if not (gives_up and tried.stranded):
                    return tried
                gives_up = False  # a pod that no node can be added for must not hide the others
            del tried  # its model is large
        return self._try(hold(nodes))

    def _pruned(self, tried: Tried, hold: Hold) -> Tried:
        """Take each saving with which no pod is stranded."""
        for _ in range(_MOST_SAVINGS):
            choices = (tried.layout.exchanged(*each) for each in self._savings(tried.layout))
            untried = (each for each in choices if each and not self._has_too_few(each))
            nodes = min(untried, key=self._shortfalls, default=None)
            if nodes is None or self._shortfalls(nodes)[0] > SLIGHT:
                break
            less = self._try(hold(nodes), gives_up=True)
            tried = tried if less.stranded else less
        return tried

    def _has_too_few(self, nodes: Layout) -> bool:
        return any(nodes.kinds(but_in=domain) <= few for domain, few in self._too_few)

    def _shortfalls(self, nodes: Layout) -> list[float]:
        """By the totals, in nodes, the worst first."""
        found = (shortfall(n.wanted, nodes.room(n), n.unit(self._site)) for n in self._least)
        return sorted(np.concatenate([*found]).tolist(), reverse=True)

    def _with_spares(self, layout: Layout) -> Layout | None:
        """Fewer orders find fewer of the bad ones. Each further node about halves their share."""
        nodes, halvings = layout.bare(), self._arrivals.halvings
        for reach in dict.fromkeys(need.reach for need in self.needs):
            own = [n for n, need in layout.added.items() if need and need.reach.whole is reach]
            by_domain = list({layout.domain_of(node).item(): node for node in own}.values())
            for node in islice(cycle(by_domain), min(halvings, len(own) // _NODES_PER_SPARE)):
                nodes.repeat(node)
        return nodes if len(nodes.added) > len(layout.added) else None

    def _savings(self, layout: Layout) -> Iterator[tuple[Sequence[int], int | None]]:
        """Kinds of node, and the kind in their place: none for one; one in another domain for two;
        or a cheaper one in the same domain."""
        site, kinds = self._site, sorted(layout.kinds())
        cost, domain = site.cost.item, site.domain_of.item
        others = sorted(np.flatnonzero(site.is_sample & site.is_grouped).tolist(), key=cost)
        yield from (([kind], None) for kind in kinds)
        for (one, two), other in product(combinations_with_replacement(kinds, 2), others):
            is_alike = cost(one) == cost(two) == cost(other)
            if is_alike and domain(other) not in (domain(one), domain(two)):
                yield [one, two], other
        for kind, other in product(kinds, others):
            is_kin = site.group_of[kind] is site.group_of[other] and domain(kind) == domain(other)
            if is_kin and cost(other) < cost(kind):
                yield [kind], other

    def _try(self, layout: Layout, pardons: int = 0, *, gives_up: bool = False) -> Tried:
        """With `gives_up`, it ends at the first order that strands a pod."""
        gc.collect()  # each earlier trial's model has cycles, and commands turn the collector off
        site = self._site
        names = [node.name for node in site.nodes] + [f"added/{node}" for node in layout.added]
        added = [site.offer_at[layout.like[node]].node(names[node]) for node in layout.added]
        gone = [names[node] for node in layout.gone]
        landed = [(p, names[node]) for p, on in layout.landed.items() for node in on]
        database = without_reserve(site.database, site.scope.label, gone)
        trial = Trial(database, site.scope, site.offers, added, landed)
        outcomes: dict[int, list[tuple[list[Displaced], list[Missing]]]] = {
            index: [] for index, domain in enumerate(site.domains) if domain in trial.domains
        }
        for number, order in self._arrivals.orders(trial):
            for index, own in outcomes.items():
                missing = trial.missing(site.domains[index], order)
                own.append((self._stranded(index, missing), missing))
            if gives_up and any(own[-1][0] for own in outcomes.values()):
                self._arrivals.put_first(number)
                failed = (index for index, own in outcomes.items() if own[-1][0])
                self._too_few += [(index, layout.kinds(but_in=index)) for index in failed]
                break
        for own in outcomes.values():
            own.sort(key=lambda each: (len(each[0]), len(each[1])), reverse=True)
        return Tried(
            layout,
            trial,
            {index: own[pardons][1] for index, own in outcomes.items()},
            [each for own in outcomes.values() for each in own[pardons][0]],
            any(len(own[0][0]) > len(own[pardons][0]) for own in outcomes.values()),
        )

    def _stranded(self, domain: int, missing: list[Missing]) -> list[Displaced]:
        cluster, found = self._site.cluster, []
        for each in (each for each in missing if len(each.offers)):
            pod, node = self.pod_ids[each.uid], self._site.samples[each.offers[0]]
            if tier := self.sorter.tier(pod, node):
                alike = cluster.equivalence_class(cluster.pods.replacement(pod))
                rivals = None if each.refusal.reason == ROOM else (alike,)
                found.append(Displaced(domain, pod, tier, rivals))
        return found
