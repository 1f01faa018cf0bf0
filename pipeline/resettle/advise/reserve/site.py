"""The nodes that a reserve can use, as arrays: today's, and a sample of each kind on offer."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np

from resettle.advise.reserve.offers import Offer, read_offers
from resettle.advise.reserve.placeholder import (
    HIGHEST,
    HOLDS_LABEL,
    LOWEST_PRIORITY,
    NAMESPACE,
    Holds,
    Placeholder,
    Placement,
    class_name,
)
from resettle.advise.reserve.trial import Scope, Trial
from resettle.model.arrays import Floats, Ints, Mask
from resettle.model.constraints import HOSTNAME
from resettle.snapshot import rows
from resettle.sql.database import Database

_NODES = """
    SELECT
        node_name AS name, labels[?] AS value, coalesce(pool, '') AS pool, hourly, zone,
        if(cardinality(capacity) > 0, capacity, allocatable) AS capacity,
        [t FOR t IN taints IF t.effect <> 'PreferNoSchedule' AND NOT is_passing(t.key)] AS taints
    FROM node_prices JOIN node_zones USING (node_name) JOIN nodes ON name = node_name
    ORDER BY node_name
"""
_EXISTING = f"""
    WITH own AS (
        SELECT namespace, workload, list(pod_id ORDER BY pod_id) AS pods FROM pod_facts
        WHERE namespace = '{NAMESPACE}' AND NOT is_finished GROUP BY ALL
    )
    SELECT
        name, replicas, namespaces, priority_class_name, requests, coalesce(pods, []) AS pods,
        struct_pack(node_selector, required_node_affinity, tolerations) AS placement,
        (
            SELECT any_value(template_labels['{HOLDS_LABEL}']) FROM owners
            WHERE kind = 'Deployment' AND namespace = '{NAMESPACE}' AND name = reserve.name
        ) AS holds
    FROM reserve_deployments AS reserve
    JOIN pod_specs ON spec_id = template_spec_id
    LEFT JOIN own USING (namespace, workload)
    WHERE label = ? AND namespace = '{NAMESPACE}' ORDER BY name
