"""Whose each pod is, and what its controller does once it is gone."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Mask, column, shared_values
from resettle.model.changes import NEW_POD
from resettle.model.nodes import UNREACHABLE
from resettle.refusal import Refusal
from resettle.sql.database import Database

# The first toleration that matches decides. A snapshot before format 3 lacks tolerationSeconds:
# there, one that names both the key and the effect is taken to be admission's five-minute one.
_MEMBERS = f"""
    WITH attached AS (
        SELECT pod_id FROM pod_claims
        JOIN claims ON claims.namespace = pod_claims.namespace AND claims.name = claim
        WHERE is_replacement AND is_single_writer(access_modes)
            AND (NOT is_bound OR pod_claims.volume_name IN (FROM attached_volumes))
    )
    SELECT
        pod_id,
        pod_facts.namespace,
        workload,
        pod_facts.node_name,
        pod_facts.owner_uid,
        pod_facts.is_ready AND coalesce(node_facts.is_ready, NOT is_waiting) AS is_ready,
        starts_with(pod_facts.uid, '{NEW_POD}') AS is_new,
        is_daemon,
        is_placeholder,
        is_daemon OR is_static OR is_own AS belongs_to_node,
        pod_id IN (FROM attached) AS has_attached_disk,
        pod_facts.owner_kind IS NOT DISTINCT FROM 'Job' AS is_job,
        coalesce(pod_facts.owner_kind <> 'Node', false) AS has_controller,
        coalesce([
            t.seconds IS NULL AND
                (NOT list_contains(unrecorded, 'toleration_seconds') OR t.key = '' OR t.effect = '')
            FOR t IN tolerations
            IF tolerates([t], {{'key': '{UNREACHABLE}', 'value': '', 'effect': 'NoExecute'}})
        ][1], false) AS is_never_evicted,
        if(is_ordered, try_cast(regexp_extract(pods.name, '[0-9]+$') AS BIGINT), NULL) AS ordinal,
        job_failures_left,
        coalesce(epoch(started_at), 'infinity') AS started
    FROM pod_facts
    JOIN pods USING (uid)
    JOIN pod_specs ON pod_specs.spec_id = pod_facts.spec_id
    LEFT JOIN owners ON owners.uid = pod_facts.owner_uid
    LEFT JOIN node_facts USING (node_id)
    CROSS JOIN snapshot
    WHERE NOT is_finished AND NOT is_terminating
    ORDER BY pod_id
"""
_REFUSALS = f"""
    SELECT pod_id, check_name, message, remedy, reason = 'unknown' AS is_doubt
    FROM pod_refusals
    WHERE check_name IN ('owner', 'spec', 'namespace', 'namespaces', 'controller')
        OR (check_name = 'claim' AND reason = 'unknown')
    UNION ALL
    SELECT pod_id, 'quota', 'the quota ' || quota || ' has no ' || resource || ' left for it',
        'raise the quota', false
    FROM pod_facts
    JOIN pod_shapes USING (pod_id)
    JOIN shape_quotas USING (shape_id)
    WHERE starts_with(uid, '{NEW_POD}')
    QUALIFY room < sum(cost) OVER (
        PARTITION BY pod_facts.namespace, quota, resource ORDER BY workload, length(name), name
    )
    ORDER BY ALL
"""
# As the disruption controller has it: a budget expects as many pods as their controllers want.
_BUDGETS = """
    WITH controlled AS (
        SELECT pod_budgets.namespace, budget AS name, list(pod_id) AS pods,
            count(*) FILTER (is_serving) AS healthy,
            coalesce(max(coalesce(top.replicas, direct.replicas)), count(*)) AS wanted
        FROM pod_budgets
        JOIN pod_facts USING (pod_id)
        JOIN pod_availability USING (pod_id)
        LEFT JOIN owners AS direct ON direct.uid = pod_facts.owner_uid
        LEFT JOIN owners AS top ON top.uid = direct.owner_uid
        WHERE NOT is_finished AND NOT is_terminating
        GROUP BY pod_budgets.namespace, budget, controller_id
    ),
    covered AS (
        SELECT namespace, name, flatten(list(pods)) AS pods, sum(wanted)::BIGINT AS expected,
            sum(healthy)::BIGINT AS healthy
        FROM controlled GROUP BY ALL
    )
    SELECT
        name,
        pods,
        coalesce(min_available, max_unavailable, '0') AS given,
        coalesce(as_integer(given), ceil(as_integer(rtrim(given, '%')) * expected / 100)::BIGINT, 0)
            AS amount,
        healthy - if(max_unavailable IS NULL, amount, greatest(expected - amount, 0)) AS spare
    FROM covered JOIN budgets USING (namespace, name)
    ORDER BY namespace, name
