import json
from pathlib import Path

import pytest

from resettle import api
from resettle.policy.model import Policy
from resettle.query.describe import reference_markdown
from resettle.query.reference import entries
from resettle.snapshot.folder import open_snapshot, write_snapshot
from resettle.sql import catalog
from resettle.sql.database import Database
from tests.builders import (
    HOST,
    TAKEN_AT,
    ZONE,
    find,
    manifest,
    manifests,
    policy_document,
    snapshot_of,
)
from tests.groups import in_pool, node_pool
from tests.query.fleet import rows

PUBLIC = [name for name, view in catalog.views().items() if view.layer == "views"]
MIB = 2**20


@pytest.fixture
def autoscaled(folder_of):
    reserve = {"annotations": {"resettle.io/reserve": ZONE}}
    objects = [node_pool("main", replicas=1), manifest("apps/v1", "Deployment", "r", "x", reserve)]
    return api.open(folder_of({"a1": in_pool("main")}, {}, objects, cluster="shop"))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_view_has_the_columns_and_the_grain_that_its_header_states(request, name):
    needs_groups = name in ("held_nodes", "node_groups", "reserve_coverage")
    cluster = request.getfixturevalue("autoscaled" if needs_groups else "shop")
    frame, entry = cluster.view(name), entries()[name]
    assert frame.columns == ["cluster", "taken_at", *entry.columns]
    assert entry.summary.startswith("One row per ")
    assert set(frame.select("cluster", "taken_at").rows()) == {("shop", TAKEN_AT)}
    assert frame.select(entry.key).is_unique().all()


def test_the_generated_reference_is_current():
    written = (Path(__file__).parents[2] / "docs/reference/views.md").read_text(encoding="utf-8")
    assert written == reference_markdown(), (
        "run: python -m resettle.query.describe > docs/reference/views.md"
    )


def test_workloads(shop):
    assert rows(shop.view("workloads").drop("labels")) == [
        ("bank", "ReplicaSet/db", "ReplicaSet", 2, 2, 2, 0, 1, 1, 1800, 256 * MIB, False),
        ("shop", "DaemonSet/logs", "DaemonSet", None, 1, 1, 0, 1, 1, 100, 128 * MIB, False),
        ("shop", "Deployment/web", "Deployment", 4, 4, 4, 0, 2, 2, 400, 512 * MIB, False),
        ("shop", "ReplicaSet/cart", "ReplicaSet", 2, 2, 2, 0, 2, 1, 200, 256 * MIB, False),
        ("shop", "ReplicaSet/gpu", "ReplicaSet", 1, 1, 0, 1, 0, 0, 100, 128 * MIB, False),
        ("shop", "ReplicaSet/huge", "ReplicaSet", 2, 2, 0, 2, 0, 0, 18000, 256 * MIB, False),
        ("shop", "ReplicaSet/idle", "ReplicaSet", 0, 0, 0, 0, 0, 0, 0, 0, False),
    ]


def test_a_workloads_labels_are_those_of_all_its_pods(folder_of):
    workloads = {"db": {"kind": "StatefulSet", "pods": {"a1": 2}, "labels": {"team": "money"}}}
    cluster = api.open(folder_of({"a1": {}}, workloads | {"idle": {}}))
    asked = "SELECT map_keys(labels), labels['team'] FROM workloads ORDER BY workload"
    assert cluster.sql(asked).rows() == [([], None), (["app", "team", "workload"], "money")]


def test_node_utilization(shop):
    columns = "node_name, zone, pods, requested_cpu_millicores, cpu_requested_percent"
    assert shop.sql(f"SELECT {columns}, used_cpu_millicores FROM node_utilization").rows() == [
        ("a1", "a", 1, 100, 1.3, None),
        ("a2", "a", 4, 400, 5.0, None),
        ("b1", "b", 3, 1900, 95.0, None),
        ("c1", "c", 1, 100, 2.5, None),
    ]


def test_spread_counts_the_empty_zone(shop):
    assert shop.sql("SELECT domain, pods, skew FROM spread_by_domain").rows() == [
        ("a", 3, 3),
        ("b", 1, 1),
        ("c", 0, 0),
    ]
    assert rows(shop.view("spread_skew").drop("constraint_id")) == [
        ("shop", "Deployment/web", ZONE, "app=web", "pod", True, 3, 1, 4, 0, 3, 3, 1, True)
    ]
    assert rows(shop.view("namespace_skew")) == [("shop", 1, 1, 1, 3, 2)]


