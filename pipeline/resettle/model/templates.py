"""The node groups, and the kinds of node that they can add, as arrays indexed by `template_id`."""

from collections.abc import Iterable
from functools import cache, cached_property, reduce
from typing import NamedTuple

import msgspec
import numpy as np

from resettle.model.arrays import Ints, Mask, column
from resettle.selectors import Selector
from resettle.sql.database import Database

KARPENTER, CLUSTER_AUTOSCALER = "karpenter", "cluster-autoscaler"
UNBOUNDED = 2**50
_USUAL_PODS = 110

# In the order in which Karpenter tries its pools.
_GROUPS = "FROM group_facts ORDER BY weight DESC, name DESC"
_MEMBERS = "SELECT node_id, node_group FROM group_nodes JOIN node_facts USING (node_name)"
_TEMPLATES = """
    SELECT node_group, is_sized, dense_rank() OVER (
        ORDER BY node_group, is_sized, [e FOR e IN map_entries(labels) IF NOT is_size_label(e.key)]
    ) AS place
    FROM node_templates ORDER BY template_id
"""
_SELECTED = """
    SELECT template_id FROM node_templates, node_selections
    WHERE selection_id = ? AND template_matches(terms, labels, requirements, is_sized)
"""
_SELECTED_ON = """
    SELECT template_id FROM node_templates, node_selections
    WHERE selection_id = $1
        AND selector_matches([r FOR r IN terms[1].expressions IF r.key = $2], labels)
"""
_MATCHING = """
    SELECT template_id FROM node_templates
    WHERE selector_matches($1::STRUCT(key VARCHAR, operator VARCHAR, "values" VARCHAR[])[], labels)
"""
SPOT = """
    SELECT template_id FROM node_templates
    WHERE list_bool_or([marks_spot(e.key, e.value) FOR e IN map_entries(labels)])
"""
_UNTOLERATED = """
    WITH example AS (
        SELECT tolerations FROM pod_specs JOIN spec_facts USING (spec_id)
        WHERE tolerations_id = ? LIMIT 1
    )
    SELECT template_id, min(taint_text(taint))
    FROM (SELECT template_id, unnest(taints) AS taint FROM node_templates), example
    WHERE taint.effect <> 'PreferNoSchedule' AND NOT tolerates(tolerations, taint)
    GROUP BY template_id
"""
_PORT_TAKEN = """
    SELECT template_id FROM node_templates WHERE list_bool_or([
        p.port = $1 AND p.protocol = $2 AND (p.ip = $3 OR '0.0.0.0' IN (p.ip, $3))
        FOR p IN host_ports
    ])
"""
# The requirements that no template meets, or else all of them, of the first term.
_UNMET = """
    SELECT selector_text(coalesce(list(asked) FILTER (NOT is_met), list(asked)))
    FROM (
        SELECT asked,
            bool_or(template_matches([node_term([asked])], labels, requirements, is_sized))
            AS is_met
        FROM (SELECT unnest(terms[1].expressions) AS asked FROM node_selections
            WHERE selection_id = ?), node_templates
        GROUP BY asked ORDER BY asked
    )
"""
_LIMIT = "SELECT limit_text($1::VARCHAR, $2::BIGINT)"


class Group(NamedTuple):
    name: str
    title: str
    autoscaler: str | None
    weight: int
    limits: dict[str, int]
    used: dict[str, int]
    why_closed: str | None

    @property
    def is_capped(self) -> bool:
        """Someone has closed it for good, by a limit of zero."""
        return any(self.limits.get(each) == 0 for each in ("cpu", "memory", "nodes"))


class Templates:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.groups = database.rows(Group, _GROUPS)
        ids = {group.name: index for index, group in enumerate(self.groups)}
        self.group_of_node = {node: ids[name] for node, name in database.mapping(_MEMBERS).items()}
        table = database.table(_TEMPLATES)
        self.count: int = table.num_rows
        self.group: Ints = np.array([ids[name] for name in table["node_group"].to_pylist()], int)
        self.is_sized: Mask = column(table, "is_sized", np.bool_)
        self.place: Ints = column(table, "place")  # equal for those that differ only in size
        # Group by group, and in each the largest first.
        self._order: Ints = np.lexsort((-np.arange(self.count), self.group))
        self._largest: dict[bytes, list[int]] = {}
        self.selected = cache(lambda selection_id: self._mask(_SELECTED, selection_id))
        self.selected_on = cache(lambda *given: self._mask(_SELECTED_ON, *given))  # one key alone
        self._matching = cache(
            lambda given: self._mask(_MATCHING, list(msgspec.to_builtins(given)))
        )
        self.port_taken = cache(lambda *port: self._mask(_PORT_TAKEN, *port))
        self.untolerated = cache(self._untolerated)
        self.tainted = cache(lambda given: self.mask(list(self.untolerated(given))))
        self.values = cache(self._values)
        self.unmet = cache(lambda selection_id: str(database.values(_UNMET, selection_id)[0]))
        self.limit_text = cache(lambda *limit: str(database.values(_LIMIT, *limit)[0]))

    def run_by(self, autoscaler: str) -> Mask:
        return np.array([self.groups[each].autoscaler == autoscaler for each in self.group], bool)

    def largest(self, among: Mask) -> list[int]:
        """Of each place."""
        if (key := among.tobytes()) not in self._largest:
            ordered = self._order[among[self._order]]
            firsts = np.unique(self.place[ordered], return_index=True)[1]
            self._largest[key] = ordered[np.sort(firsts)].tolist()
        return self._largest[key]

    def matching_any(self, selectors: Iterable[Selector]) -> Mask:
        return reduce(np.logical_or, map(self._matching, selectors), self.mask([]))

    @cached_property
    def is_spot(self) -> Mask:
        return self._mask(SPOT)

    def room(self, resource: str) -> Ints:
        """What each has for pods other than daemons. For an unknown size, the most it may have."""
        asked = "SELECT coalesce(room[$1], if(is_sized, 0, $2)) FROM node_templates"
        unknown = _USUAL_PODS if resource == "pods" else UNBOUNDED
        return np.array(self._database.values(f"{asked} ORDER BY template_id", resource, unknown))

    def capacity(self, resource: str) -> Ints:
        """What each counts against a limit. For an unknown size, the least it may."""
        least = "($1 IN ('nodes', 'cpu', 'memory'))::INTEGER"
        asked = f"SELECT coalesce(capacity[$1], {least}) FROM node_templates"
        return np.array(self._database.values(f"{asked} ORDER BY template_id", resource))

    def mask(self, ids: list[int]) -> Mask:
        mask = np.zeros(self.count, np.bool_)
        mask[ids] = True
        return mask

    def _mask(self, query: str, *parameters: object) -> Mask:
        return self.mask(self._database.values(query, *parameters))

    def _untolerated(self, tolerations_id: int) -> dict[int, str]:
        """A taint of each template that has one which these tolerations do not match."""
        return self._database.mapping(_UNTOLERATED, tolerations_id)

    def _values(self, key: str) -> list[str | None]:
        asked = "SELECT labels[?] FROM node_templates ORDER BY template_id"
        return self._database.values(asked, key)
