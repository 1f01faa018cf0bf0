"""Measured utilization, from metrics.k8s.io and Prometheus.

A source that fails is a warning and counts as not captured, so no rule acts on old numbers.
"""

from collections.abc import Callable

from resettle.errors import ResettleError
from resettle.export.capture import Capture
from resettle.export.kinds import METRICS_KINDS
from resettle.export.listing import list_kinds
from resettle.export.prometheus import node_shares
from resettle.kube.client import Client
from resettle.policy.model import Policy
from resettle.policy.rules import LowUtilization
from resettle.snapshot.rows import NodeMetric

Warn = Callable[[str], None]


def capture_metrics(client: Client, capture: Capture, policy: Policy, warn: Warn) -> None:
    """Capture or refresh the metrics that the policy needs. If it needs none, nothing is sent."""
    rules = [
        strategy.rule
        for profile in policy.profiles
        for strategy in profile.strategies
        if isinstance(strategy.rule, LowUtilization)
    ]
    if policy.kubernetes_metrics or any(r.metrics_source == "KubernetesMetrics" for r in rules):
        _capture_kubernetes_metrics(client, capture, warn)
    if queries := sorted({rule.prometheus_query for rule in rules if rule.prometheus_query}):
        _capture_prometheus(client, capture, policy, queries, warn)


def _capture_kubernetes_metrics(client: Client, capture: Capture, warn: Warn) -> None:
    try:
        list_kinds(client, capture, METRICS_KINDS, warn)
    except ResettleError as error:
        warn(f"metrics.k8s.io is left out; is metrics-server running? {error}")
        for kind in METRICS_KINDS:
            capture.forget(kind.name)


def _capture_prometheus(
    client: Client, capture: Capture, policy: Policy, queries: list[str], warn: Warn
) -> None:
    found: list[NodeMetric] = []
    nodes = capture.node_names()
    for query in queries:
        try:
            if policy.prometheus is None:
                raise ResettleError("the policy has no Prometheus under `metricsProviders`")
            shares = node_shares(client, policy.prometheus, query)
            if not nodes & shares.keys():
                example = f", such as {min(shares)!r}" if shares else ""
                raise ResettleError(f"none of its {len(shares)} instances{example} names a node")
        except ResettleError as error:
            warn(f"the Prometheus query {query!r} is left out: {error}")
            continue
        for node in sorted(nodes & shares.keys()):
            found.append(NodeMetric(node, query, "MetricResource", shares[node]))
    capture.set_prometheus_metrics(found or None)
