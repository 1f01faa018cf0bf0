"""Node groups and scaled workloads, from the objects to the views."""

import json

import pytest

from resettle.export.dumps.reader import read_dumps
from resettle.export.live import capture_cluster
from resettle.kube import client as kube
from resettle.sql.database import Database
from tests.builders import TAKEN_AT, manifest, manifests, policy_of, snapshot_of
from tests.export.helpers import rows_of
from tests.groups import (
    EKS,
    hpa,
    in_group,
    in_pool,
    node_pool,
    placeholders,
    requirement,
    scaling_group,
    status,
    status_map,
)

WEB, SPOT = scaling_group("web"), scaling_group("web-spot")
AS_TEXT = f"""Cluster-autoscaler status at 2026-01-01 10:00:00.1 +0000 UTC:
Cluster-wide:
  Health:      Healthy (ready=3 unready=0 notStarted=0 registered=3 longUnregistered=0)
  ScaleUp:     NoActivity (ready=3 registered=3)

NodeGroups:
  Name:        {WEB}
  Health:      Healthy (ready=2 unready=0 (resourceUnready=0) notStarted=0 longNotStarted=0 \
registered=2 longUnregistered=0 cloudProviderTarget=2 (minSize=1, maxSize=7))
               LastProbeTime:      2026-01-01 10:00:00.1 +0000 UTC m=+238.2
  ScaleUp:     NoActivity (ready=2 cloudProviderTarget=2)

  Name:        {SPOT}
  Health:      Healthy (ready=1 unready=0 notStarted=0 longNotStarted=0 registered=1 \
longUnregistered=0 cloudProviderTarget=1 (minSize=0, maxSize=3))
  ScaleUp:     Backoff (ready=1 cloudProviderTarget=1)
"""
ON_EKS = {"a1": in_group("web"), "b1": in_group("web"), "b2": in_group("web-spot")}
GKE = "https://www.googleapis.com/compute/v1/projects/p/zones/{}/instanceGroups/gke-c-{}-grp"


def database_of(nodes, objects, workloads=None, **settings):
    items = manifests(nodes, workloads or {"web": {"pods": {next(iter(nodes)): 1}}}, objects)
    return Database(snapshot_of(items, captured="all"), policy_of({}, resettle=settings))


def groups(database, columns="nodes, min_nodes, max_nodes, can_grow"):
    return database.mapping(f"SELECT name, ({columns}) FROM node_groups")


def test_the_status_as_text():
    database = database_of(ON_EKS, [status_map(AS_TEXT)])
    assert groups(database) == {WEB: (2, 1, 7, True), SPOT: (1, 0, 3, False)}
    assert "backs off" in groups(database, "note")[SPOT]
    assert database.values("FROM unverified") == []


def test_groups_are_matched_only_where_that_is_certain():
    shortened, pool = GKE.format("a", "long-nam-40ce0341"), "cloud.google.com/gke-nodepool"
    nodes = {
        "gke-c-long-nam-40ce0341-x1": {"zone": "a", "labels": {pool: "long-name-pool"}},
        "b1": {"labels": {pool: "api"}},
        "c1": {"labels": {pool: "api"}},
        "aks-db-123-vmss000000": {},
        "a2": {"labels": {"pool": "batch"}},
        "a3": {"labels": {"pool": "twin"}},
    }
    in_b, in_c = GKE.format("b", "api-1"), GKE.format("c", "api-2")
    sizes = dict.fromkeys([shortened, in_b, in_c, "aks-db-123-vmss", "twin-1", "twin-2"], (0, 1, 3))
    database = database_of(nodes, [status(sizes | {"prod-batch": (0, 4, 9)})])
    assert database.mapping("FROM group_nodes") == {
        "gke-c-long-nam-40ce0341-x1": shortened,
        "b1": in_b,
        "c1": in_c,
        "aks-db-123-vmss000000": "aks-db-123-vmss",
    }
    said = [each.split()[3] for each in database.values("FROM unverified")]
    assert said == ["prod-batch", "twin-1", "twin-2"]
    assert groups(database, "can_grow, can_shrink")["twin-1"] == (False, False)


@pytest.mark.parametrize("text", ["", "a: [", "autoscalerStatus: Initializing", AS_TEXT[:330]])
def test_a_status_that_cannot_be_read_is_said(text):
    database = database_of(ON_EKS, [status_map(text)])
    assert groups(database) == {}
    assert "taken as fixed" in database.values("FROM unverified")[0]


def test_a_status_that_is_no_longer_written_adds_no_node():
    written = {"cluster-autoscaler.kubernetes.io/last-updated": "2025-12-31 22:00:00.5 +0000 UTC"}
    database = database_of(ON_EKS, [status({WEB: (1, 2, 7)}, annotations=written)])
    assert groups(database) == {WEB: (2, 1, 7, False)}


