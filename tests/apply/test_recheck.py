"""The cluster has moved on since the review."""

from datetime import UTC, datetime, timedelta

import pytest

from tests import builders
from tests.apply.stage import NODES, READY, UNTRIED, on_a1
from tests.support.kubelets import BEHAVIOUR, running_status
from tests.support.processes import wait_for
from tests.support.proxy import Answer

PAUSED = "resettle.io/paused"
OPT_OUT = {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}


def pause(cluster, value):
    cluster.patch("Namespace", None, "kube-system", {"metadata": {"annotations": {PAUSED: value}}})


def test_each_eviction_is_judged_again(stage):
    cluster = stage.cluster
    workloads = {
        "gone": on_a1(),
        "renewed": on_a1(kind="StatefulSet", budget={"maxUnavailable": 1}),
        "mended": {"pods": {"a2": 1}},
        "guarded": on_a1(),
        "rolling": on_a1(kind="Deployment"),
        "homeless": on_a1(require={"zone": ["a", "c"]}),
        "same": on_a1(),
    }
    nodes = NODES | {"a2": {"zone": "d", "taints": ["retiring"]}, "c1": {}}
    stage.prepare(workloads, nodes)

    cluster.delete("Pod", "shop", "gone-0")
    cluster.delete("Pod", "shop", "renewed-0")
    cluster.patch("Node", None, "a2", {"spec": {"taints": None}})
    cluster.patch("Pod", "shop", "guarded-0", OPT_OUT)
    stage.change_template("rolling", "Deployment", metadata={"annotations": {BEHAVIOUR: "unready"}})
    cluster.patch("Node", None, "c1", {"spec": {"unschedulable": True}})
    wait_for(lambda: len(cluster.items("Pod")) == len(workloads) + 1, "the new pods")
    stage.apply()

    assert stage.outcomes == {
        "gone-0": ("skipped", "gone"),
        "renewed-0": ("skipped", "replaced"),
        "mended-0": ("skipped", "mended"),
        "guarded-0": ("skipped", "protected"),
        "rolling-0": ("skipped", "rollout"),
        "homeless-0": ("skipped", "no-place"),
        "same-0": READY,
    }
    assert sum(request.is_eviction for request in stage.proxy.requests) == 1


def test_a_change_during_the_run_is_seen_by_the_next_round(stage):
    stage.prepare({"web": on_a1(2)})

    def untaint():
        stage.cluster.patch("Node", None, "a1", {"spec": {"taints": None}})

    stage.on_eviction(untaint)
    stage.apply()
    assert sorted(stage.outcomes.values()) == [READY, ("skipped", "mended")]


def test_a_pod_that_changes_after_its_recheck_is_spared(stage):
    cluster = stage.cluster
    stage.prepare({"web": on_a1(), "db": on_a1(kind="StatefulSet", budget={"maxUnavailable": 1})})

    def is_renewed():
        return any(pod["metadata"]["name"] == "db-0" for pod in cluster.items("Pod"))

    def just_in_time(request):
        if request.path.endswith("/pods/web-0"):
            cluster.patch("Pod", "shop", "web-0", OPT_OUT)
        elif request.path.endswith("/pods/db-0"):
            cluster.delete("Pod", "shop", "db-0")
            wait_for(is_renewed, "the successor")

    stage.proxy.fault = just_in_time
    stage.apply()

    assert stage.outcomes == {"web-0": ("skipped", "protected"), "db-0": ("skipped", "replaced")}
    assert not any(request.is_eviction for request in stage.proxy.requests)


