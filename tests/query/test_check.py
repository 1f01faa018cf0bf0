"""What `resettle check` prints for people and for programs."""

import json
import re

from prometheus_client.parser import text_string_to_metric_families

from resettle.policy.load import load_policy
from resettle.store.location import open_store
from resettle.store.write import add_snapshot
from tests.builders import manifests, snapshot_of
from tests.groups import in_pool, node_pool
from tests.query.fleet import ARN, day, run


def store_of(folder, *snapshots):
    for snapshot in snapshots:
        add_snapshot(open_store(str(folder / "store")), snapshot, load_policy(None, print))
    return folder / "store"


def lines(*arguments):
    printed = run("check", *arguments, "--policy", "recommended").stdout
    return [re.split(r"\s{2,}", line) for line in printed.splitlines()]


def test_each_workload_has_one_line_and_the_worst_come_first(folder_of):
    workloads = {
        "api": {"kind": "Deployment", "pods": {"a1": 1, "b1": 1, "b2": 2}},
        "cart": {"kind": "Deployment", "pods": {"b1": 1, "b2": 1}},
        "db": {"kind": "StatefulSet", "pods": {"b1": 2}},
    }
    snapshot = folder_of({"a1": {"taints": ["old"]}, "a2": {}, "b1": {}, "b2": {}}, workloads)
    assert lines(snapshot)[2:] == [
        ["shop/db (StatefulSet)", "b1", "0", "2 spread"],
        ["shop/cart", "b", "0", "1 spread"],
        ["shop/api", "1", "1 node-taint, 1 spread"],
        [""],
        ["Findings: 5, of hard rules: 1. --details lists each."],
    ]
    detailed = lines(snapshot, "--details")
    assert ["shop", "Deployment/api", "api-0", "node-taint"] in [line[:4] for line in detailed]
    assert detailed[-1][:4] == ["shop", "5", "1", "3"]


def test_a_store_is_checked_by_each_clusters_latest_snapshot(fleet_store, tmp_path):
    def found(*options):
        rows = json.loads(run("check", fleet_store, "--format", "json", *options).stdout)
        return {(row["cluster"], row["taken_at"], row["namespace"]) for row in rows}

    shop, bank = (("prod", "2026-01-05T00:00:00Z", name) for name in ("shop", "bank"))
    assert found() == {shop}  # it was stored under hard-rules
    assert found("--policy", "recommended", "-n", "bank") == {bank}
    assert "did you mean bank" in run("check", fleet_store, "-n", "banc", code=2).stderr
    quiet, busy = run("check", fleet_store, "--fail-on-findings", code=3).stdout.split(
        "Cluster prod"
    )
    assert quiet == f"Cluster {ARN}, as of 2026-01-03T00:00:00Z\n\nNo findings.\n\n"
    assert "shop/web" in busy

    (tmp_path / "policy.d").mkdir()
    (tmp_path / "policy.yaml").write_text("resettle: {extends: recommended}")
    own = {"profiles": [{"plugins": {"balance": {"disabled": ["TopologySpreadConstraint"]}}}]}
    own["resettle"] = {"extends": "../policy.yaml"}
    (tmp_path / "policy.d/prod.yaml").write_text(json.dumps(own))
    assert found("--policy", tmp_path / "policy.yaml") == {shop}


def test_a_selector_goes_by_each_clusters_own_labels(tmp_path):
    def cluster(name, team):
        items = manifests({"a1": {}, "b1": {}}, {"web": {"pods": {"a1": 2}}})
        (namespace,) = (one for one in items if one["metadata"]["name"] == "shop")
        namespace["metadata"]["labels"] = {"team": team}
        return snapshot_of(items, name)

    store = store_of(tmp_path, cluster("eu", "pay"), cluster("us", "web"))
    printed = run("check", store, "--namespace-selector", "team=pay", "--format", "json").stdout
    assert {row["cluster"] for row in json.loads(printed)} == {"eu"}


def test_the_gauges_count_by_cluster_namespace_and_rule_and_name_no_pod(folder_of, tmp_path):
    def samples(*options):
        printed = run("check", snapshot, "--format", "prometheus", *options).stdout
        assert "web-" not in printed
        return {
            (one.name, *(value for _, value in sorted(one.labels.items()))): one.value
            for family in text_string_to_metric_families(printed)
            for one in family.samples
        }

    held = {"pods": {"a1": 2}, "annotations": {"karpenter.sh/do-not-disrupt": "true"}}
    name, nodes = 'a "b"\\', {"a1": in_pool("main"), "b1": {}}
    snapshot = folder_of(nodes, {"web": held}, [node_pool("main")], cluster=name, taken_at=day(2))
    unpriced = samples()
    assert unpriced == {
        ("resettle_snapshot_timestamp_seconds", name): day(2).timestamp(),
        ("resettle_namespace_findings", name, "shop", "TopologySpreadConstraint"): 2,
        ("resettle_single_points_of_failure", name, "shop", "node"): 1,
        ("resettle_held_nodes", name): 1,
    }
    (tmp_path / "priced.yaml").write_text(
        "resettle: {extends: recommended, prices: [{hourly: 0.4}]}"
    )
    cost = {("resettle_held_hourly_cost", name): 0.4}
    assert samples("--policy", tmp_path / "priced.yaml") == unpriced | cost
