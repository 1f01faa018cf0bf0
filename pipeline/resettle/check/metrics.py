"""What `check` finds, as Prometheus text. No label holds a pod's name, so the series stay few."""

from collections.abc import Collection, Iterable

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from resettle.check.findings import Finding
from resettle.sql.database import Database

_EXPOSED = "SELECT namespace, scope, count(*) FROM single_points_of_failure GROUP BY ALL"
_SHORT = "SELECT label, max(pods_short) FROM reserve_coverage GROUP BY ALL"
_HELD = "SELECT count(*), sum(hourly) FROM (SELECT DISTINCT node_name, hourly FROM held_nodes)"


class Metrics:
    """None is named as one of `apply --metrics-file` is, so a collector can read both files."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, ("cluster", *labels), "resettle", registry=self._registry)

        # Not its age, which would stand still in a file that nothing renews.
        self._taken_at = gauge("snapshot_timestamp_seconds", "When the snapshot was taken.")
        self._findings = gauge("namespace_findings", "Findings.", "namespace", "rule")
        text = "Replicated workloads with every pod on one node, or else in one zone."
        self._exposed = gauge("single_points_of_failure", text, "namespace", "scope")
        text = "Pods that the reserve has no room for, after the worst loss of one domain."
        self._short = gauge("reserve_short_pods", text, "label")
        self._held = gauge("held_nodes", "Nodes that an autoscaler would remove, but may not.")
        self._cost = gauge("held_hourly_cost", "What those of them that have a price cost an hour.")

    def add(
        self, database: Database, findings: Iterable[Finding], namespaces: Collection[str] | None
    ) -> None:
        cluster = database.snapshot.info.cluster
        self._taken_at.labels(cluster).set(database.snapshot.info.taken_at.timestamp())
        for finding in findings:
            self._findings.labels(cluster, finding.namespace or "", finding.rule).inc()
        for namespace, scope, count in sorted(database.sql(_EXPOSED).fetchall()):
            if namespaces is None or namespace in namespaces:
                self._exposed.labels(cluster, namespace, scope).set(count)
        for label, pods in sorted(database.sql(_SHORT).fetchall()):
            self._short.labels(cluster, label).set(pods)
        ((nodes, hourly),) = database.sql(_HELD).fetchall()
        self._held.labels(cluster).set(nodes)
        if hourly is not None or not nodes:  # without prices it is unknown, and not 0
            self._cost.labels(cluster).set(round(hourly or 0, 6))

    def text(self) -> str:
        return generate_latest(self._registry).decode()
