"""Receipts as Prometheus text, for node_exporter's textfile collector or a Pushgateway."""

from pathlib import Path
from typing import get_args

from prometheus_client import CollectorRegistry, Gauge, Metric, generate_latest
from prometheus_client.core import SummaryMetricFamily
from prometheus_client.registry import Collector

from resettle.files import whole_file
from resettle.planfile.document import Plan
from resettle.records.documents import Entry, NodeState, Receipt, Status


class _Durations(Collector):
    """The library's Summary keeps no quantile."""

    def __init__(self) -> None:
        self.entries: dict[str, list[Entry]] = {}  # by cluster

    def collect(self) -> list[Metric]:
        text = "Time from an eviction to its replacement's arrival or failure."
        family = SummaryMetricFamily("resettle_eviction_duration_seconds", text, labels=["cluster"])
        for cluster, own in self.entries.items():
            waits = [e.finished_at - e.evicted_at for e in own if e.evicted_at and e.finished_at]
            if seconds := [wait.total_seconds() for wait in waits]:
                family.add_sample(family.name, {"cluster": cluster, "quantile": "1"}, max(seconds))
            family.add_metric([cluster], len(seconds), sum(seconds))
        return [family]


class MetricsFile:
    """Of all the plans that one command applies, so that the last does not hide a stuck drain.

    The next command replaces the file, so its counts are gauges.
    """

    def __init__(self, path: Path) -> None:
        self._path, registry = path, CollectorRegistry()
        self._registry, self._durations = registry, _Durations()

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, ("cluster", *labels), "resettle", registry=registry)

        self._findings = gauge("findings", "Findings in the plan's snapshot.", "rule")
        text = "Planned evictions, by what became of them."
        self._evictions = gauge("evictions", text, "rule", "outcome", "reason")
        text = "Pods evicted to make room for a critical pod, by their priority."
        self._victims = gauge("critical_pod_victims", text, "priority")
        self._nodes = gauge("cordoned_nodes", "Nodes to be emptied, by their state.", "state")
        text = "1 for the status in which the last run ended."
        self._statuses = gauge("apply_status", text, "status")
        self._seconds = gauge("apply_duration_seconds", "How long the last run took.")
        self._ended = gauge("apply_last_run_timestamp_seconds", "When the last run ended.")
        registry.register(self._durations)

    def add(self, plan: Plan, receipt: Receipt, seconds: float) -> None:
        cluster = receipt.cluster
        for rule, count in sorted(plan.findings.items()):
            self._findings.labels(cluster, rule).set(count)
        for entry in receipt.evictions:
            self._evictions.labels(cluster, entry.rule, entry.outcome, entry.reason or "").inc()
        evicted = {entry.uid for entry in receipt.evictions if entry.evicted_at}
        for move in plan.moves:
            if move.makes_room_for and "bystander" not in move.risks and move.uid in evicted:
                self._victims.labels(cluster, move.priority).inc()
        states = [entry.state for entry in receipt.cordons]
        for state in get_args(NodeState):
            self._nodes.labels(cluster, state).inc(states.count(state))
        for status in get_args(Status):
            self._statuses.labels(cluster, status).set(status == receipt.status)
        self._seconds.labels(cluster).inc(seconds)
        self._ended.labels(cluster).set((receipt.finished_at or receipt.started_at).timestamp())
        self._durations.entries.setdefault(cluster, []).extend(receipt.evictions)
        with whole_file(self._path) as scratch:
            scratch.write_bytes(generate_latest(self._registry))