def test_the_policy_corrects_and_declares():
    nodes = ON_EKS | {"c1": {"labels": {"rack": "1"}}, "c2": in_pool("main"), "d1": {}}
    objects = [status({WEB: (1, 2, 7), "asg-17": (0, 1, 4)}), node_pool("main")]
    declared = [
        {"nodeSelector": f"{EKS}=web", "min": 2},
        {"name": "asg-17", "nodeSelector": f"{EKS}=web-spot"},
        {"nodeSelector": "rack=1", "min": 1, "max": 5},
        {"name": "main", "max": 1},
    ]
    database = database_of(nodes, objects, nodeGroups=declared)
    assert groups(database, "nodes, min_nodes, max_nodes, nodes_from, min_from, max_from") == {
        WEB: (2, 2, 7, "policy", "policy", "status"),
        "asg-17": (1, 0, 4, "policy", "status", "status"),
        "rack=1": (1, 1, 5, "policy", "policy", "policy"),
        "main": (1, 0, 1, "node labels", "NodePool", "policy"),
    }
    assert groups(database, "note")["main"] == "it is at its maximum of 1 node"


def test_a_pool_offers_the_sizes_that_are_seen_and_allowed():
    cpus = "karpenter.k8s.aws/instance-cpu"
    nodes = {
        f"a{cpu}": in_pool("main", cpu, {cpus: str(cpu), "by-hand": "x"}) for cpu in (4, 8, 16)
    }
    bounded = [requirement(cpus, "8", operator="Gte"), requirement(cpus, "33", operator="Lt")]
    objects = [
        node_pool("main", "a", ["m4"], [requirement("tier", "x", "y")]),
        node_pool("next", "c", (), bounded, taints=["next"]),
    ]
    workloads = {"agent": {"kind": "DaemonSet", "pods": {"a4": 1}, "cpu": 1}}
    found = database_of(nodes, objects, workloads).sql(
        "SELECT node_group, zone, labels['tier'], labels['by-hand'], room['cpu'], is_sized "
        "FROM node_templates"
    )
    assert found.fetchall() == [
        ("main", "a", "x", None, 3000, True),
        ("main", "a", "y", None, 3000, True),
        ("next", "c", None, None, 32000, False),
        ("next", "c", None, None, 8000, True),
        ("next", "c", None, None, 16000, True),
    ]


def test_keda_counts_before_its_own_hpa_and_pause_pods_are_placeholders():
    spec = {"scaleTargetRef": {"name": "web"}, "minReplicaCount": 2, "idleReplicaCount": 0}
    scaled = manifest("keda.sh/v1alpha1", "ScaledObject", "web", "shop", spec=spec)
    workloads = {name: {"kind": "Deployment", "pods": {"a1": 1}} for name in ("web", "api")}
    workloads |= {"spare": placeholders({"a1": 1}, 1), "idle": placeholders({"a1": 1}, 1, 0)}
    database = database_of({"a1": {}}, [scaled, hpa("web", 100, 2), hpa("api", 5)], workloads)
    assert database.mapping(
        "SELECT workload, (min_replicas, max_replicas) FROM scaled_workloads"
    ) == {
        "Deployment/web": (0, 100),
        "Deployment/api": (1, 5),
    }
    assert database.values("SELECT name FROM pod_facts WHERE is_placeholder") == ["spare-0"]


def test_a_bundle_gives_the_status_and_nothing_of_other_config_maps(tmp_path):
    other = manifest("v1", "ConfigMap", "settings", "shop", data={"status": "secret"})
    files = {
        "cluster.json": manifests(ON_EKS, {"web": {"pods": {"a1": 1}}}),
        "configmaps.json": [other, status({WEB: (1, 2, 7)})],
    }
    for name, items in files.items():
        (tmp_path / name).write_text(json.dumps({"kind": "List", "items": items}))
    snapshot = read_dumps([tmp_path], pytest.fail).snapshot("test", TAKEN_AT)
    assert [row["name"] for row in rows_of(snapshot, "autoscaler_statuses")] == [WEB]


def test_the_exporter_gets_that_one_config_map_wherever_the_autoscaler_runs(cluster):
    image = {"image": "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.0"}
    workloads = {"scaler": {"kind": "Pod", "pods": {"a1": 1}, "container": image}}
    other = manifest("v1", "ConfigMap", "settings", "shop")
    cluster.load(manifests(ON_EKS, workloads, [status({WEB: (1, 2, 7)}, namespace="shop"), other]))
    client = kube.connect(cluster.exporter, None)
    snapshot = capture_cluster(client, pytest.fail).snapshot("test", TAKEN_AT)
    assert [row["max_size"] for row in rows_of(snapshot, "autoscaler_statuses")] == [7]
    for path in ("configmaps", "configmaps/settings"):
        assert client.request("GET", f"/api/v1/namespaces/shop/{path}").status == 403
