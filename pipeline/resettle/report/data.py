"""What the page shows, as lists of rows. The page's script names the columns in the same order."""

import re
from typing import Any

from resettle.output import plain
from resettle.query.session import Session

MOST_FINDINGS_LISTED = 20_000  # per cluster; the counts are of all

# Each query's first column is the cluster.
_LATEST = {
    "unverified": "SELECT cluster, message FROM unverified",
    "totals": """
        SELECT cluster, count(*) FILTER (phase NOT IN ('Succeeded', 'Failed')),
            count(*) FILTER (phase = 'Pending' AND node_name IS NULL AND deleted_at IS NULL)
        FROM pods GROUP BY cluster
    """,
    "counts": """
        SELECT cluster, coalesce(namespace, ''), rule, findings, hard_findings
        FROM namespace_findings ORDER BY ALL
    """,
    "findings": f"""
        SELECT cluster, coalesce(namespace, ''), workload, pod, node_name, rule, is_hard, message
        FROM findings
        QUALIFY row_number() OVER (
            PARTITION BY cluster ORDER BY is_hard DESC, namespace, workload, pod, rule, message
        ) <= {MOST_FINDINGS_LISTED}
        ORDER BY is_hard DESC, namespace, workload, pod, rule, message
    """,
    "workloads": """
        SELECT cluster, namespace, workload, list((coalesce(zone, ''), pods) ORDER BY zone)
        FROM workload_zones GROUP BY ALL ORDER BY ALL
    """,
    "nodes": """
        SELECT cluster, node_name, coalesce(zone, ''),
            CASE WHEN NOT is_ready THEN 'not ready' WHEN is_unschedulable THEN 'cordoned' END,
            pods, cpu_requested_percent, memory_requested_percent
        FROM node_utilization ORDER BY ALL
    """,
}
_HISTORY = {
    "times": "SELECT cluster, epoch_ms(taken_at) FROM snapshots ORDER BY ALL",
    "findingTrend": """
        SELECT cluster, epoch_ms(taken_at), coalesce(namespace, ''), rule, findings
        FROM namespace_findings ORDER BY ALL
    """,
    "skewTrend": """
        SELECT cluster, epoch_ms(taken_at), namespace, worst_skew
        FROM namespace_skew WHERE worst_skew > 0 ORDER BY ALL
    """,
}


def report_data(session: Session) -> list[dict[str, Any]]:
    """For each cluster, its latest snapshot and its trend."""
    clusters: dict[str, dict[str, Any]] = {
        name: {"name": name, **{section: [] for section in (*_LATEST, *_HISTORY)}}
        for name, _ in (part.key for part in session.parts)
    }
    for scope, queries in ((session.narrowed(1), _LATEST), (session, _HISTORY)):
        scope.attach(re.findall(r"FROM (\w+)", " ".join(queries.values())))  # in one pass
        for section, sql in queries.items():
            with scope.explaining():
                for cluster, *row in scope.sql(sql).rows():
                    clusters[str(cluster)][section].append(plain(row))
    return list(clusters.values())
