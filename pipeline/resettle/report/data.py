"""What the page shows of each cluster. A table is a list of rows, after one of column names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import Any

from resettle.check.notices import spreads_replicas
from resettle.model.impact import Outcome
from resettle.output import plain
from resettle.plan.availability import outage
from resettle.policy.scheduler.model import SchedulerConfig
from resettle.query.session import Session
from resettle.report.plan import PlanFolder
from resettle.simulate.listing import verdict
from resettle.simulate.run import Question, as_it_is, simulate
from resettle.sql.database import Database
from resettle.sql.policy_tables import strategies_of

MOST_FINDINGS_LISTED = 20_000  # per cluster; the counts are of all

_LATEST = {
    "rules": "SELECT DISTINCT rule FROM policy_strategies ORDER BY ALL",
    "unverified": "SELECT message FROM unverified",
    "counts": """
        SELECT coalesce(namespace, '') AS namespace, rule, findings, hard_findings
        FROM namespace_findings WHERE is_shown(namespace) ORDER BY ALL
    """,
    "findings": f"""
        SELECT coalesce(namespace, '') AS namespace, workload, pod, node_name AS node, rule,
            is_hard, message
        FROM findings WHERE is_shown(namespace)
        ORDER BY is_hard DESC, namespace, workload, pod, rule, message LIMIT {MOST_FINDINGS_LISTED}
    """,
    # A pod is its name, its node's place in `nodes`, and whether both are Ready.
    "workloads": """
        WITH members AS (
            SELECT namespace, workload,
                list((name, node_id, is_serving::INT) ORDER BY name) AS pods,
                bool_and(is_placeholder) AS is_placeholder
            FROM pod_facts JOIN pod_availability USING (pod_id)
            WHERE NOT is_finished AND NOT is_terminating GROUP BY ALL
        )
        SELECT namespace, workload, desired_pods AS wanted, coalesce(members.pods, []) AS pods,
            coalesce(is_critical, false) AS is_critical, coalesce(importance, 0) AS importance
        FROM workloads LEFT JOIN members USING (namespace, workload)
        LEFT JOIN workload_importance USING (namespace, workload)
        WHERE is_shown(namespace) AND (workloads.pods > 0 OR desired_pods > 0)
            AND is_placeholder IS NOT TRUE
        ORDER BY namespace, workload
    """,
    "singlePoints": """
        SELECT namespace, workload, scope, domain, pods, has_claims, is_covered
        FROM single_points_of_failure WHERE is_shown(namespace)
    """,
    "pending": """
        SELECT namespace, workload, message, list(pod ORDER BY pod) AS pods
        FROM pending_pods
        ANTI JOIN (SELECT namespace, name AS pod FROM pod_facts WHERE is_placeholder)
            USING (namespace, pod)
        WHERE is_shown(namespace) AND blocker <> 'starting'
        GROUP BY ALL ORDER BY max(priority) DESC, namespace, workload, message
    """,
    "nodes": """
        SELECT node_name AS name, coalesce(zone, '') AS zone, coalesce(pool, '') AS pool, is_spot,
            CASE WHEN NOT is_ready THEN 'NotReady' WHEN is_unschedulable THEN 'cordoned' END
                AS state,
            pods, cpu_requested_percent AS cpu, memory_requested_percent AS memory
        FROM node_utilization JOIN node_prices USING (node_name) ORDER BY name
    """,
    "groups": """
        SELECT name, autoscaler, nodes, min_nodes, max_nodes, zones, can_grow, can_shrink, note,
            coalesce([limit_text(e.key, e.value) FOR e IN map_entries(limits)
                IF e.key <> 'nodes'], []) AS limits,
            ARRAY(SELECT node_name FROM group_nodes WHERE node_group = name ORDER BY 1) AS members
        FROM node_groups ORDER BY name
    """,
    "reserves": "FROM reserve_coverage ORDER BY ALL",
    "held": """
        SELECT node_name AS node, autoscaler, reason, held_nodes.namespace, pod, workload, monthly,
            message, remedy
        FROM held_nodes JOIN node_costs USING (node_name)
        LEFT JOIN (SELECT namespace, name AS pod, workload FROM pod_facts) USING (namespace, pod)
        WHERE pod IS NULL OR is_shown(held_nodes.namespace) ORDER BY ALL
    """,
}
# Over every snapshot. Each query's first column is the cluster.
_HISTORY = {
    "times": "SELECT cluster, epoch_ms(taken_at) AS time FROM snapshots ORDER BY ALL",
    "findingTrend": """
        SELECT cluster, epoch_ms(taken_at) AS time, coalesce(namespace, '') AS namespace, rule,
            findings AS value
        FROM namespace_findings WHERE is_shown(namespace) ORDER BY ALL
    """,
    "skewTrend": """
        SELECT cluster, epoch_ms(taken_at) AS time, namespace, worst_skew AS value
        FROM namespace_skew WHERE worst_skew > 0 AND is_shown(namespace) ORDER BY ALL
    """,
}
_IMPACT = (
    *("failure", "namespace", "workload", "ready", "ready_left", "missing"),
    *("goes_dark", "stays_dark", "at_risk", "why", "remedy", "waits_for_node", "node_group"),
)
_IS_SHOWN = """
    CREATE OR REPLACE MACRO is_shown(namespace) AS
        getvariable('shown') IS NULL OR list_contains(getvariable('shown'), namespace)
