"""Each spare node holds one kind of pod, and `big` has room for them all."""

import pytest

from resettle import api
from resettle.snapshot.folder import write_snapshot
from tests.builders import HOST, manifests, snapshot_of
from tests.groups import in_group, in_pool, node_pool, scaling_group, status
from tests.query.fleet import run

SAFE, DISRUPT = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"
SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
STRICT = {"budget": {"minAvailable": 1}}
PORT = {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}
# A workload, and the reasons for which Karpenter and Cluster Autoscaler keep its node.
KINDS = {
    "plain": ({}, None, None),
    "strict": (STRICT, "budget", "budget"),
    "scratch": ({"spec": SCRATCH}, None, "local-storage"),
    "freed": ({"spec": SCRATCH, "annotations": {SAFE: "true"}}, None, None),
    "listed": ({"spec": SCRATCH, "annotations": {f"{SAFE}-local-volumes": "tmp"}}, None, None),
    "memory": (
        {"spec": {"volumes": [{"name": "m", "emptyDir": {"medium": "Memory"}}]}},
        None,
        None,
    ),
    "bare": ({"kind": "Pod"}, None, "not-replicated"),
    "custom": ({"kind": "Cluster", "apiVersion": "example.test/v1"}, None, "not-replicated"),
    "unsafe": ({"annotations": {SAFE: "false"}}, None, "not-safe-to-evict"),
    "marked": ({"annotations": {DISRUPT: "true"}}, "do-not-disrupt", None),
    "young": ({"annotations": {DISRUPT: "24h30m"}}, "do-not-disrupt", None),
    "lapsed": ({"annotations": {DISRUPT: "23h59m"}}, None, None),
    "daemon": ({"kind": "DaemonSet", "annotations": {DISRUPT: "true"}}, "do-not-disrupt", None),
    "system": ({"namespace": "kube-system", "spec": SCRATCH}, None, None),  # over an hour old
    "cheap": (STRICT | {"spec": {"priority": -11}}, "budget", None),
    "full": (STRICT | {"cpu": 5}, "budget", None),
    "pinned": ({"require": {HOST: ["pinned"]}}, "no-place", "no-place"),
    "disk": ({"kind": "StatefulSet", "zonalDisk": True}, "no-place", "no-place"),
}


def opened(folder, nodes, workloads, objects):
    write_snapshot(snapshot_of(manifests(nodes, workloads, objects)), folder)
    return api.open(folder)


def reasons(cluster):
    return cluster.sql("SELECT node_name, reason FROM held_nodes").rows()


@pytest.mark.parametrize("column", [1, 2], ids=["karpenter", "cluster-autoscaler"])
def test_each_autoscaler_has_its_own_rules(column, tmp_path):
    member = in_pool("main") if column == 1 else in_group("main")
    group = node_pool("main") if column == 1 else status({scaling_group("main"): (0, 18, 30)})
    nodes = {name: member | {"zone": "b" if name == "disk" else "a"} for name in KINDS}
    workloads = {name: kind[0] | {"pods": {name: 1}} for name, kind in KINDS.items()}
    cluster = opened(tmp_path / "s", nodes | {"big": {"zone": "a", "cpu": 64}}, workloads, [group])
    assert reasons(cluster) == sorted((name, k[column]) for name, k in KINDS.items() if k[column])


def test_what_a_group_forbids(tmp_path):
    zero = {"nodes": "0"}
    pools = {
        "static": {"replicas": 1},
        "never": {"disruption": {"consolidateAfter": "Never"}},
        "empty": {"disruption": {"consolidationPolicy": "WhenEmpty"}},
        "frozen": {"disruption": {"budgets": [zero]}},
        "drift": {"disruption": {"budgets": [zero | {"reasons": ["Drifted"]}]}},
        "nights": {"disruption": {"budgets": [zero | {"schedule": "@daily", "duration": "1h"}]}},
    }
    nodes = {name: in_pool(name) for name in pools} | {"least": in_group("least")}
    objects = [node_pool(name, **spec) for name, spec in pools.items()]
    objects.append(status({scaling_group("least"): (1, 1, 3)}))
    web = {"web": {"pods": dict.fromkeys(nodes, 1)}}
    assert reasons(opened(tmp_path / "s", nodes, web, objects)) == [
        ("empty", "when-empty"),
        ("frozen", "pool-budget"),
        ("least", "min-size"),
        ("never", "consolidation-off"),
        ("static", "static-pool"),
    ]


@pytest.mark.parametrize(
    ("rule", "is_held"),
    [
        ({}, False),
        ({"cpu": "2500m"}, True),
        ({"pods": {"a1": 4}, "cpu": "600m"}, True),  # each would fit alone
        ({"avoid": [{"topologyKey": "host", "app": "other"}]}, True),
        ({"avoid": [{"topologyKey": "zone"}]}, False),
        ({"follow": [{"topologyKey": "zone", "app": "other"}]}, False),
        ({"pods": {"a1": 1, "b1": 1}, "spread": [{"topologyKey": "zone"}]}, True),
        ({"spread": [{"topologyKey": "zone"}]}, False),
        ({"pods": {"a1": 1, "b1": 1}} | PORT, True),
    ],
)
def test_whether_a_pod_has_another_place(rule, is_held, tmp_path):
    workloads = {"web": {"pods": {"a1": 1}} | rule, "other": {"pods": {"b1": 1}, "cpu": 6}}
    cluster = opened(
        tmp_path / "s", {"a1": in_pool("main"), "b1": {}}, workloads, [node_pool("main")]
    )
    assert set(reasons(cluster)) == ({("a1", "no-place")} if is_held else set())


def test_explain_and_the_drain_that_it_names(tmp_path):
    lone = STRICT | {"kind": "Deployment", "hashed": True}
    nodes = {name: in_pool("main") for name in ("a1", "a2", "a3", "a4")} | {"own": {"cpu": 1}}
    workloads = {
        "solo": lone | {"pods": {"a1": 1}},
        "old": lone | {"pods": {"a2": 1}, "ownerSpec": {"strategy": {"type": "Recreate"}}},
        "huge": STRICT | {"pods": {"a3": 1}, "cpu": 8},
        "web": {"pods": {"a4": 1}},
    }
    opened(folder := tmp_path / "s", nodes, workloads, [node_pool("main")])

    def explained(name, code=0):
        return run("explain", folder, f"node/{name}", code=code).output

    assert "shop/solo-0: the budget solo allows no disruption" in explained("a1")
    assert f"Remedy: resettle plan {folder} --drain a1 --out plan" in explained("a1")
    assert "Remedy: add a replica" in explained("a2")
    assert "it is over 50% requested" in explained("a3")
    assert "would still stay" in explained("a3")
    assert "Nothing holds it" in explained("a4")
    assert "did not capture" not in explained("a4")
    assert "in no node group" in explained("own")
    assert "did you mean a1?" in explained("a11", code=2)


def test_explain_says_when_it_has_seen_no_budgets(tmp_path):
    items = manifests({"a1": in_pool("main")}, objects=[node_pool("main")])
    write_snapshot(snapshot_of(items), tmp_path / "dump")
    assert "The snapshot did not capture any" in run("explain", tmp_path / "dump", "node/a1").output
