"""Drains on a cluster whose autoscaler adds nodes, or does not."""

import threading

import pytest

from tests import builders
from tests.apply.stage import with_hashes
from tests.groups import EKS, in_group, placeholders, scaling_group, status

PAIR = {"kind": "StatefulSet", "pods": {"a1": 2}, "cpu": 2}
GROUPS = status({scaling_group("old"): (1, 1, 1), scaling_group("next"): (1, 1, 5)})
FULL = {"filler": {"pods": {"b1": 1}, "cpu": 8}}


@pytest.fixture(autouse=True)
def role(stage):
    with stage.cluster.granting("cordon"):
        yield


def drain(stage, workloads, objects=(), until_empty=True):
    nodes = {"a1": in_group("old"), "b1": in_group("next")}
    stage.cluster.load(with_hashes(builders.manifests(nodes, workloads, [GROUPS, *objects])))
    options = ["--drain", f"{EKS}=old", *["--until-empty"] * until_empty]
    stage.plan(options=options, resettle={"surge": {"waitForNode": "4s"}})


def after_first_eviction(stage, action):
    timer = threading.Timer(0.5, action)
    stage.proxy.fault = lambda request: request.is_eviction and not timer.ident and timer.start()


def homes(stage, workload):
    pods = [p for p in stage.cluster.items("Pod") if p["metadata"]["name"].startswith(workload)]
    return sorted(pod["spec"].get("nodeName", "") for pod in pods)


def test_a_stateful_set_leaves_for_a_node_that_comes_once_its_pod_waits(stage):
    drain(stage, {"kafka": PAIR} | FULL)
    after_first_eviction(stage, lambda: stage.cluster.create(builders.node("b2", in_group("next"))))
    stage.apply()
    assert (homes(stage, "kafka"), stage.labelled) == (["b2", "b2"], {"a1"})


def test_the_drain_stops_if_no_node_comes_and_a_second_run_takes_no_other_pod(stage):
    drain(stage, {"kafka": PAIR, "zoo": PAIR} | FULL, until_empty=False)
    assert "no node of eks-next" in " ".join(stage.apply(exits=1).output.split())
    assert stage.receipt.reason == "no-node"
    stage.apply(exits=1)
    assert sum(request.is_eviction for request in stage.proxy.requests) == 1


def test_the_drain_stops_when_a_node_joins_that_its_selector_matches(stage):
    drain(stage, {"kafka": PAIR})
    after_first_eviction(stage, lambda: stage.cluster.create(builders.node("a2", in_group("old"))))
    assert "a2" in stage.apply(exits=1).output
    assert stage.receipt.reason == "nodes-joined"


def test_placeholders_make_way_and_keep_no_node_in_use(stage):
    low = builders.manifest("scheduling.k8s.io/v1", "PriorityClass", "low", value=-10)
    spare = placeholders({"a1": 1, "b1": 2}, 4)
    spare["spec"]["priorityClassName"] = "low"
    drain(stage, {"kafka": PAIR, "spare": spare}, [low])
    stage.apply()
    assert (homes(stage, "kafka"), stage.labelled) == (["b1", "b1"], {"a1"})


def test_a_cordon_that_cluster_autoscaler_lifts_is_made_again(stage):
    drain(stage, {"kafka": PAIR | {"cpu": 1}})
    doomed = [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]

    def give_up_removing(request):
        if request.is_eviction:
            stage.proxy.fault = lambda request: None
            for spec in ({"taints": doomed}, {"taints": None, "unschedulable": None}):
                stage.cluster.patch("Node", None, "a1", {"spec": spec})

    stage.proxy.fault = give_up_removing
    assert "Cluster Autoscaler lifted" in " ".join(stage.apply().output.split())
    assert stage.receipt.status == "deferred"
    stage.apply()
    assert (homes(stage, "kafka"), stage.labelled) == (["b1", "b1"], {"a1"})