"""


def report_data(
    session: Session,
    namespaces: Collection[str] | None = None,
    scheduler: SchedulerConfig | None = None,
    plan: PlanFolder | None = None,
    *,
    loses_zones: bool = True,
) -> list[dict[str, Any]]:
    """For each cluster, its latest snapshot and its trend."""
    clusters: dict[str, dict[str, Any]] = {}
    for (name, _), database in session.latest_databases(scheduler):
        planned = plan.shown(database, namespaces) if plan else None
        _show_only(database, namespaces)
        tables = {section: _table(database, sql) for section, sql in _LATEST.items()}
        tables["waits"] = _waits(database, namespaces, bool(tables["pending"][1:]))
        losses = _zone_losses(database, namespaces) if loses_zones else None
        clusters[name] = {"name": name, "tables": tables, "plan": planned, "losses": losses}
        present = database.values("SELECT namespace FROM namespace_labels")
        clusters[name] |= {
            "spreads_replicas": spreads_replicas(database),
            "is_outage": outage(database) is not None,
            "lacks": sorted(set(namespaces or ()).difference(present)),
            **_policies(session, name),
        }
    if plan and not any(each["plan"] for each in clusters.values()):
        raise plan.mismatch()

    _show_only(session, namespaces)
    session.attach(re.findall(r"FROM (\w+)", " ".join(_HISTORY.values())))  # in one pass
    for section, sql in _HISTORY.items():
        with session.explaining():
            result = session.sql(sql)
            for each in clusters.values():
                each["tables"][section] = [result.columns[1:]]
            for cluster, *row in result.rows():
                clusters[str(cluster)]["tables"][section].append(plain(row))
    return list(clusters.values())


def _policies(session: Session, cluster: str) -> dict[str, object]:
    """The rules of each policy that the cluster's snapshots were judged by, and which by which."""
    used = [session.policy or part.policy() for part in session.parts if part.key[0] == cluster]
    distinct = [policy for index, policy in enumerate(used) if used.index(policy) == index]
    rules = [
        [
            {
                "rule": s.rule.plugin,
                "include": s.include_namespaces,
                "exclude": s.exclude_namespaces,
            }
            for _, s in strategies_of(policy)
        ]
        for policy in distinct
    ]
    return {"policies": rules, "policyOfTime": [distinct.index(policy) for policy in used]}


def _show_only(source: Database | Session, namespaces: Collection[str] | None) -> None:
    shown = None if namespaces is None else list(namespaces)
    source.connection.execute("SET VARIABLE shown = $1::VARCHAR[]", [shown]).execute(_IS_SHOWN)


def _table(database: Database, sql: str) -> Sequence[Iterable[object]]:
    result = database.sql(sql)
    return [[column[0] for column in result.description], *result.fetchall()]


def _waits(
    database: Database, namespaces: Collection[str] | None, is_any_pending: bool
) -> Sequence[Iterable[object]]:
    """The workloads whose Pending pods a node group can supply."""
    can_grow = is_any_pending and database.values("SELECT name FROM node_groups WHERE can_grow")
    columns = ("namespace", "workload", "waits_for_node", "node_group")
    impacts = as_it_is(database, namespaces).impacts if can_grow else []
    return [columns, *map(attrgetter(*columns), impacts)]


def _per_zone(outcomes: Iterable[Outcome], count: str) -> Sequence[Iterable[object]]:
    pods = Counter[tuple[str, str]]()
    for each in (impact for outcome in outcomes for impact in outcome.impacts):
        pods[each.failure, each.namespace] += getattr(each, count)
    return [("zone", "namespace", "pods"), *((*key, total) for key, total in pods.items())]


def _zone_losses(database: Database, namespaces: Collection[str] | None) -> dict[str, object]:
    """Each zone, the worst first, and the workloads that do not simply recover from its loss."""
    zones = database.values("SELECT DISTINCT zone FROM node_zones WHERE zone IS NOT NULL")
    outcomes = simulate(database, Question(lose_each="zone"), namespaces) if zones[1:] else []
    impacts = [each for outcome in outcomes for each in outcome.impacts]
    fixed = Question(lose_each="zone", no_new_nodes=True, once=True)
    needs_nodes = any(each.waits_for_node for each in impacts)
    return {
        "zones": [("zone", "nodes"), *((each.failure, each.nodes) for each in outcomes)],
        "lost": _per_zone(outcomes, "lost"),
        "stranded": _per_zone(
            simulate(database, fixed, namespaces) if needs_nodes else (), "missing"
        ),
        "impacts": [
            ("verdict", *_IMPACT),
            *(
                (verdict(each), *(getattr(each, name) for name in _IMPACT))
                for each in impacts
                if each.is_finding or each.waits_for_node
            ),
        ],
    }
