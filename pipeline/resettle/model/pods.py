"""What is fixed about the pods, as arrays indexed by row.

Row `pod_id` is a pod, and row `pod_id + count` is the replacement that it would get.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import NOWHERE, Groups, Ints, Mask, column
from resettle.sql.database import Database

_PODS = """
    SELECT
        pod_facts.namespace, pod_facts.name, uid, workload, pod_facts.owner_uid,
        coalesce(pod_facts.node_id, -1) AS node_id,
        holds_room, is_live, is_waiting, is_daemon, effective_priority, pod_facts.priority,
        pod_facts.spec_id, pod_facts.replacement_spec_id, pod_shapes.* EXCLUDE (pod_id),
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
        self.is_replicated: Mask = column(table, "is_replicated", np.bool_)
        self.waits_for_old: Mask = column(table, "waits_for_old", np.bool_)

        self.pins: dict[int, str | None] = database.mapping(_PINS, self.count)

        rows = np.arange(2 * self.count)
        self.of_shape = Groups(self.shape_id, rows)
        self.of_owner = Groups(self.owner, rows)
        self._of_label_set = Groups(self.label_set_id, rows)
        matches = database.table("SELECT selector_id, label_set_id FROM selector_label_sets")
        self._label_sets = Groups.of(matches)
        self._selectors = Groups.of(matches.select([1, 0]))
        self.matching = cache(self._matching)
        self._selectors_of = cache(lambda labels: frozenset(self._selectors[labels].tolist()))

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
        """The selectors that match this row."""
        return self._selectors_of(self.label_set_id.item(row))

    def placed(self, among: Mask) -> Ints:
        """Per row, the node of these pods, and NOWHERE for the rest."""
        return np.concatenate([np.where(among, self.node, NOWHERE), np.full(self.count, NOWHERE)])

    def key(self, pod: int) -> str:
        identity = self.identity(pod)
        return f"{identity.namespace}/{identity.name}"

    def _matching(self, selector_id: int) -> Ints:
        """The rows that a selector matches, in ascending order."""
        return np.sort(self._of_label_set.of_all(self._label_sets[selector_id]), kind="stable")

    def _identity(self, pod: int) -> Identity:
        return Identity(*[values[pod].as_py() for values in self._identities])
