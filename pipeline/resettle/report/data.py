"""What the page shows of each cluster. A table is a list of rows, after one of column names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from resettle.check.notices import spreads_replicas
from resettle.output import plain
from resettle.policy.scheduler.model import SchedulerConfig
from resettle.query.session import Session
from resettle.report.plan import PlanFolder
from resettle.simulate.listing import verdict
from resettle.simulate.run import Question, simulate
from resettle.sql.database import Database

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
    # A pod is its name, its node's place in `nodes`, and whether it is Ready.
    "workloads": """
        WITH members AS (
            SELECT namespace, workload, list((name, node_id, is_ready::INT) ORDER BY name) AS pods
            FROM pod_facts WHERE NOT is_finished AND NOT is_terminating GROUP BY ALL
        )
        SELECT namespace, workload, desired_pods AS wanted, coalesce(members.pods, []) AS pods
        FROM workloads LEFT JOIN members USING (namespace, workload)
        WHERE is_shown(namespace) AND (workloads.pods > 0 OR desired_pods > 0)
        ORDER BY namespace, workload
    """,
    "singlePoints": """
        SELECT namespace, workload, scope, domain, pods, has_claims, is_covered
        FROM single_points_of_failure WHERE is_shown(namespace)
    """,
    "pending": """
        SELECT namespace, workload, message, list(pod ORDER BY pod) AS pods
        FROM pending_pods WHERE is_shown(namespace) AND blocker <> 'starting'
        GROUP BY ALL ORDER BY max(priority) DESC, namespace, workload, message
    """,
    "nodes": """
        SELECT node_name AS name, coalesce(zone, '') AS zone, coalesce(pool, '') AS pool, is_spot,
            CASE WHEN NOT is_ready THEN 'NotReady' WHEN is_unschedulable THEN 'cordoned' END
                AS state,
            pods, cpu_requested_percent AS cpu, memory_requested_percent AS memory
        FROM node_utilization JOIN node_prices USING (node_name) ORDER BY name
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
    *("goes_dark", "stays_dark", "at_risk", "why", "remedy"),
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
        losses = _zone_losses(database, namespaces) if loses_zones else None
        clusters[name] = {"name": name, "tables": tables, "plan": planned, "losses": losses}
        clusters[name]["spreads_replicas"] = spreads_replicas(database)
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


def _show_only(source: Database | Session, namespaces: Collection[str] | None) -> None:
    shown = None if namespaces is None else list(namespaces)
    source.connection.execute("SET VARIABLE shown = $1::VARCHAR[]", [shown]).execute(_IS_SHOWN)


def _table(database: Database, sql: str) -> Sequence[Iterable[object]]:
    result = database.sql(sql)
    return [[column[0] for column in result.description], *result.fetchall()]


def _zone_losses(database: Database, namespaces: Collection[str] | None) -> dict[str, object]:
    """Each zone, the worst first, and the workloads that do not simply recover from its loss."""
    zones = database.values("SELECT DISTINCT zone FROM node_zones WHERE zone IS NOT NULL")
    outcomes = simulate(database, Question(lose_each="zone"), namespaces) if zones[1:] else []
    lost = Counter[tuple[str, str]]()
    impacts = [each for outcome in outcomes for each in outcome.impacts]
    for each in impacts:
        lost[each.failure, each.namespace] += each.lost
    return {
        "zones": [("zone", "nodes"), *((each.failure, each.nodes) for each in outcomes)],
        "lost": [("zone", "namespace", "pods"), *((*key, pods) for key, pods in lost.items())],
        "impacts": [
            ("verdict", *_IMPACT),
            *(
                (verdict(each), *(getattr(each, name) for name in _IMPACT))
                for each in impacts
                if each.is_finding
            ),
        ],
    }
