"""A receipt as Prometheus text, for node_exporter's textfile collector or a Pushgateway."""

from pathlib import Path
from typing import get_args

from prometheus_client import CollectorRegistry, Gauge, Metric, generate_latest
from prometheus_client.core import SummaryMetricFamily
from prometheus_client.registry import Collector

from resettle.files import whole_file
from resettle.planfile.document import Plan
from resettle.records.documents import NodeState, Receipt, Status


class _Durations(Collector):
    """The library's Summary keeps no quantile."""

    def __init__(self, receipt: Receipt) -> None:
        self._receipt = receipt

    def collect(self) -> list[Metric]:
        cluster, entries = self._receipt.cluster, self._receipt.evictions
        waits = [e.finished_at - e.evicted_at for e in entries if e.evicted_at and e.finished_at]
        seconds = [wait.total_seconds() for wait in waits]
        text = "Time from an eviction to its replacement's arrival or failure."
        family = SummaryMetricFamily("resettle_eviction_duration_seconds", text, labels=["cluster"])
        if seconds:
            family.add_sample(family.name, {"cluster": cluster, "quantile": "1"}, max(seconds))
        family.add_metric([cluster], len(seconds), sum(seconds))
        return [family]


def write_metrics(plan: Plan, receipt: Receipt, seconds: float, file: Path) -> None:
    """The file is replaced at each run, so its counts are gauges."""
    registry, cluster = CollectorRegistry(), receipt.cluster

    def gauge(name: str, text: str, *labels: str) -> Gauge:
        return Gauge(name, text, ("cluster", *labels), "resettle", registry=registry)

    findings = gauge("findings", "Findings in the plan's snapshot.", "rule")
    for rule, count in sorted(plan.findings.items()):
        findings.labels(cluster, rule).set(count)
    text = "Planned evictions, by what became of them."
    evictions = gauge("evictions", text, "rule", "outcome", "reason")
    for entry in receipt.evictions:
        evictions.labels(cluster, entry.rule, entry.outcome, entry.reason or "").inc()
    text = "Pods evicted to make room for a critical pod, by their priority."
    victims = gauge("critical_pod_victims", text, "priority")
    evicted = {entry.uid for entry in receipt.evictions if entry.evicted_at}
    for move in plan.moves:
        if move.makes_room_for and "bystander" not in move.risks and move.uid in evicted:
            victims.labels(cluster, move.priority).inc()
    nodes = gauge("cordoned_nodes", "Nodes that the plan is to empty, by their state.", "state")
    for state in get_args(NodeState):
        nodes.labels(cluster, state).set(sum(one.state == state for one in receipt.cordons))
    statuses = gauge("apply_status", "1 for the status in which the last run ended.", "status")
    for status in get_args(Status):
        statuses.labels(cluster, status).set(status == receipt.status)
    gauge("apply_duration_seconds", "How long the last run took.").labels(cluster).set(seconds)
    ended = gauge("apply_last_run_timestamp_seconds", "When the last run ended.")
    ended.labels(cluster).set((receipt.finished_at or receipt.started_at).timestamp())
    registry.register(_Durations(receipt))
    with whole_file(file) as scratch:
        scratch.write_bytes(generate_latest(registry))