def test_spread_over_many_hosts_does_not_list_every_node_for_every_workload(folder_of):
    web = {"pods": {"a1": 2}, "spread": [{"topologyKey": "host"}]}
    cluster = api.open(
        folder_of({f"a{number}": {} for number in range(33)}, {"web": web}), policy="hard-rules"
    )
    assert cluster.sql("SELECT topology_key, domain, skew FROM spread_by_domain").rows() == [
        (HOST, "a1", 2)
    ]


def test_namespace_findings(shop):
    assert rows(shop.view("namespace_findings")) == [
        ("shop", "NeedsNewNode", 1, 1, 1),
        ("shop", "NoSuitableNode", 1, 1, 1),
        ("shop", "RemovePodsViolatingNodeTaints", 1, 1, 1),
        ("shop", "RemovePodsViolatingTopologySpreadConstraint", 1, 1, 1),
    ]


def test_pod_evictability(shop):
    sql = """
        SELECT pod, is_evictable, reasons, protections, why_not FROM pod_evictability
        WHERE pod IN ('web-0', 'cart-0', 'logs-0')
    """
    assert shop.sql(sql).rows() == [
        ("cart-0", False, ["budget"], [], "the budget cart never allows a disruption"),
        ("logs-0", False, ["protected"], ["DaemonSetPods"], "it belongs to a DaemonSet"),
        ("web-0", True, [], [], None),
    ]


def test_budget_coverage(shop):
    covered = shop.sql("FROM budget_coverage WHERE regexp_matches(workload, 'db|cart|web')")
    assert rows(covered) == [
        ("bank", "ReplicaSet/db", "overlapping", 2, 2, ["db", "db-again"], 1, False),
        ("shop", "Deployment/web", "none", 4, 0, [], None, False),
        ("shop", "ReplicaSet/cart", "full", 2, 2, ["cart"], 0, True),
    ]


def test_coverage_is_unknown_where_budgets_were_not_captured(folder_of):
    cluster = api.open(folder_of({"a1": {}}, {"web": {"pods": {"a1": 2}}}))
    assert cluster.view("budget_coverage")["coverage"].to_list() == ["unknown"]


def test_each_thing_that_blocks_a_pending_pod(tmp_path):
    nodes = {
        "a1": {"cpu": 8, "memory": "1Gi"},
        "b1": {"cpu": 1, "memory": "64Gi"},
        "c1": {"taints": ["reserved"]},
    }
    pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b1"]}]}
    pinned = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pin]}}
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "gone"}}
    pulling = {"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    waiting = {
        "both": {"cpu": 4, "memory": "8Gi"},
        "claim": {"spec": {"volumes": [claim]}},
        "daemon": {
            "kind": "DaemonSet",
            "cpu": 2,
            "podOnly": {"affinity": {"nodeAffinity": pinned}},
        },
        "device": {"container": {"resources": {"requests": {"example.test/gpu": "1"}}}},
        "fits": {},
        "gated": {"spec": {"schedulingGates": [{"name": "wait"}]}},
        "lonely": {"follow": [{"topologyKey": "zone", "app": "nobody"}]},
        "nominated": {},
        "nowhere": {"require": {"zone": ["z"]}},
        "tainted": {"require": {"zone": ["c"]}},
    }
    workloads = {name: {"pending": 1} | given for name, given in waiting.items()}
    workloads["slow"] = {
        "pods": {"a1": 1},
        "status": {"phase": "Pending", "containerStatuses": [pulling]},
    }
    items = manifests(nodes, workloads)
    find(items, "Pod", "nominated-0")["status"]["nominatedNodeName"] = "a1"
    write_snapshot(snapshot_of(items, captured="all"), tmp_path)
    sql = "SELECT pod, matching_nodes, suitable_nodes, blocker, message FROM pending_pods"
    look_at = "a suitable node has room, so look at its"
    assert api.open(tmp_path).sql(sql).rows() == [
        ("both-0", 3, 2, "room", "no suitable node has the cpu, the memory and a pod slot at once"),
        ("claim-0", 3, 2, "claim", "its claim gone is missing, lost or being deleted"),
        ("daemon-0", 1, 1, "room", "no suitable node has enough free: cpu"),
        ("device-0", 3, 2, "room", "no suitable node has enough free: example.test/gpu"),
        ("fits-0", 3, 2, "unknown", f"{look_at} scheduler (default-scheduler) and events"),
        ("gated-0", 3, 2, "gated", "it has a scheduling gate"),
        ("lonely-0", 3, 2, "pod-rules", f"{look_at} pod affinity or anti-affinity"),
        ("nominated-0", 3, 2, "preempting", "it waits for preempted pods to leave a1"),
        ("nowhere-0", 0, 0, "node-selection", "no node matches its nodeSelector and node affinity"),
        ("slow-0", 3, 2, "starting", "it is starting on a1: ImagePullBackOff"),
        ("tainted-0", 1, 0, "taints", "every node that it matches is tainted or cordoned"),
    ]


