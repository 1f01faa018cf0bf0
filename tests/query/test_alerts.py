"""The alert rules that ship, run by promtool on what `check` and `apply` really write."""

import json
import subprocess
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from resettle.apply.metrics import MetricsFile
from resettle.records.documents import CordonEntry, Entry, Receipt
from tests.builders import find, manifests, snapshot_of
from tests.groups import in_pool, node_pool, placeholders
from tests.propose.plans import plan_of
from tests.query.fleet import day, run
from tests.query.test_check import store_of
from tests.support.programs import promtool

ALERTS = Path(__file__).parents[2] / "examples/prometheus/alerts.yaml"
NOW = day(5)


def cluster(name, dns, cpu):
    """Two zones of 8 cores each, with a small reserve, and a load of twice `cpu`."""
    workloads = {
        "coredns": {"kind": "Deployment", "namespace": "kube-system", "pods": dns},
        "web": {"kind": "Deployment", "pods": {"a1": 1, "b1": 1}, "cpu": cpu},
        "reserve": placeholders({"b1": 1}, 1) | {"kind": "Deployment"},
    }
    items = manifests(
        {"a1": in_pool("main"), "b1": in_pool("main")}, workloads, [node_pool("main")]
    )
    notes = {"resettle.io/reserve": "topology.kubernetes.io/zone"}
    find(items, "Deployment", "reserve")["metadata"]["annotations"] = notes
    return snapshot_of(items, name, NOW)


def applied(file, name, *drains):
    """The metrics of a job that went on with these drains, each a node's state and an outcome."""
    metrics = MetricsFile(file)
    pod = {"namespace": "shop", "pod": "web-1", "uid": "1", "workload": "Deployment/web"}
    for state, outcome in drains:
        receipt = Receipt(
            format_version=1,
            cluster=name,
            status="deferred",
            started_at=NOW,
            evictions=(Entry(**pod, rule="DrainNodes", outcome=outcome),),
            cordons=(CordonEntry(node="a1", purpose="drain", outcome="cordoned", state=state),),
        )
        metrics.add(plan_of("web-1", cluster=name), receipt, 1)
    return file.read_text()


def series(text):
    """Each sample, unchanged for four hours. For promtool, time begins at 0."""
    for family in text_string_to_metric_families(text):
        for name, labels, value, *_ in family.samples:
            value -= NOW.timestamp() * name.endswith("_timestamp_seconds")
            pairs = ",".join(f"{key}={json.dumps(text)}" for key, text in labels.items())
            yield {"series": f"{name}{{{pairs}}}", "values": f"{value}+0x240"}


def firing(minutes, *alerts):
    return {
        "expr": 'count by (alertname, cluster) (ALERTS{alertstate="firing"})',
        "eval_time": f"{minutes}m",
        "exp_samples": [
            {"labels": f'{{alertname="Resettle{alert}",cluster="{name}"}}', "value": 1}
            for name, alert in alerts
        ],
    }


def test_each_alert_fires_in_time_and_only_for_the_cluster_that_has_its_cause(tmp_path):
    clusters = cluster("ill", {"a1": 2}, 6), cluster("well", {"a1": 1, "b1": 1}, 1)
    checked = run("check", store_of(tmp_path, *clusters), "--format", "prometheus").stdout
    subprocess.run([promtool(), "check", "metrics"], input=checked, text=True, check=True)
    ill = applied(tmp_path / "ill.prom", "ill", ("stuck", "failed"), ("emptying", "evicted"))
    well = applied(tmp_path / "well.prom", "well", ("emptying", "evicted"))
    own, others = ({one.name for one in text_string_to_metric_families(t)} for t in (checked, ill))
    assert own.isdisjoint(others)

    failed = ("ill", "EvictionFailed")
    lasting = [("ill", alert) for alert in ("DrainStuck", "AddOnOnOneNode", "ReserveShort")]
    stale = [(name, "SnapshotStale") for name in ("ill", "well")]
    case = {
        "interval": "1m",
        "input_series": [each for text in (checked, ill, well) for each in series(text)],
        "promql_expr_test": [
            firing(10, failed),
            firing(100, failed, *lasting),
            firing(200, *lasting, *stale),
        ],
    }
    (tmp_path / "cases.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [case]}))
    subprocess.run([promtool(), "test", "rules", tmp_path / "cases.yaml"], check=True)
