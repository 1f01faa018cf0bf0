"""Workloads that have no pod now, and whose next pod could run only on nodes that are removed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from resettle.model.cluster import ClusterModel
from resettle.model.growing import GrowingNodes
from resettle.model.impact import Impact
from resettle.model.scheduler import Scheduler
from resettle.selectors import Selector
from resettle.snapshot import rows
from resettle.snapshot.arrow import table_of
from resettle.sql.database import Database

_IDLE = """
    SELECT namespace, kind || '/' || name AS workload, template_spec_id AS spec_id,
        template_node_name AS node_name,
        template_claims || coalesce(
            [t.name || '-' || owners.name || '-' || first_ordinal FOR t IN claim_templates], []
        ) AS claims
    FROM owners
    WHERE (replicas = 0 OR kind = 'CronJob') AND owner_kind IS NULL AND NOT is_deleting
        AND spec_id IS NOT NULL
        AND (namespace, workload) NOT IN (
            SELECT (namespace, workload) FROM pod_facts WHERE NOT is_finished AND NOT is_terminating
        )
    ORDER BY ALL
"""
_WITH_RUNTIME = """
    SELECT spec.* REPLACE (
        map_concat(spec.node_selector, coalesce(runtime.node_selector, MAP {})) AS node_selector,
        spec.tolerations || coalesce(runtime.tolerations, []) AS tolerations
    )
    FROM pod_specs AS spec LEFT JOIN runtime_classes AS runtime ON runtime.name = runtime_class_name
    WHERE spec_id IN (SELECT unnest(?))
"""
# A node is often cordoned before it is removed, and other pods come and go.
_PASSING = ("NodeUnschedulable", "InterPodAffinity", "PodTopologySpread")
_HOMELESS = Impact._make([Impact._field_defaults.get(name, 0) for name in Impact._fields])._replace(
    goes_dark=False,
    stays_dark=True,
    below_budget=None,
    is_finding=True,
    why="it has no pod now, and only the nodes that are removed could run its next one",
    remedy="first widen its rules or move its volume, or keep such a node",
)


class _Idle(NamedTuple):
    namespace: str
    workload: str
    spec_id: int
    node_name: str | None
    claims: list[str]


def homeless(
    database: Database, removed: Collection[str], barred: Sequence[Selector], grows: bool
) -> Iterator[Impact]:
    """Each gets one pod, on a cluster that has no other. No group adds a node that is `barred`."""
    idle = database.rows(_Idle, _IDLE) if removed else []
    if not idle:
        return
    scheduler = Scheduler(ClusterModel(_with_only_their_pods(database, idle), grows))
    nodes, growth = scheduler.cluster.nodes, scheduler.growth
    if isinstance(nodes, GrowingNodes):
        nodes.bar(barred)
    gone = nodes.named(removed)
    for pod in range(len(idle)):
        homes = ~nodes.changes.removed
        for name, rejected in scheduler.filters.rejected(pod).items():
            homes = homes if name in _PASSING else homes & ~rejected
        is_supplied = growth is not None and growth.offers(pod).any()
        if homes.any() and not (homes & ~gone).any() and not is_supplied:
            each = idle[int(scheduler.cluster.pods.identity(pod).uid)]
            yield _HOMELESS._replace(namespace=each.namespace, workload=each.workload)


def _with_only_their_pods(database: Database, idle: Sequence[_Idle]) -> Database:
    bound = set(database.values("SELECT (namespace, name) FROM claims WHERE phase = 'Bound'"))
    pods = [
        rows.Pod(
            each.namespace,
            each.workload,
            str(index),
            each.spec_id,
            each.spec_id,
            pinned_node=each.node_name,
            claims=tuple(name for name in each.claims if (each.namespace, name) in bound),
        )
        for index, each in enumerate(idle)
    ]
    specs = database.table(_WITH_RUNTIME, [each.spec_id for each in idle])
    tables = {**database.snapshot.tables, "pods": table_of(rows.Pod, pods), "pod_specs": specs}
    return database.over(replace(database.snapshot, tables=tables))
