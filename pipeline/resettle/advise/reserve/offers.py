"""The kinds of node that could be added, by an autoscaler or by a person."""

from itertools import product
from typing import NamedTuple

import msgspec

from resettle.model.constraints import HOSTNAME
from resettle.snapshot import rows
from resettle.sql.database import Database

# Where no group adds nodes, a person may copy one. A pool in one zone may be copied to the others.
_OFFERS = """
    WITH selected AS (
        SELECT coalesce(list(DISTINCT key), []) AS keys
        FROM (
            SELECT unnest(flatten([[r.key FOR r IN t.expressions] FOR t IN terms]) || [$1]) AS key
            FROM node_selections
        )
        WHERE key <> 'kubernetes.io/hostname'
    ),
    fixed AS (
        SELECT nodes.*, pool, zone
        FROM nodes
        JOIN node_prices ON node_name = name
        JOIN node_zones USING (node_name)
        LEFT JOIN group_nodes USING (node_name)
        ANTI JOIN (SELECT name AS node_group FROM group_facts WHERE NOT is_fixed) AS growing
            USING (node_group)
        WHERE is_ready AND NOT is_unschedulable
            AND NOT is_control_plane(labels, [t.key FOR t IN taints])
    ),
    kinds AS (
        SELECT *, count(DISTINCT zone) OVER (PARTITION BY pool, taints) AS zones
        FROM fixed, selected
        QUALIFY row_number() OVER (
            PARTITION BY pool, zone, taints, allocatable['cpu'], allocatable['memory'] >> 30,
                [e FOR e IN map_entries(labels) IF e.key IN keys AND e.value <> name]
            ORDER BY name
        ) = 1
    ),
    targets AS (
        SELECT zone AS target FROM node_zones
        UNION
        SELECT 'another' FROM node_zones HAVING count(DISTINCT zone) = 1 AND ends_with($1, '/zone')
    ),
    taken AS (
        SELECT node_name AS name, list(requests) AS asked
        FROM pod_facts JOIN pod_specs USING (spec_id)
        WHERE holds_room AND (is_daemon OR is_static) GROUP BY ALL
    )
    SELECT node_group, NULL AS model, weight, labels, taints, capacity, room, is_sized, zone,
        NULL AS twin
    FROM node_templates JOIN group_facts ON name = node_group
    WHERE NOT is_fixed
    UNION ALL
    SELECT
        NULL,
        name,
        0,
        map_from_entries([
            (e.key, if(e.value = zone, target, e.value)) FOR e IN map_entries(labels)
            IF e.value <> name
        ]),
        [t FOR t IN taints IF NOT is_passing(t.key)],
        if(cardinality(capacity) > 0, capacity, allocatable),
        map_from_entries([
            (e.key, greatest(e.value - coalesce(
                if(e.key = 'pods', len(asked), list_sum([r[e.key] FOR r IN asked])), 0
            ), 0)::BIGINT)
            FOR e IN map_entries(allocatable)
        ]),
        true,
        target,
        NULL
    FROM kinds
    LEFT JOIN taken USING (name)
    JOIN targets ON target IS NOT DISTINCT FROM zone OR (zones = 1 AND target IS NOT NULL)
    ORDER BY ALL
"""


class Offer(NamedTuple):
    node_group: str | None  # that adds it
    model: str | None  # else the node that a person would copy
    weight: int
    labels: rows.Labels
    taints: list[dict[str, str]]
    capacity: rows.Resources
    room: rows.Resources  # what its daemon pods leave
    is_sized: bool
    zone: str | None
    twin: str | None  # the group whose nodes this one's are only taken to be like

    def node(self, name: str) -> rows.Node:
        """It has no daemon pods, and as much less allocatable."""
        return rows.Node(
            name,
            name,
            self.labels | {HOSTNAME: name},
            taints=msgspec.convert(self.taints, tuple[rows.Taint, ...]),
            allocatable=self.room,
            capacity=self.capacity,
        )


def read_offers(database: Database, label: str) -> list[Offer]:
    offers = database.rows(Offer, _OFFERS, label)
    sized = [offer for offer in offers if offer.is_sized]
    twins = (_as_twin(offer, sized) for offer in offers if not offer.is_sized and not offer.zone)
    return [*sized, *filter(None, twins)]


def _as_twin(empty: Offer, sized: list[Offer]) -> Offer | None:
    """Cluster Autoscaler shows only the name of a group with no node. Where web-1a is in the zone
    eu-west-1a, web-1b is taken to be its like in eu-west-1b."""
    for (key, name), other in product(empty.labels.items(), sized):
        known, zone = other.labels.get(key, ""), other.zone or ""
        if other.node_group and known != name and known == name[:-1] + zone[-1:]:
            moved = zone[:-1] + name[-1]
            labels = {k: moved if value == zone else value for k, value in other.labels.items()}
            return other._replace(
                node_group=empty.node_group,
                labels=labels | empty.labels,
                zone=moved,
                twin=other.node_group,
            )
    return None
