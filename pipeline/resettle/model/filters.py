"""The scheduler's default filters. Each yields its plugin's name and the nodes that pass."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import NOWHERE, Ints, Mask, has_any
from resettle.model.cluster import ClusterModel
from resettle.model.constraints import Spread
from resettle.model.specs import PODS
from resettle.policy.scheduler.model import SchedulerProfile

FilterResults = Iterator[tuple[str, Mask]]
_Stage = Callable[[int], Iterable[tuple[str, Mask]]]


class _Room(NamedTuple):
    """What decides the `roomy` nodes of a row. Rows that have the same share one."""

    key: int
    example: int  # the first row that the same nodes were found to suit
    requests: tuple[tuple[int, int, str], ...]  # resource, amount and filter, if it is checked


class _Demands(NamedTuple):
    """What the filters read of the rows of one equivalence class."""

    room: _Room
    rest: list[_Stage]  # the other filters that could reject a node


class Filters:
    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster = cluster
        self.lowest_priority = int(cluster.pods.priority.min(initial=2**31))
        self._examples: dict[Hashable, int] = {}
        self._rooms: dict[Hashable, _Room] = {}
        self._demands: dict[Hashable, _Demands] = {}
        self._roomy: dict[Hashable, Mask] = {}
        self._roomy_version: Hashable = None
        self._last_spread: tuple[Hashable, list[tuple[str, Mask]]] = None, []

    def feasible(self, row: int) -> Mask:
        """The nodes on which a row that is not placed could be placed now."""
        nodes, rest = self.roomy(row), self._demands_of(row).rest
        return _all_of(self._rest(row), nodes) if rest and has_any(nodes) else nodes

    def but_for_room(self, row: int) -> Mask:
        """The nodes that pass every filter but that of resources."""
        return _all_of(self._rest(row), self.suitable(row))

    def minds_neighbours(self, row: int) -> bool:
        """Whether an empty node that suits the row, and has room, could still reject it."""
        cluster, constraints = self._cluster, self._cluster.constraints
        return bool(
            cluster.volumes.claims(row)
            or constraints.spreads(row, cluster.specs[row], cluster.profile(row), hard=True)
            or constraints.is_tied(row)
        )

    def zones_allowing(self, row: int) -> Mask:
        """The nodes in whose zone the row's hard spread and anti-affinity would allow a new one."""
        cluster, constraints = self._cluster, self._cluster.constraints
        spreads = constraints.spreads(row, cluster.specs[row], cluster.profile(row), hard=True)
        keys = [each.topology.key for each in spreads]
        keys += [each.topology.key for each in constraints.repelling(row)]
        results = zip(keys, (*self._spread(row), *self._anti_affinity(row)), strict=True)
        zonal = (result for key, result in results if key.endswith(("/zone", "/region")))
        return _all_of(zonal, cluster.nodes.all)

    def rejected(self, row: int) -> dict[str, Mask]:
        """Each filter that rejects some node, with the nodes that it rejects."""
        example = self._demands_of(row).room.example
        unsuited = self._cluster.nodes.changes.remember(self._unsuited, example)
        return unsuited | _rejected(chain(self._resources(row), self._rest(row)))

    def _unsuited(self, row: int) -> dict[str, Mask]:
        return _rejected(self._suitability(row))

    def rejections(self, row: int, among: Mask) -> dict[str, int]:
        """How many of these nodes each filter is the first to reject, as the scheduler reports."""
        counts: dict[str, int] = {}
        for stage in (self._suitability, self._resources, self._rest):
            for name, passing in stage(row) if has_any(among) else ():
                if count := int(np.count_nonzero(among & ~passing)):
                    counts[name] = counts.get(name, 0) + count
                    among = among & passing
        return counts

    def suitable(self, row: int) -> Mask:
        """The nodes that pass the filters that no eviction can change."""
        example = self._demands_of(row).room.example
        return self._cluster.nodes.changes.remember(self._suitable, example)

    def _suitable(self, row: int) -> Mask:
        return _all_of(self._suitability(row), self._cluster.nodes.all)

    def roomy(self, row: int) -> Mask:
        """The suitable nodes that have the resources."""
        known, room = self._known_room(), self._demands_of(row).room
        if (nodes := known.get(room.key)) is None:
            suitable = self._cluster.nodes.changes.remember(self._suitable, room.example)
            nodes = known[room.key] = _all_of(self._resources(row), suitable)
        return nodes

    def _known_room(self) -> dict[Hashable, Mask]:
        """Answers that hold while no room changes."""
        version = self._cluster.ledger.version, self._cluster.nodes.changes
        if self._roomy_version != version:
            self._roomy, self._roomy_version = {}, version
        return self._roomy

    def checked_resources(self, row: int) -> list[int]:
        return [resource for resource, _, _ in self._demands_of(row).room.requests]

    def room_key(self, row: int) -> Hashable:
        """Equal for rows that have the same `roomy` nodes."""
        return self._demands_of(row).room.key

    def after_preemption(self, row: int) -> Mask:
        """The nodes that hold pods of lower priority, and would pass once those were deleted."""
        cluster = self._cluster
        if (priority := cluster.pods.priority.item(row)) <= self.lowest_priority:
            return ~cluster.nodes.all
        if not (cluster.specs[row].preempts and cluster.profile(row).preempts):
            return ~cluster.nodes.all
        known = self._known_room()
        key = self.room_key(row), priority, cluster.ledger.live_version
        if (hosts := known.get(key)) is None:
            hosts = (cluster.ledger.held_below(priority)[PODS] > 0) & self.suitable(row)
            with cluster.ledger.preempted_by(priority):
                hosts = known[key] = _all_of(self._resources(row), hosts)
        if not has_any(hosts):
            return hosts
        hosts = _all_of(self._affinity(row), hosts)  # no victim's leaving brings a partner
        hosts = _all_of(self._spread_after_preemption(row), hosts)
        with cluster.ledger.preempted_by(priority):
            stages = (self._ports, cluster.volumes.filters, self._anti_affinity)
            return _all_of(chain(*(stage(row) for stage in stages)), hosts)

    def _spread_after_preemption(self, row: int) -> FilterResults:
        """Each node with its own victims gone. With all of them gone, the least count may fall."""
        cluster, priority = self._cluster, self._cluster.pods.priority
        spec, profile = cluster.specs[row], cluster.profile(row)
        for spread in cluster.constraints.spreads(row, spec, profile, hard=True):
            topology, placed = spread.topology, cluster.ledger.live[spread.counted]
            counts = spread.tally.counts()
            victims = cluster.nodes.each.count(placed[priority[spread.counted] < priority[row]])
            allowed = global_minimum(counts[:-1], spread.min_domains) + spread.max_skew
            within = topology.per_node(counts) - victims[:-1] + spread.counts_itself <= allowed
            yield "PodTopologySpread", topology.covered & within

    def _demands_of(self, row: int) -> _Demands:
        if (found := self._demands.get(alike := self._cluster.equivalence_class(row))) is None:
            found = self._demands[alike] = _Demands(self._room_of(row), self._stages(row))
        return found

    def _room_of(self, row: int) -> _Room:
        cluster, spec = self._cluster, self._cluster.specs[row]
        suits = spec.selection_id, spec.tolerations_id, spec.scheduler_name
        example = self._examples.setdefault((*suits, cluster.pods.pins.get(row)), row)
        if (key := (example, spec.requests)) not in self._rooms:
            names, profile = cluster.specs.resources, cluster.profile(row)
            requests = tuple(
                (resource, amount, f"NodeResourcesFit ({names[resource]})")
                for resource, amount in spec.requests
                if not _is_ignored(names[resource], profile)
            )
            self._rooms[key] = _Room(len(self._rooms), example, requests)
        return self._rooms[key]

    def _stages(self, row: int) -> list[_Stage]:
        cluster, spec = self._cluster, self._cluster.specs[row]
        constraints = cluster.constraints
        stages: dict[_Stage, object] = {
            self._ports: spec.ports,
            cluster.volumes.filters: cluster.volumes.claims(row),
            self._known_spread: constraints.spreads(row, spec, cluster.profile(row), hard=True),
            self._affinity: any(not each.is_anti for each in constraints.terms_of(row)),
            self._anti_affinity: constraints.is_tied(row),
            self._nominated: cluster.nominated,
        }
        return [stage for stage, cause in stages.items() if cause]

    def _suitability(self, row: int) -> FilterResults:
        cluster, nodes = self._cluster, self._cluster.nodes
        spec = cluster.specs[row]
        yield "NodeUnschedulable", ~nodes.closed(spec.tolerations_id)
        yield "TaintToleration", ~nodes.tainted(spec.tolerations_id)
        yield "NodeAffinity", nodes.selected(spec.selection_id)
        if spec.scheduler_name in cluster.added_affinity:
            yield "NodeAffinity", nodes.selected(cluster.added_affinity[spec.scheduler_name])
        if pin := cluster.pods.pins.get(row):
            yield "NodeName", nodes.mask(nodes.ids[pin]) if pin in nodes.ids else ~nodes.all

    def _resources(self, row: int) -> FilterResults:
        free = self._cluster.ledger.free
        for resource, amount, name in self._demands_of(row).room.requests:
            yield name, free[resource] >= amount

    def _rest(self, row: int) -> FilterResults:
        for stage in self._demands_of(row).rest:
            yield from stage(row)

    def _known_spread(self, row: int) -> list[tuple[str, Mask]]:
        """Both phases of a termination ask for the same spread."""
        state = row, self._cluster.ledger.live_version, self._cluster.nodes.changes
        if self._last_spread[0] != state:
            self._last_spread = state, self._spread(row)
        return self._last_spread[1]

    def _nominated(self, row: int) -> FilterResults:
        """A node must also pass with the pods of no lower priority that are nominated to it."""
        cluster, roomy = self._cluster, self.roomy(row)
        priority, bound_node = cluster.pods.priority, cluster.ledger.bound_node
        ahead: dict[int, list[int]] = {}
        for pod, node in cluster.nominated.items():
            is_waiting = pod != row and bound_node[pod] == NOWHERE
            if is_waiting and roomy[node] and priority[pod] >= priority[row]:
                ahead.setdefault(node, []).append(pod)
        if not ahead:
            return
        stages = [self._resources, self._ports, cluster.volumes.filters, self._affinity]
        # The scheduler skips anti-affinity unless it already matters without the nominated pods.
        has_terms = any(term.weight is None for term in cluster.constraints.terms_of(row))
        if has_terms or not _all_of(self._anti_affinity(row), cluster.nodes.all).all():
            stages.append(self._anti_affinity)
        passing = cluster.nodes.all.copy()
        for node, pods in ahead.items():
            with cluster.ledger.what_if():
                for pod in pods:
                    cluster.ledger.place(pod, node)
                results = chain(self._spread(row, pods), *(stage(row) for stage in stages))
                passing[node] = all(nodes[node] for _, nodes in results)
        yield "NominatedPods", passing

    def _ports(self, row: int) -> FilterResults:
        cluster = self._cluster
        for port in cluster.specs[row].ports:
            users = cluster.ledger.held_on(cluster.specs.clashing(port))
            yield "NodePorts", ~cluster.nodes.mask(users[users >= 0])

    def _spread(self, row: int, nominees: Sequence[int] = ()) -> list[tuple[str, Mask]]:
        """count(domain) + itself - least <= maxSkew, and the node has the key."""
        cluster, results = self._cluster, []
        spec, profile = cluster.specs[row], cluster.profile(row)
        for spread in cluster.constraints.spreads(row, spec, profile, hard=True):
            topology, counts, itself = spread.topology, spread.tally.counts(), spread.counts_itself
            if nominees and spread.has_empty_selector:
                counted, itself = self._in_namespace_of(row, nominees), True
                counts = topology.count(cluster.ledger.live[counted])
            passing = topology.per_node(within_skew(spread, counts, itself))
            keyed = cluster.nodes.topology(topology.key)
            results.append(
                ("PodTopologySpread", passing if keyed.covers_all else passing & keyed.covered)
            )
        return results

    def _in_namespace_of(self, row: int, among: Sequence[int]) -> Ints:
        pods = self._cluster.pods
        own = pods.identity(pods.pod_of(row)).namespace
        return np.array([pod for pod in among if pods.identity(pod).namespace == own], np.int64)

    def _affinity(self, row: int) -> FilterResults:
        """Only pods that match all the terms count. The first such pod may start anywhere."""
        cluster = self._cluster
        terms = [t for t in cluster.constraints.terms_of(row) if not t.is_anti and t.weight is None]
        if not terms:
            return
        selectors = {term.incoming_selector_id for term in terms}
        partners = reduce(np.intersect1d, map(cluster.pods.matching, selectors))
        topologies = [cluster.nodes.topology(term.topology_key) for term in terms]
        counts = [topology.count(cluster.ledger.bound_node[partners]) for topology in topologies]
        is_first = not any(map(np.any, counts)) and selectors <= cluster.pods.selectors(row)
        for topology, count in zip(topologies, counts, strict=True):
            yield "InterPodAffinity", topology.covered if is_first else topology.per_node(count) > 0

    def _anti_affinity(self, row: int) -> FilterResults:
        for tally in self._cluster.constraints.repelling(row):
            yield "InterPodAntiAffinity", tally.topology.per_node(tally.holding() == 0)


def within_skew(spread: Spread, counts: Ints, itself: bool) -> Mask:
    """Per domain, whether a row may land there. With `itself`, the row adds to the count."""
    return counts <= global_minimum(counts[:-1], spread.min_domains) + spread.max_skew - itself


def global_minimum(counts: Ints, min_domains: int) -> int:
    """The count that skew is measured from."""
    # On a few domains, argmin takes a tenth of the time of min.
    return counts.item(counts.argmin()) if len(counts) >= max(min_domains, 1) else 0


def _all_of(results: Iterable[tuple[str, Mask]], nodes: Mask) -> Mask:
    for _, passing in results:
        nodes = nodes & passing
    return nodes


def _rejected(results: Iterable[tuple[str, Mask]]) -> dict[str, Mask]:
    rejected: dict[str, Mask] = {}
    for name, passing in results:
        if np.count_nonzero(passing) < len(passing):
            rejected[name] = ~passing | rejected[name] if name in rejected else ~passing
    return rejected


def _is_ignored(resource: str, profile: SchedulerProfile) -> bool:
    return "/" in resource and (
        resource in profile.ignored_resources
        or resource.partition("/")[0] in profile.ignored_resource_groups
    )