def test_the_pause_flag_halts_before_the_next_eviction(stage):
    stage.prepare({"web": on_a1(), "api": on_a1()})
    stage.on_eviction(lambda: pause(stage.cluster, "incident 7\x1b[2J"))

    result = stage.apply("--concurrency", "1", exits=1)

    assert "incident 7\\x1b[2J" in result.stderr
    assert "\x1b" not in result.output
    assert (stage.receipt.status, stage.receipt.reason) == ("halted", "paused")
    assert sorted(outcome for outcome, _ in stage.outcomes.values()) == ["evicted", "pending"]
    assert "paused" in stage.apply("--dry-run", exits=1).stderr

    pause(stage.cluster, None)
    stage.apply()
    assert sorted(stage.evicted) == ["api-0", "web-0"]


@pytest.mark.parametrize(("hours", "status", "exits"), [(3, "deferred", 0), (24.1, "expired", 2)])
def test_time_that_runs_out_stops_the_next_eviction(stage, monkeypatch, hours, status, exits):
    start = datetime.now(UTC) - timedelta(hours=1)
    window = {"start": f"{start:%H:%M}", "end": f"{start + timedelta(hours=2):%H:%M}"}
    stage.prepare({"web": on_a1(), "api": on_a1()}, resettle={"maintenanceWindows": [window]})
    later = datetime.now(UTC) + timedelta(hours=hours)
    stage.on_eviction(lambda: monkeypatch.setattr("resettle.apply.run.now", lambda: later))

    stage.apply("--concurrency", "1", exits=exits)

    assert stage.receipt.status == status
    assert sorted(stage.outcomes.values()) == [READY, UNTRIED]


def test_utilization_is_measured_again_for_each_round(stage):
    def metrics_server(request):
        if "metrics.k8s.io" not in request.path:
            return None
        if "/pods" in request.path:
            used = [{"name": "app", "usage": {"cpu": "1"}}]
            names = ({"name": f"web-{n}", "namespace": "shop"} for n in range(4))
            items = [{"metadata": name, "containers": used} for name in names]
        else:
            cpus = {"a1": "1" if stage.evicted else "6", "b1": "0"}
            items = [{"metadata": {"name": n}, "usage": {"cpu": cpu}} for n, cpu in cpus.items()]
        return Answer(200, {"metadata": {}, "items": items})

    stage.proxy.fault = metrics_server
    rule = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}
    stage.prepare(
        {"web": on_a1(4, cpu="1")},
        {"a1": {}, "b1": {}},
        {"LowNodeUtilization": rule | {"metricsUtilization": {"source": "KubernetesMetrics"}}},
        kubeconfig=stage.proxy.kubeconfig,
        metricsProviders=[{"source": "KubernetesMetrics"}],
    )
    stage.apply()
    assert sorted(stage.outcomes.values()) == [READY, ("skipped", "mended")]


def test_a_rise_in_not_ready_nodes_halts(stage):
    aside = {"unschedulable": True}
    nodes = NODES | {"c1": aside, "c2": aside, "c3": aside | {"ready": False}}
    stage.prepare(
        {"web": on_a1(2)},
        nodes,
        resettle={"brake": {"notReadyNodesPercent": 20}, "outage": {"toleratedNodes": 2}},
    )

    def fail(node):
        lost = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
        stage.cluster.set_status("Node", None, node, lost)

    fail("c1")  # exactly the rise that is allowed
    stage.on_eviction(lambda: fail("c2"))
    result = stage.apply(exits=1)

    assert "3 of 5 nodes are NotReady, against 1 of 5" in result.stderr
    assert stage.receipt.reason == "nodes-not-ready"
    assert sorted(stage.outcomes.values()) == [READY, UNTRIED]


def test_an_outage_halts_only_where_a_ready_pod_would_be_moved(stage):
    ill = on_a1(annotations={BEHAVIOUR: "unready"}, status=running_status(is_ready=False))
    nodes = NODES | {"c1": {"ready": False, "unschedulable": True}, "c2": {"unschedulable": True}}
    stage.prepare(
        {"web": on_a1(), "ill": ill}, nodes, resettle={"brake": {"notReadyNodesPercent": 100}}
    )
    lost = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
    stage.cluster.set_status("Node", None, "c2", lost)

    assert "2 of 4 nodes are NotReady, which is an outage" in stage.apply(exits=1).stderr
    assert (stage.receipt.reason, stage.evicted) == ("outage", [])

    stage.veto("web-0")
    stage.apply()
    assert stage.evicted == ["ill-0"]


