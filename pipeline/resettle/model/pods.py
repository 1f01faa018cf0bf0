"""What is fixed about the pods, as arrays indexed by row.

Row `pod_id` is a pod, and row `pod_id + count` is the replacement that it would get.
"""

from collections import defaultdict
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import NOWHERE, Groups, Ints, Mask, column, without
from resettle.model.memo import memo
from resettle.sql.database import Database

_PODS = """
    SELECT
        pod_facts.namespace, pod_facts.name, uid, workload, pod_facts.owner_uid,
        coalesce(pod_facts.node_id, -1) AS node_id,
        holds_room, is_live, is_waiting, is_daemon, is_placeholder,
        effective_priority, pod_facts.priority,
        is_own, pod_facts.spec_id, pod_facts.replacement_spec_id, pod_shapes.* EXCLUDE (pod_id),
        min(pod_id) OVER (PARTITION BY coalesce(pod_facts.owner_uid, uid)) AS owner,
        coalesce(owner_kind IN ('ReplicaSet', 'StatefulSet', 'ReplicationController'), false)
            AS is_replicated,
        waits_for_old, replacements.priority AS replacement_priority, loss_rank
    FROM pod_facts
    JOIN pod_shapes USING (pod_id)
    JOIN replacements USING (pod_id)
    JOIN pod_costs USING (pod_id)
    ORDER BY pod_id
"""
_PINS = """
    SELECT unnest([pod_id, pod_id + ?]), unnest([pinned_node, replacement_pinned_node])
    FROM pods JOIN pod_facts USING (uid)
    WHERE coalesce(pinned_node, replacement_pinned_node) IS NOT NULL
"""
_DIFFERENCES = """
    SELECT selector_id, (whole_id, excepted_id) FROM selector_parts WHERE excepted_id IS NOT NULL
"""


class Identity(NamedTuple):
    namespace: str
    name: str
    uid: str
    workload: str
    owner_uid: str | None


class Pods:
    def __init__(self, database: Database) -> None:
        table = database.table(_PODS)
        self.count: int = table.num_rows
        self._identities = [table[name].combine_chunks() for name in Identity._fields]
        self.identity = cache(self._identity)

        def both(name: str, other: str | None = None) -> Ints:
            return np.concatenate(
                [column(table, name), column(table, other or f"replacement_{name}")]
            )

        # Per row:
        self.spec_id = both("spec_id")
        self.shape_id = both("shape_id")
        self.label_set_id = both("label_set_id")
        self.priority = both("priority")
        self.owner = both("owner", "owner")  # the first pod of the same owner
        # Per pod:
        self.node: Ints = column(table, "node_id")
        self.effective_priority: Ints = column(table, "effective_priority")
        self.loss_rank: Ints = column(table, "loss_rank")
        self.holds_room: Mask = column(table, "holds_room", np.bool_)
        self.is_live: Mask = column(table, "is_live", np.bool_)
        self.is_waiting: Mask = column(table, "is_waiting", np.bool_)
        self.is_daemon: Mask = column(table, "is_daemon", np.bool_)
        self.is_placeholder: Mask = column(table, "is_placeholder", np.bool_)
        self.is_own: Mask = column(table, "is_own", np.bool_)
        self.is_replicated: Mask = column(table, "is_replicated", np.bool_)
        self.waits_for_old: Mask = column(table, "waits_for_old", np.bool_)

        self.pins: dict[int, str | None] = database.mapping(_PINS, self.count)

        rows = np.arange(2 * self.count)
        self.of_shape = Groups(self.shape_id, rows)
        self.of_owner = Groups(self.owner, rows)
        self._of_label_set = Groups(self.label_set_id, rows)
        matches = database.table("SELECT part_id, label_set_id FROM part_label_sets")
        self._label_sets, self._parts = Groups.of(matches), Groups.of(matches.select([1, 0]))
        # A selector with NotIn may match nearly every pod, so it is kept as one part less another.
        self.differences: dict[int, tuple[int, int]] = database.mapping(_DIFFERENCES)
        self._with_part: tuple[dict[int, list[int]], ...] = defaultdict(list), defaultdict(list)
        for selector, parts in self.differences.items():
            for part, selectors in zip(parts, self._with_part, strict=True):
                selectors[part].append(selector)
        self._matching_part = cache(self._find_matching_part)
        self._parts_of = cache(lambda label_set_id: frozenset(self._parts[label_set_id].tolist()))
        self._differences_of = memo(self._find_differences, len)
        self._selectors_of = memo(self._find_selectors, len)

    @cached_property
    def on_node(self) -> Groups:
        """The pods of each node, as the snapshot has them."""
        return Groups(self.node, np.arange(self.count))

    @cached_property
    def live_nodes(self) -> Ints:
        """Per row, where it is live in the snapshot."""
        return self.placed(self.is_live)

    def examples(self, among: Mask) -> list[int]:
        """One of these pods for each shape that their replacements have."""
        pods = np.flatnonzero(among)
        first: list[int] = pods[
            np.unique(self.shape_id[pods + self.count], return_index=True)[1]
        ].tolist()
        return sorted(first)

    def replacement(self, pod: int) -> int:
        return pod + self.count

    def pod_of(self, row: int) -> int:
        return row % self.count

    def selectors(self, row: int) -> frozenset[int]:
        """The selectors, and the parts of selectors, that match this row."""
        return self._selectors_of(self.label_set_id.item(row))

    def parts(self, row: int) -> frozenset[int]:
        """As `selectors`, but for those that are one part less another."""
        return self._parts_of(self.label_set_id.item(row))

    def wide(self, row: int) -> frozenset[int]:
        """Those of `selectors` that are no `parts`. Many rows share one such set."""
        return self._wide(self.parts(row))

    def placed(self, among: Mask) -> Ints:
        """Per row, the node of these pods, and NOWHERE for the rest."""
        return np.concatenate([np.where(among, self.node, NOWHERE), np.full(self.count, NOWHERE)])

    def key(self, pod: int) -> str:
        identity = self.identity(pod)
        return f"{identity.namespace}/{identity.name}"

    def matching(self, selector_id: int) -> Ints:
        """The rows that a selector, or a part of one, matches, in ascending order."""
        if selector_id not in self.differences:
            return self._matching_part(selector_id)
        return without(*map(self._matching_part, self.differences[selector_id]))

    def _find_matching_part(self, part_id: int) -> Ints:
        return np.sort(self._of_label_set.of_all(self._label_sets[part_id]), kind="stable")

    def _find_selectors(self, label_set_id: int) -> frozenset[int]:
        parts = self._parts_of(label_set_id)
        return parts | wide if (wide := self._wide(parts)) else parts

    def _wide(self, parts: frozenset[int]) -> frozenset[int]:
        wholes, less = (frozenset(each.keys() & parts) for each in self._with_part)
        return self._differences_of((wholes, less))

    def _find_differences(self, parts: tuple[frozenset[int], frozenset[int]]) -> frozenset[int]:
        """The selectors that have one of the first parts as their whole, and except none of the
        second."""
        (wholes, less), (having, excepting) = parts, self._with_part
        found = frozenset[int]().union(*map(having.__getitem__, wholes))
        return found.difference(*map(excepting.__getitem__, less))

    def _identity(self, pod: int) -> Identity:
        return Identity(*[values[pod].as_py() for values in self._identities])