def test_every_table_and_internal_view_can_be_queried_with_cluster_and_time(shop):
    names = shop.catalog().filter(~shop.catalog()["kind"].is_in(["recipe", "view"]))["name"]
    for name in [*names, "policy_evictors"]:
        assert shop.sql(f"DESCRIBE {name}")["column_name"][:2].to_list() == ["cluster", "taken_at"]


def test_pods_have_a_workload_and_sql_that_took_it_from_a_view_still_runs(shop, fleet_store):
    db = [("ReplicaSet/db",)]
    assert shop.sql("SELECT workload FROM pods WHERE name = 'db-0'").rows() == db
    assert shop.sql("FROM pods WHERE name = 'db-0'").select("workload").rows() == db
    joined = "FROM pods JOIN pod_evictability ON pod = name WHERE name = 'db-0'"
    assert shop.sql(f"SELECT workload {joined}").rows() == db
    assert shop.sql(f"SELECT workload, pods.* {joined}").select("workload").rows() == db
    with pytest.raises(api.InputError, match="workloud"):
        shop.sql("SELECT workload, workloud FROM pods")
    counted = "SELECT count(*) FROM pods WHERE workload = 'ReplicaSet/api' AND cluster = 'prod'"
    assert api.open(fleet_store).sql(f"{counted} GROUP BY taken_at ORDER BY taken_at").rows() == [
        (pods,) for pods in (1, 2, 3, 3)
    ]


def test_a_static_pod_without_an_owner_is_no_workload(folder_of):
    mirror = {"kubernetes.io/config.mirror": "abc"}
    etcd = {"kind": "Pod", "pods": {"a1": 1}, "annotations": mirror}
    cluster = api.open(folder_of({"a1": {}, "b1": {}}, {"etcd": etcd}))
    for name in ("workloads", "workload_zones", "budget_coverage"):
        assert cluster.view(name).is_empty()
    assert cluster.recipe("zone-headroom")["displaced_cpu_millicores"].sum() == 0
    assert cluster.sql("SELECT name, workload FROM pods").rows() == [("etcd-0", None)]


def test_a_node_costs_the_first_price_that_matches_it(folder_of, tmp_path):
    spot = {"karpenter.sh/capacity-type": "spot", "karpenter.sh/nodepool": "web"}
    nodes = {"a1": {"labels": spot}, "a2": {"labels": {"karpenter.sh/nodepool": "web"}}, "b1": {}}
    prices = [
        {"nodeSelector": "karpenter.sh/capacity-type=spot", "hourly": 0.1},
        {"nodeSelector": "karpenter.sh/nodepool=web", "hourly": 0.3},
    ]
    policy = tmp_path / "policy.yaml"
    policy.write_text(
        json.dumps(policy_document({"RemoveDuplicates": {}}, resettle={"prices": prices}))
    )
    assert rows(api.open(folder_of(nodes), policy=policy).view("node_costs")) == [
        ("a1", "a", "web", True, 0.1, 73.0),
        ("a2", "a", "web", False, 0.3, 219.0),
        ("b1", "b", None, False, None, None),
    ]


@pytest.mark.afresh
@pytest.mark.parametrize("copied_bytes", [0, 10**9])
def test_a_folders_name_is_neither_a_glob_nor_a_partition(folder_of, monkeypatch, copied_bytes):
    monkeypatch.setattr("resettle.sql.database._COPIED_BYTES", copied_bytes)
    folder_of({"b1": {}}, name="name=1")
    database = Database(open_snapshot(folder_of({"a1": {}}, name="name=[1]")), Policy())
    assert database.values("SELECT name FROM nodes") == ["a1"]