"""
_GIB_PER_CPU = 8  # about what clouds charge alike


class Node(NamedTuple):
    name: str
    value: str | None  # of the reserve's label
    pool: str
    hourly: float | None
    zone: str | None
    capacity: rows.Resources
    taints: list[dict[str, str]]


class Group(NamedTuple):
    name: str
    title: str
    autoscaler: str | None
    nodes: int
    min_nodes: int
    limits: rows.Resources
    used: rows.Resources


class Existing(NamedTuple):
    """A Deployment of the reserve that the cluster has."""

    placeholder: Placeholder
    replicas: int
    namespaces: list[str] | None
    homes: list[int]  # the node of each of its pods that runs


class Site:
    def __init__(self, database: Database, scope: Scope) -> None:
        self.database, self.scope = database, scope
        self.offers = read_offers(database, scope.label)
        samples = [offer.node(f"sample/{index}") for index, offer in enumerate(self.offers)]
        self.trial = trial = Trial(database, scope, self.offers, samples)
        self.cluster = cluster = trial.cluster
        self.resources = cluster.specs.resources
        self.nodes = trial.database.rows(Node, _NODES, scope.label)
        self.samples = np.array([cluster.nodes.ids[each.name] for each in samples], np.int64)
        self.offer_at: dict[int, Offer] = dict(zip(self.samples.tolist(), self.offers, strict=True))
        self.is_sample: Mask = cluster.nodes.mask(self.samples)
        self.is_real: Mask = ~self.is_sample & ~trial.is_probe
        self.is_open: Mask = cluster.nodes.is_ready & ~cluster.nodes.is_unschedulable
        self.is_open &= ~trial.is_probe

        growing = database.rows(Group, "FROM group_facts WHERE NOT is_fixed ORDER BY name")
        self.groups = {group.name: group for group in growing}
        members = database.mapping("SELECT node_name, node_group FROM group_nodes")
        members |= {self.nodes[at].name: offer.node_group for at, offer in self.offer_at.items()}
        self.group_of = [self.groups.get(members.get(node.name, "")) for node in self.nodes]
        self.is_grouped: Mask = np.array([group is not None for group in self.group_of])

        # A placeholder is pinned only where it is known which domain a new node will be in.
        labelled = {g.name for g, n in zip(self.group_of, self.nodes, strict=True) if g and n.value}
        self.is_pinned = scope.label != HOSTNAME and not any(
            offer.node_group in labelled and scope.label not in offer.labels
            for offer in self.offers
        )
        self.pins = np.array(
            [node.value if self.is_pinned else None for node in self.nodes], object
        )
        can_fail = self.is_real | (self.is_sample & self.is_pinned)
        self.domains: list[str] = []
        self.domain_of: Ints = np.full(cluster.nodes.count, -1)  # the last: one that never fails
        for domain, names in trial.domains.items():
            if (own := cluster.nodes.named(names) & can_fail).any():
                self.domain_of[own] = len(self.domains)
                self.domains.append(domain)

        self.existing = self._read_existing()
        self.whole: Ints = cluster.ledger.allocatable[: len(self.resources)].T
        self.is_priced = all(
            self.nodes[at].hourly is not None for at in np.flatnonzero(self.is_open)
        )
        self.cost: Floats = np.array([self._cost(node) for node in self.nodes])
        self.is_spare = self._spare()
        # What other placeholders hold, of those that every autoscaler heeds, is room too.
        pods = cluster.pods
        lends = (
            pods.is_placeholder & ~self.is_own & (pods.priority[: pods.count] >= LOWEST_PRIORITY)
        )
        self.lent: Ints = (self.room(lends) - self.room(lends & False)) * self.is_open[:, None]
        self.unit = cache(self._unit)

    def amounts(self, requests: rows.Resources) -> Ints:
        return np.array([(requests | {"pods": 1}).get(name, 0) for name in self.resources])

    def requests(self, amounts: Ints) -> rows.Resources:
        named = zip(self.resources, amounts.tolist(), strict=True)
        return {name: amount for name, amount in sorted(named) if amount and name != "pods"}

    def room(self, but_for: Mask) -> Ints:
        """A line for each node: what it would have free without these pods."""
        ledger = self.cluster.ledger
        leaving = np.flatnonzero(but_for & self.cluster.pods.holds_room)
        room: Ints = np.maximum(ledger.free + ledger.held_by(leaving), 0)
        return room[: len(self.resources)].T

    def offered(self, nodes: Mask) -> Mask:
        """The samples among them. A person need not add nodes where a group would."""
        samples = nodes & self.is_sample
        return samples & self.is_grouped if (samples & self.is_grouped).any() else samples

    def examples(self, nodes: Mask) -> Mask:
        """Those of them that are on offer, or all if none is."""
        return offered if (offered := self.offered(nodes)).any() else nodes

    def usual_room(self, nodes: Mask) -> Ints:
        """That of a new node of one of their larger sizes: a quarter of their cpu is on nodes that
        are no smaller. The reserve's own nodes do not count, or it would alter its own shapes."""
        return self.unit(nodes.tobytes())

    def share(self, nodes: Mask, amounts: Ints) -> float:
        """Of their usual room, in the resource of which that is most."""
        return float((amounts / np.maximum(self.usual_room(nodes), 1)).max())

    def _unit(self, packed: bytes) -> Ints:
        nodes = np.frombuffer(packed, np.bool_)
        cpus = np.sort(self.whole[nodes & self.is_real & ~self.is_spare, 0])
        usual = cpus[cpus.cumsum().searchsorted(cpus.sum() * 3 / 4)] if len(cpus) else 0
        rooms = self.whole[self.examples(nodes)]
        room: Ints = rooms[np.abs(rooms[:, 0] - usual).argmin()]
        return room

    def _cost(self, node: Node) -> float:
        """Its price, or its size unless every node has a price."""
        if self.is_priced:
            return node.hourly or 0
        gibibytes = node.capacity.get("memory", 0) / 2**30
        return node.capacity.get("cpu", 0) / 1000 + gibibytes / _GIB_PER_CPU

    def _spare(self) -> Mask:
        """The nodes that their autoscaler would remove, but for this reserve's placeholders."""
        pods, is_spare = self.cluster.pods, ~self.cluster.nodes.all
        is_used = self.cluster.nodes.mask(pods.node[pods.is_live & ~pods.is_daemon & ~self.is_own])
        going = Counter[str]()
        for node in np.flatnonzero(self.is_real & ~is_used).tolist():
            if (group := self.group_of[node]) and group.nodes - going[group.name] > group.min_nodes:
                going[group.name] += 1
                is_spare[node] = True
        return is_spare

    def _read_existing(self) -> list[Existing]:
        pods, found = self.cluster.pods, []
        self.is_own: Mask = np.zeros(pods.count, np.bool_)
        ranks = {class_name(rank): rank for rank in range(HIGHEST + 1)}
        listed = self.trial.database.sql(_EXISTING, [self.scope.label]).fetchall()
        for name, replicas, namespaces, priority_class, requests, own, placement, holds in listed:
            self.is_own[own] = True
            suits = self.trial.scheduler.filters.suitable(own[0]) if own else ~self.is_open
            placeholder = Placeholder(
                name,
                ranks.get(priority_class, 0),
                requests,
                msgspec.convert(placement, Placement),
                next((each for each in Holds if each == holds), None),
                self.amounts(requests),
                suits & self.is_open,
            )
            homes = [pods.node.item(pod) for pod in own if pods.is_live[pod]]
            found.append(Existing(placeholder, replicas, namespaces, homes[:replicas]))
        return found
