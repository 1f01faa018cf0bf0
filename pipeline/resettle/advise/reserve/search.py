"""Choosing the placeholders: by totals first, and then by what the model's failures still lack."""

import gc
from collections.abc import Hashable, Iterator
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from resettle.advise.reserve.demand import Demand, Displaced, Need, Sorter, Tier, displaced
from resettle.advise.reserve.layout import Layout, fill
from resettle.advise.reserve.placeholder import APART, LARGE, MEDIUM, TIED, Placeholder
from resettle.advise.reserve.site import Site
from resettle.advise.reserve.trial import Missing, Trial, without_reserve
from resettle.model.arrays import NOWHERE, Floats, Ints
from resettle.model.pending import ROOM

_MOST_ROUNDS = 20
# Each failure is played in several orders of arrival, as many as this many pods allow. A reserve
# that exists may fail one order in eight, so that one that only just passed does not keep growing.
_PODS_PLAYED, _MOST_ORDERS, _ORDERS_PER_PARDON = 6000, 12, 8
# Of the last node that is added in a domain. Cluster Autoscaler might do without an emptier one,
# and might need another beside a fuller one.
_LEAST_FILL, _MOST_FILL = 0.55, 0.7
_MOST_SLACK = 0.9  # in nodes; with more free room in all, Karpenter might pack one node away


class Tried(NamedTuple):
    layout: Layout
    trial: Trial
    missing: dict[int, list[Missing]]  # by domain, in the worst order of arrival
    is_lucky: bool  # in some order, which was pardoned or not played, more pods may be missing


def _lacking_nodes(missing: list[Missing]) -> int:
    return sum(len(each.offers) > 0 for each in missing)


