"""What Kubernetes 1.35 to 1.37 added. The expected values come from its source, not from a run."""

import pytest

from resettle.model.cluster import ClusterModel
from resettle.model.resource_scores import ResourceScores
from resettle.sql.database import Database
from tests.builders import (
    TAKEN_AT,
    capture_of,
    find,
    manifest,
    manifests,
    policy_of,
    snapshot_of,
)
from tests.planning.plans import TAINTS, evicted, plan_of
from tests.rules.leaving import leaving, outcome


def notes(kubelet, server=None):
    capture = capture_of(leaving(version=kubelet), "all")
    capture.server_version = server
    return Database(capture.snapshot("test", TAKEN_AT), policy_of(TAINTS)).values("FROM unverified")


def test_a_cluster_newer_than_the_model_is_not_verified():
    assert notes("v1.34.9") == notes("v1.9.0") == notes("<b>") == notes(None) == []
    assert "v1.35.1, by its kubelets, which is newer than the 1.34" in notes("v1.35.1-eks-1a2b")[0]
    assert "v1.38.0, which is newer than the model" in notes("v1.35.1", server="v1.38.0")[0]


@pytest.mark.parametrize(
    ("operator", "taint", "is_tolerated"),
    [
        ("Gt", "1000", True),
        ("Gt", "950", False),
        ("Gt", "0999", False),
        ("Gt", "high", False),
        ("Gt", "9" * 20, False),
        ("Lt", "0", True),
        ("Lt", "950", False),
        ("Lt", "", False),
    ],
)
def test_tolerations_that_compare(operator, taint, is_tolerated):
    nodes = {"a1": {"taints": [{"key": "sla", "value": taint, "effect": "NoSchedule"}]}, "b1": {}}
    spec = {"tolerations": [{"key": "sla", "operator": operator, "value": "950"}]}
    plan = plan_of(manifests(nodes, {"web": {"pods": {"a1": 1}, "spec": spec}}), TAINTS)
    assert (evicted(plan), plan.blocked) == ([] if is_tolerated else ["web-0"], ())


@pytest.mark.parametrize("side", ["podOnly", "templateOnly"])
@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"workloadRef": {"name": "train", "podGroup": "workers"}}, "belongs to a gang"),
        ({"schedulingGroup": {"podGroupName": "workers"}}, "belongs to a gang"),
        ({"evictionResponders": [{"name": "example.test/migrate"}]}, "names evictionResponders"),
    ],
)
def test_a_pod_that_does_not_move_alone_is_unknown(side, spec, words):
    assert outcome(leaving(**{side: spec})).startswith(f"unknown: it {words}")


@pytest.mark.parametrize(
    ("feature", "web"),
    [
        (
            "RestartAllContainersOnContainerExits",
            {"container": {"restartPolicyRules": [{"action": "RestartAllContainers"}]}},
        ),
        ("UserNamespacesHostNetworkSupport", {"spec": {"hostNetwork": True, "hostUsers": False}}),
        (
            "VolumeBindMountOptions",
            {"container": {"volumeMounts": [{"bindMountOptions": ["nodev"]}]}},
        ),
    ],
)
def test_every_node_that_suits_a_pod_must_declare_what_it_needs(feature, web):
    items = leaving(nodes={"b1": {}, "b2": {}}, **web)
    find(items, "Node", "b1")["status"]["declaredFeatures"] = [feature]
    assert (
        outcome(items)
        == f"unknown: its replacement needs the feature {feature}, which node b2 lacks"
    )
    find(items, "Node", "b2")["status"]["declaredFeatures"] = [feature]
    assert outcome(items) == "moves"


@pytest.mark.parametrize(
    ("drivers", "version", "moves"),
    [
        (["disk.example.test"], "v1.37.0", True),
        ([], "v1.34.0", False),
        (None, "v1.37.0", False),
        (None, "v1.34.0", True),
    ],
)
def test_every_node_in_reach_of_a_volume_must_have_its_driver(drivers, version, moves):
    registered = {"a1": ["disk.example.test"], "a2": drivers, "b1": []}
    objects = [
        manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": [{"name": d} for d in has]})
        for name, has in registered.items()
        if has is not None
    ]
    items = leaving(objects, {"a2": {}, "b1": {}}, version, kind="StatefulSet", zonalDisk=True)
    blocked = "unknown: its replacement needs the CSI driver disk.example.test, which node a2 lacks"
    assert outcome(items) == ("moves" if moves else blocked)


@pytest.mark.parametrize(
    ("asked", "reason", "held"), [(1, "", 3), (4, "", 4), (4, "Infeasible", 3)]
)
def test_a_pod_that_is_being_resized_as_a_whole_holds_the_larger_amount(asked, reason, held):
    status = {
        "resources": {"requests": {"cpu": "3"}},
        "allocatedResources": {"cpu": "2"},
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }
    items = leaving(spec={"resources": {"requests": {"cpu": asked}}}, status=status)
    assert snapshot_of(items).tables["pods"]["cpu_millicores"].to_pylist() == [held * 1000]


@pytest.mark.parametrize(("version", "scores"), [("v1.35.0", [87, 87]), ("v1.36.0", [68, 81])])
def test_balanced_allocation_scores_the_change_from_1_36(version, scores):
    """web takes a quarter of the cpu. b1 is empty, and half of b2's memory is taken."""
    workloads = {
        "web": {"pods": {"a1": 1}, "cpu": 2, "memory": "0"},
        "cache": {"pods": {"b2": 1}, "cpu": 0, "memory": "32Gi"},
    }
    items = manifests({"a1": {}, "b1": {}, "b2": {}}, workloads)
    find(items, "Node", "a1")["status"]["nodeInfo"] = {"kubeletVersion": version}
    cluster = ClusterModel(Database(snapshot_of(items), policy_of(TAINTS)))
    assert ResourceScores(cluster).balance(cluster.pods.replacement(1), [1, 2]).tolist() == scores