def test_pending_pods_halt_unless_the_plan_expected_them(stage):
    workloads = {
        "big": on_a1(3, require={"zone": ["a"]}),
        "web": on_a1(),
        "old": {"pending": 1, "cpu": 99},
    }
    plugins = {"DefaultEvictor": {"nodeFit": False}, "RemovePodsViolatingNodeTaints": {}}
    stage.prepare(workloads, plugins=plugins, resettle={"brake": {"unexpectedPendingPods": 0}})
    stage.cluster.load(builders.pods("new", {"kind": "Pod", "pending": 1, "cpu": 99}))

    assert "risen from 1 to 2" in stage.apply(exits=1).stderr
    assert (stage.receipt.reason, stage.evicted) == ("pods-pending", [])

    stage.cluster.delete("Pod", "shop", "new-0")
    stage.apply()
    unawaited = {f"big-{index}": ("evicted", "not-awaited") for index in range(3)}
    assert stage.outcomes == unawaited | {"web-0": READY}


def test_an_unattended_plan_is_judged_by_the_live_risks_and_not_by_its_own_words(stage):
    pair = {"pods": {"a1": 1, "b1": 1}}
    workloads = {"web": pair, "hurt": {"pods": {"a1": 1, "b1": 2}}, "solo": on_a1()}
    stage.prepare(workloads, resettle={"autoMerge": {}, "downtime": "allow"})
    for move in stage.document["moves"]:
        assert ("only-replica" in move.get("risks", ())) == (move["pod"] == "solo-0")
    stage.edit_plan(lambda plan: [move.pop("risks", None) for move in plan["moves"]])
    stage.cluster.set_status("Pod", "shop", "hurt-1", running_status(is_ready=False))
    options = "--unattended", "--policy", stage.home / "policy.yaml"

    assert "1 would be evicted" in stage.apply("--dry-run", *options).stdout
    stage.apply(*options)

    assert stage.evicted == ["web-0"]


def test_an_unattended_move_with_a_hidden_disk_is_skipped_as_unsafe(stage):
    db = {"kind": "StatefulSet", "pods": {"a1": 1, "b1": 1}, "zonalDisk": True}
    stage.prepare({"db": db}, NODES | {"a2": {}}, resettle={"autoMerge": {}})
    stage.edit_plan(lambda plan: plan["moves"][0].pop("risks"))

    stage.apply("--unattended", "--policy", stage.home / "policy.yaml")

    assert (stage.outcomes, stage.evicted) == ({"db-0": ("skipped", "unsafe")}, [])
    assert "the risk disk" in stage.receipt.evictions[0].message


def test_an_unattended_plan_can_neither_rename_a_workload_nor_loosen_the_brake(stage):
    settings = {"autoMerge": {}, "brake": {"unexpectedPendingPods": 0}}
    stage.prepare(
        {name: {"pods": {"a1": 1, "b1": 1}} for name in ("a", "b", "c")}, resettle=settings
    )

    def edit(plan):
        plan["baseline"]["pendingPods"] = 999999
        plan["moves"][0]["workload"] = "ReplicaSet/other"

    stage.edit_plan(edit)
    unfit = builders.pods("huge", {"kind": "Pod", "pods": {}, "pending": 1, "cpu": 999})

    def strand():
        stage.cluster.create(next(unfit))

    stage.on_eviction(strand)
    stage.apply("--unattended", "--policy", stage.home / "policy.yaml", "--concurrency=1", exits=1)

    assert (stage.receipt.reason, len(stage.evicted)) == ("pods-pending", 1)
    assert "ReplicaSet/other" in stage.receipt.evictions[0].message