class Search:
    def __init__(self, site: Site) -> None:
        self._site, self.sorter = site, Sorter(site)
        self.demand = Demand(site, self.sorter, displaced(site, self.sorter))
        self.pod_ids = {uid: pod for pod, uid in enumerate(site.trial.uids)}
        self._orders = min(max(_PODS_PLAYED // (len(self.demand.pods) + 1), 1), _MOST_ORDERS)
        # Gaps too small for a placeholder are room too, but only trials can tell how much. Where
        # those take long, nodes are added until the placeholders alone hold enough.
        self._counts_on_gaps = self._orders > 2

    def best(self) -> Tried:
        """The reserve that exists, with what it lacks, unless a new one would be much smaller."""
        fresh, kept = Layout(self._site), self._existing()
        self._cover(fresh)
        if not kept.landed:
            return self._complete(fresh)
        if self._is_too_large(kept, fresh):
            tried = self._complete(fresh)
            if self._is_too_large(kept, fresh):
                return tried
        if self._is_near_enough(kept):
            tried = self._try(kept, self._orders, pardons=self._orders // _ORDERS_PER_PARDON)
            if not self._stranded(tried).pods:
                return tried
        self._cover(kept)
        return self._complete(kept)

    def without_placeholders(self, layout: Layout) -> Layout | None:
        """The nodes that would do with nothing to keep small pods out of a large pod's room."""
        bare = layout.copy()
        bare.ordered = set(np.flatnonzero(layout.is_present).tolist())
        for placeholder in layout.landed:
            bare.drop(placeholder)
        tried = self._complete(bare, rounds=2 * self._orders - 2, uses_placeholders=False)
        return None if self._stranded(tried).pods else bare

    def _existing(self) -> Layout:
        """But for the placeholders that no longer stand for any pod."""
        layout, tiers = Layout(self._site), self.demand.shapes
        useful = [
            each
            for each in self._site.existing
            if any(
                tier.reach.is_automatic
                and (tier.reach.nodes & each.placeholder.nodes).any()
                and (each.placeholder.rank < LARGE or tier.rank >= LARGE)
                for tier in tiers
            )
        ]
        for each in useful:
            for node in each.homes:
                layout.put(each.placeholder, node)
        for each in sorted(useful, key=lambda each: -each.placeholder.rank):
            for _ in range(each.replicas - len(each.homes)):
                nodes = (layout.land(each.placeholder, grows=grows) for grows in (False, True))
                if all(node == NOWHERE for node in nodes):
                    break
        return layout

    def _is_too_large(self, kept: Layout, fresh: Layout) -> bool:
        """Beyond what the filling of each domain's last node explains, or by a node's cost."""
        excess = kept.bulk - fresh.bulk
        return excess > 0.1 * fresh.bulk + self._leeway(kept) or (
            excess > 0.25 * fresh.bulk and fresh.cost < kept.cost
        )

    def _is_near_enough(self, layout: Layout) -> bool:
        """Whether it relies on no more free room than an autoscaler would leave."""
        self._fill_gaps(fuller := layout.copy())
        return fuller.bulk - layout.bulk <= 0.03 * layout.bulk + self._leeway(layout)

    def _leeway(self, layout: Layout) -> float:
        domains = {layout.domain_of(nodes[0]).item() for nodes in layout.landed.values()}
        return _LEAST_FILL * (len(domains) if self._site.is_pinned else 1)

    def _cover(self, layout: Layout) -> None:
        """The nodes that the totals call for come first, so that every tier is drawn to them."""
        for need in self.demand.of_nodes():
            self._add_nodes(layout, need, layout.room(need), is_ordered=False)
        self._fill_gaps(layout, grows=not self._counts_on_gaps)
        self._settle(layout)

    def _fill_gaps(self, layout: Layout, *, grows: bool = False) -> None:
        for tier, shape in self.demand.shapes.items():
            if tier.reach.is_automatic:
                choices = self._choices(layout, tier, shape)
                need = self.demand.of_placeholders(tier)
                held = layout.held(need, tier.rank)
                self._add_placeholders(layout, need, held, choices, grows=grows)

    def _choices(self, layout: Layout, tier: Tier, shape: Ints) -> list[Placeholder]:
        """A placeholder keeps its shape for as long as that holds its pods."""
        present, choices = {each.name: each for each in layout.landed}, []
        for new in self.sorter.placeholders(tier, shape):
            old = present.get(new.name)
            is_mix = old and tier.rank < APART and old.requests.keys() >= new.requests.keys()
            if old and not is_mix and (old.amounts < shape).any():
                count = len(layout.landed[old])
                layout.drop(old)
                for _ in range(count):
                    if layout.land(new, grows=False) == NOWHERE:
                        layout.land(new, grows=True)
                old = None
            choices.append(old or new)
        return choices

    def _add_nodes(self, layout: Layout, need: Need, held: Floats, *, is_ordered: bool) -> None:
        site = self._site
        offered = site.offered(need.nodes)
        domains = sorted(set(site.domain_of[offered].tolist()))
        is_ordered |= not (offered & site.is_grouped).any()

        def add(index: int) -> tuple[int, Floats] | None:
            node = layout.add(offered & (site.domain_of == domains[index]), need.pod)
            if node == NOWHERE:
                return None
            if is_ordered:
                layout.ordered.add(node)
            return domains[index], need.measure(layout.free[[node]])[0]

        room = site.usual_room(need.nodes)[None]
        fill(need.wanted, held, np.maximum(need.measure(room)[0], 1), domains, [add])

    def _add_placeholders(
        self,
        layout: Layout,
        need: Need,
        held: Floats,
        choices: list[Placeholder],
        *,
        grows: bool,
        first_new: int = 0,
    ) -> None:
        """Those that land on a node before `first_new` do not count, since they add no room."""
        site = self._site
        domains = [site.domain_of[p.nodes.argmax()] if site.is_pinned else -1 for p in choices]

        def land(index: int, grows: bool = False) -> tuple[int, Floats] | None:
            if (node := layout.land(choices[index], grows=grows)) == NOWHERE:
                return None
            gain = need.measure(choices[index].amounts[None])[0]
            return layout.domain_of(node).item(), gain * (node >= first_new)

        def grow(index: int) -> tuple[int, Floats] | None:
            return land(index, grows=True)

        ways = [land, grow] if grows else [land]
        if first_new:
            ways = [lambda index: land(index) or grow(index)]
        unit = np.min([need.measure(each.amounts[None])[0] for each in choices], axis=0)
        fill(need.wanted, held, unit, domains, ways)

    def _settle(self, layout: Layout) -> None:
        """Leave the autoscaler no doubt about which nodes to have."""
        layout.tidy()
        site = self._site
        is_own = layout.is_present & (site.is_sample | site.is_spare)[layout.like]
        is_own[list(layout.ordered)] = False
        smallest = {t.reach.whole: t for t in self.demand.shapes if t.rank < APART}
        for reach, tier in smallest.items():
            own = np.flatnonzero(is_own & reach.nodes[layout.like]).tolist()
            if not (own and reach.is_automatic):
                continue
            fillers = self._choices(layout, Tier(reach, tier.size), self.demand.shapes[tier])
            groups = (site.group_of[layout.like[node]] for node in own)
            if any(group and group.autoscaler == "karpenter" for group in groups):
                layout.top_up(fillers, site.usual_room(reach.nodes).astype(float) * _MOST_SLACK)
            else:
                layout.level(own, fillers, _LEAST_FILL, _MOST_FILL)

    def _complete(
        self, layout: Layout, rounds: int = _MOST_ROUNDS, *, uses_placeholders: bool = True
    ) -> Tried:
        """Add what the stranded pods need. What strands them a second time gets a new node."""
        seen, orders = set[Tier](), self._orders
        # Without placeholders, small pods may spoil new node after new node for a large one.
        most_ordered = len(layout.ordered) + max(3, 0.1 * layout.is_present.sum())
        if not self._counts_on_gaps:
            most_ordered = 0
        for number in range(rounds):
            if uses_placeholders and len(layout.ordered) > most_ordered:
                orders = 0
            tried = self._try(layout, orders)
            stranded, first_new, bulk = self._stranded(tried), len(layout.like), layout.bulk
            for tier, shape in stranded.shapes.items():
                need = stranded.of_placeholders(tier, alone=True)
                # A node often helps more pods than it holds, but small steps take many trials.
                step = 1 / 2 if self._counts_on_gaps else 2 ** (number + 1)
                need = need._replace(wanted=need.wanted * step)
                if uses_placeholders and tier.reach.is_automatic:
                    usual = self.demand.shapes.get(tier, shape)
                    shape = usual if tier.rank < APART else np.maximum(usual, shape)
                    self._add_placeholders(
                        layout,
                        need,
                        need.nothing(),
                        self._choices(layout, tier, shape),
                        grows=True,
                        first_new=first_new if tier in seen else 0,
                    )
                    seen.add(tier)
                else:
                    self._add_nodes(layout, need, layout.room(need, first_new), is_ordered=True)
            if (first_new, bulk) == (len(layout.like), layout.bulk):
                return tried
            if uses_placeholders:
                self._fill_gaps(layout)
                self._settle(layout)
        return self._try(layout, orders)

    def _stranded(self, tried: Tried) -> Demand:
        """The missing pods that a new node would take."""
        found = []
        for domain, missing in tried.missing.items():
            for each in (each for each in missing if len(each.offers)):
                pod, node = self.pod_ids[each.uid], self._site.samples[each.offers[0]]
                if tier := self.sorter.tier(pod, node, is_apart=each.refusal.reason != ROOM):
                    found.append(Displaced(domain, pod, tier))
        return Demand(self._site, self.sorter, found)

    def _try(self, layout: Layout, orders: int, pardons: int = 0) -> Tried:
        """With no `orders`, the controllers just take turns."""
        gc.collect()  # each earlier trial's model has cycles, and commands turn the collector off
        site, present = self._site, layout.is_present
        names = [node.name for node in site.nodes]
        names += [f"added/{node}" for node in np.flatnonzero(layout.is_added).tolist()]
        added = [
            site.offer_at[layout.like[node]].node(names[node])
            for node in np.flatnonzero(layout.is_added & present).tolist()
        ]
        gone = [names[node] for node in np.flatnonzero(site.is_real & ~present[: len(site.nodes)])]
        landed = [(each, names[node]) for each, nodes in layout.landed.items() for node in nodes]
        database = without_reserve(site.database, site.scope.label, gone)
        trial = Trial(database, site.scope, site.offers, added, landed)
        late = list(self._late_comers(trial, orders)) or [set()]
        missing, is_lucky = {}, not orders
        for index, domain in enumerate(site.domains):
            if domain in trial.domains:
                outcomes = (trial.missing(domain, last) for last in late)
                worst = sorted(outcomes, key=_lacking_nodes, reverse=True)
                missing[index] = worst[pardons]
                is_lucky |= _lacking_nodes(worst[0]) > _lacking_nodes(worst[pardons])
        return Tried(layout, trial, missing, is_lucky)

    def _late_comers(self, trial: Trial, orders: int) -> Iterator[set[Hashable]]:
        """For each order, the equivalence classes that arrive last: those of the higher ranks,
        none, or those of a quarter of the workloads."""
        cluster, ids = trial.cluster, {uid: pod for pod, uid in enumerate(trial.uids)}
        classes = {}
        for each in self.demand.pods:
            pod = ids[self._site.trial.uids[each.pod]]
            classes[cluster.equivalence_class(cluster.pods.replacement(pod))] = pod, each.tier.rank
        for rank in (TIED, None, MEDIUM, LARGE)[:orders]:
            yield {alike for alike, (_, own) in classes.items() if rank and own >= rank}
        for order in range(4, orders):
            names = {a: cluster.pods.identity(pod).workload for a, (pod, _) in classes.items()}
            yield {
                a
                for a, name in names.items()
                if sha256(f"{name} {order}".encode()).digest()[0] < 64
            }