"""
# The node lifecycle controller's zones, and its defaults for when one is too unhealthy to evict in.
_ZONES = """
    SELECT is_ready, NOT map_contains(labels, 'node.kubernetes.io/exclude-disruption') AS counts,
        dense_rank() OVER (ORDER BY zone, labels['topology.kubernetes.io/region']) AS zone_id
    FROM node_facts JOIN node_zones USING (node_name) ORDER BY node_id
"""
_UNHEALTHY_SHARE, _UNHEALTHY_NODES, _LARGE_ZONE = 0.55, 3, 50


class Member(NamedTuple):
    """A pod that is neither finished nor terminating."""

    pod_id: int
    namespace: str
    workload: str
    node_name: str | None
    owner_uid: str | None
    is_ready: bool
    is_new: bool
    is_daemon: bool
    is_placeholder: bool
    belongs_to_node: bool
    has_attached_disk: bool  # that its replacement needs, and one node can have at a time
    is_job: bool
    has_controller: bool
    is_never_evicted: bool
    ordinal: int | None  # under an OrderedReady StatefulSet
    job_failures_left: int | None
    started: float


class Budget(NamedTuple):
    name: str
    pods: list[int]
    spare: int  # how many Ready pods it can lose


class Controllers:
    def __init__(self, database: Database) -> None:
        table = database.table(_MEMBERS)
        rows = zip(*(shared_values(table, name) for name in Member._fields), strict=True)
        self.members = {each.pod_id: each for each in map(Member._make, rows)}
        self.workloads: dict[tuple[str, str], list[Member]] = defaultdict(list)
        self._ordered: dict[str | None, list[Member]] = defaultdict(list)
        for member in self.members.values():
            self.workloads[member.namespace, member.workload].append(member)
            if member.ordinal is not None:
                self._ordered[member.owner_uid].append(member)

        # By pod, for sorting many.
        pods = column(table, "pod_id")
        self.ordinals, self.is_new = np.zeros((2, pods.max(initial=0) + 1), np.int64)
        self.ordinals[pods] = table["ordinal"].fill_null(0).to_numpy()
        self.is_new[pods] = column(table, "is_new")

        self.refusals: dict[int, Refusal] = {}  # why a pod would not be made
        self.doubts: dict[int, Refusal] = {}  # why the model cannot tell that it would run
        for pod, name, message, remedy, is_doubt in database.sql(_REFUSALS).fetchall():
            found = self.doubts if is_doubt else self.refusals
            found.setdefault(pod, Refusal(name, message, remedy))

        zones = database.table(_ZONES)
        self._zone, self._counts = column(zones, "zone_id"), column(zones, "counts", np.bool_)
        self._is_ready = column(zones, "is_ready", np.bool_)

        self.budgets = database.rows(Budget, _BUDGETS)
        self.budgets_of: dict[int, list[int]] = defaultdict(list)
        for index, budget in enumerate(self.budgets):
            for pod in budget.pods:
                self.budgets_of[pod].append(index)

    def evictions_stop(self, lost: Mask, removed: Mask) -> Mask:
        """The nodes whose pods stay put: in a small zone that is mostly down, or if all are."""
        listed, added = len(self._zone), len(lost) - len(self._zone)
        lost, counts = lost[:listed], self._counts & ~removed[:listed]
        nodes = np.bincount(self._zone, counts)
        down = np.bincount(self._zone, counts & (lost | ~self._is_ready))
        is_unhealthy = (down >= _UNHEALTHY_NODES) & (down >= _UNHEALTHY_SHARE * nodes - 1e-9)
        is_stopped = is_unhealthy & (down < nodes) & (nodes <= _LARGE_ZONE)
        stopped: Mask = is_stopped[self._zone] | (counts.any() and (down == nodes).all())
        return np.concatenate([stopped, np.zeros(added, np.bool_)])

    def predecessors(self, member: Member) -> list[Member]:
        """The pods that must be Ready before its controller makes this one."""
        if member.ordinal is None:
            return []
        siblings = self._ordered[member.owner_uid]
        return [each for each in siblings if (each.ordinal or 0) < member.ordinal]
