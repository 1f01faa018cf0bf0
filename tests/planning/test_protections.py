"""Which pods are never evicted. Each test puts many workloads on one tainted node."""

from datetime import timedelta

from msgspec.structs import replace

from resettle.policy.load import load_policy
from resettle.records.holds import Hold
from tests.builders import TAKEN_AT, find, manifest, manifests, snapshot_of
from tests.planning.plans import (
    RETIRING,
    TAINTS,
    blocked,
    evicted,
    make_plan,
    plan_for,
    plan_of,
    priority_class,
    reasons,
)

NODES = {"a1": RETIRING, "b1": {"cpu": 64}}
ON_A1 = {"pods": {"a1": 1}}
EVICT = "descheduler.alpha.kubernetes.io/evict"
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def volume(name, **source):
    return ON_A1 | {"spec": {"volumes": [{"name": name, **source}]}}


def marked(annotations, given=ON_A1):
    return given | {"annotations": annotations}


def test_what_every_policy_protects():
    workloads = {
        "plain": ON_A1,
        "daemon": ON_A1 | {"kind": "DaemonSet"},
        "bare": ON_A1 | {"kind": "Pod"},
        "critical": ON_A1 | {"spec": {"priorityClassName": "system-node-critical"}},
        "old-critical": marked({"scheduler.alpha.kubernetes.io/critical-pod": ""}),
        "scratch": volume("tmp", emptyDir={"medium": "Memory"}),
        "host": volume("logs", hostPath={"path": "/var/log"}),
        "prefers": marked({"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}),
        "karpenter": marked({"karpenter.sh/do-not-disrupt": "true"}),
        "unsafe": marked({SAFE: "false"}),
        "operator": ON_A1 | {"kind": "Cluster", "apiVersion": "postgresql.example.test/v1"},
        "lookalike": ON_A1 | {"kind": "Job", "apiVersion": "batch.example.test/v1"},
    }
    plan = plan_for(NODES, workloads, TAINTS)

    assert evicted(plan) == ["plain-0"]
    unknown = {"operator-0": "unknown", "lookalike-0": "unknown"}
    assert reasons(plan) == {f"{name}-0": "protected" for name in list(workloads)[1:]} | unknown


def test_the_evict_annotation_lifts_only_some_protections():
    scratch = volume("tmp", emptyDir={})
    workloads = {
        "asks": marked({EVICT: "true"}, scratch),
        "declines": marked({EVICT: "false"}, scratch),
        "bare": marked({EVICT: "true"}) | {"kind": "Pod"},
        "torn": marked({EVICT: "true", SAFE: "false"}),
    }
    assert evicted(plan_for(NODES, workloads, TAINTS)) == ["asks-0"]


def test_a_policy_can_switch_protections_off():
    workloads = {
        "scratch": volume("tmp", emptyDir={}),
        "unsafe": marked({SAFE: "false"}),
        "operator": ON_A1 | {"kind": "Cluster", "apiVersion": "postgresql.example.test/v1"},
    }
    plugins = TAINTS | {"DefaultEvictor": {"evictLocalStoragePods": True}}
    settings = {"controllers": ["Cluster"], "ignoredOptOuts": [SAFE]}
    plan = plan_for(NODES, workloads, plugins, resettle=settings)
    assert evicted(plan) == ["operator-0", "scratch-0", "unsafe-0"]


def test_the_default_policy_moves_mesh_pods_and_leaves_cordons_and_claims():
    cordon = {"taints": ["node.kubernetes.io/unschedulable"], "unschedulable": True}
    workloads = {
        "mesh": volume("istio-data", emptyDir={}),
        "memory": volume("tmp", emptyDir={"medium": "Memory"}),
        "listed": marked({f"{SAFE}-local-volumes": "x,tmp"}, volume("tmp", emptyDir={})),
        "scratch": volume("tmp", emptyDir={}),
        "disk": ON_A1 | {"kind": "StatefulSet", "zonalDisk": True},
        "drained": {"pods": {"c1": 1}},
    }
    items = manifests(NODES | {"a2": {}, "c1": cordon}, workloads)
    policy = load_policy(None, print)
    policy = replace(policy, settings=replace(policy.settings, downtime="allow"))
    plan = make_plan(snapshot_of(items), policy)

    assert evicted(plan) == ["listed-0", "mesh-0"]
    assert reasons(plan) == dict.fromkeys(("memory-0", "scratch-0", "disk-0"), "protected")


def test_each_argument_of_the_evictor_protects():
    two = {"pods": {"a1": 1, "b1": 1}, "labels": {"movable": "yes"}, "budget": {"minAvailable": 1}}
    workloads = {
        "fine": two,
        "important": two | {"spec": {"priorityClassName": "high"}},
        "unlabelled": two | {"labels": {}},
        "single": two | ON_A1 | {"budget": {"minAvailable": 0}},
        "young": two | {"status": {"startTime": "2026-01-01T23:30:00Z"}},
        "unbudgeted": {key: value for key, value in two.items() if key != "budget"},
        "elsewhere": two | {"namespace": "lab"},
    }
    evictor = {
        "priorityThreshold": {"name": "high"},
        "labelSelector": {"matchLabels": {"movable": "yes"}},
        "namespaceLabelSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}},
        "minReplicas": 2,
        "minPodAge": "1h",
        "podProtections": {"extraEnabled": ["PodsWithoutPDB"]},
    }
    plugins = TAINTS | {"DefaultEvictor": evictor}
    plan = plan_for(NODES, workloads, plugins, [priority_class("high", 1000)])

    assert evicted(plan) == ["fine-0"]
    assert reasons(plan) == {f"{name}-0": "protected" for name in list(workloads)[1:]}


def test_a_pod_on_a_node_that_is_not_ready_or_missing_stays():
    nodes = {"a1": RETIRING | {"ready": False}, "b1": {}}
    plan = plan_for(nodes, {"web": ON_A1, "lost": {"pods": {"gone": 1}}}, TAINTS)

    assert (evicted(plan), reasons(plan)) == ([], {"web-0": "protected"})
    assert any("shop/lost-0 on gone" in note for note in plan.unverified)


def test_budgets_block_by_name():
    everything = manifest(
        "policy/v1", "PodDisruptionBudget", "all", "lab", spec={"selector": {}, "maxUnavailable": 1}
    )
    unready = {"conditions": [{"type": "Ready", "status": "False"}]}
    workloads = {
        "strict": ON_A1 | {"budget": {"maxUnavailable": 0}},
        "twice": ON_A1 | {"budget": {"maxUnavailable": 1}, "namespace": "lab"},
        "broken": ON_A1
        | {
            "budget": {"maxUnavailable": 0, "unhealthyPodEvictionPolicy": "AlwaysAllow"},
            "status": unready,
        },
    }
    plan = plan_for(NODES, workloads, TAINTS, [everything])

    assert evicted(plan) == ["broken-0"]
    assert reasons(plan) == {"strict-0": "budget", "twice-0": "budget"}
    assert "strict never allows" in blocked(plan, "strict-0").message
    assert "all, twice" in blocked(plan, "twice-0").message


def test_caps_take_the_pods_whose_loss_hurts_least():
    cost = "controller.kubernetes.io/pod-deletion-cost"
    workloads = {
        "a-important": ON_A1 | {"spec": {"priorityClassName": "high"}},
        "b-costly": marked({cost: "5"}),
        "c-plain": ON_A1,
        "d-unready": ON_A1 | {"status": {"conditions": []}},
        "e-best-effort": ON_A1 | {"container": {"resources": {}}},
    }
    nodes = {"a1": RETIRING} | {f"b{n}": {} for n in range(40)}
    items = manifests(nodes, workloads, [priority_class("high", 1000)])
    plan = plan_of(items, TAINTS, maxNoOfPodsToEvictTotal=4)

    assert [move.pod[0] for move in plan.moves] == ["e", "d", "c", "b"]
    assert reasons(plan) == {"a-important-0": "cap"}


def test_caps_per_node_namespace_and_workload():
    nodes = NODES | {"a2": RETIRING, "a3": RETIRING}
    workloads = {
        "one": {"pods": {"a1": 2}, "namespace": "x"},
        "two": {"pods": {"a1": 2}, "namespace": "y"},
        "many": {"pods": {"a2": 3}, "namespace": "z"},
        "more": {"pods": {"a3": 3}, "namespace": "z"},
    }
    plan = plan_for(
        nodes,
        workloads,
        TAINTS,
        maxNoOfPodsToEvictPerNode=3,
        maxNoOfPodsToEvictPerNamespace=3,
        resettle={"evictionsPerWorkload": {"total": 2}},
    )
    assert sum(move.node == "a1" for move in plan.moves) == 3
    assert sorted(move.node for move in plan.moves if move.namespace == "z") == ["a2", "a2", "a3"]


def test_records_hold_a_workload_for_one_rule_or_for_all():
    until = TAKEN_AT + timedelta(days=1)
    holds = [
        Hold("shop", "ReplicaSet/vetoed", "RemovePodsViolatingNodeTaints", "vetoed", "no", until),
        Hold("shop", "ReplicaSet/other", "PodLifeTime", "vetoed", "no", until),
        Hold("shop", "ReplicaSet/recent", None, "cooldown", "soon", until),
    ]
    workloads = dict.fromkeys(("vetoed", "other", "recent"), ON_A1)
    plan = plan_for(NODES, workloads, TAINTS, holds=holds)

    assert evicted(plan) == ["other-0"]
    assert reasons(plan) == {"vetoed-0": "vetoed", "recent-0": "cooldown"}


def test_namespaces_selectors_and_node_selector_limit_what_is_found():
    nodes = NODES | {"a1": RETIRING | {"labels": {"pool": "ours"}}, "a2": RETIRING}
    workloads = {
        "web": {"pods": {"a1": 1, "a2": 1}},
        "lab": ON_A1 | {"namespace": "lab"},
        "db": ON_A1,
    }
    args = {
        "namespaces": {"exclude": ["lab"]},
        "labelSelector": {
            "matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["db"]}]
        },
    }
    items = manifests(nodes, workloads)
    plan = plan_of(items, {"RemovePodsViolatingNodeTaints": args}, nodeSelector="pool=ours")

    assert [move.uid for move in plan.moves] == [find(items, "Pod", "web-0")["metadata"]["uid"]]
    assert plan.blocked == ()
