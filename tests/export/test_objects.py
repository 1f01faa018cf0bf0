"""Every kind but pods."""

import pytest

from tests.builders import ZONE, manifest, reference, snapshot_of, template, uid_of
from tests.export.helpers import is_in, rows_of

DISRUPTED = {"onPodConditions": [{"type": "DisruptionTarget"}]}
KILLED = {"onExitCodes": {"operator": "In", "values": [137]}}


def row_of(table, api_version, kind, **fields):
    (row,) = rows_of(snapshot_of([manifest(api_version, kind, "it", "shop", **fields)]), table)
    return row


def rules(*given):
    return {"podFailurePolicy": {"rules": [{"action": action} | on for action, on in given]}}


@pytest.mark.parametrize(
    ("spec", "failed", "left"),
    [
        ({}, 0, 6),
        ({"backoffLimit": 0}, 0, 0),
        ({"backoffLimit": 3}, 2, 1),
        ({"backoffLimit": 1}, 2, 0),
        (rules(("Ignore", DISRUPTED), ("FailJob", KILLED)), 6, None),
        (rules(("Ignore", KILLED), ("Ignore", DISRUPTED)), 0, None),
        (rules(("FailJob", KILLED), ("Ignore", DISRUPTED)), 0, 0),
        (rules(("FailIndex", DISRUPTED)), 0, 0),
        (rules(("Count", KILLED), ("Ignore", DISRUPTED)), 1, 5),
        (rules(("Count", DISRUPTED), ("FailJob", KILLED)), 1, 5),
        (rules(("Ignore", KILLED)), 1, 5),
        ({"backoffLimit": 2**31 - 1, "backoffLimitPerIndex": 2}, 1, 1),
    ],
)
def test_evictions_that_a_job_survives(spec, failed, left):
    job = row_of("owners", "batch/v1", "Job", spec=spec, status={"failed": failed})
    assert job["job_failures_left"] == left
    assert job["job_waits_for_termination"] == ("podFailurePolicy" in spec)


def test_failures_that_a_job_has_yet_to_count():
    status = {"failed": 1, "uncountedTerminatedPods": {"failed": ["a", "b"]}}
    assert row_of("owners", "batch/v1", "Job", status=status)["job_failures_left"] == 3


@pytest.mark.parametrize(
    ("api_version", "kind", "fields", "expected"),
    [
        (
            "apps/v1",
            "StatefulSet",
            {"status": {"observedGeneration": 1, "updateRevision": "r2"}},
            {"is_ordered": True, "update_strategy": "RollingUpdate", "update_revision": "r2"},
        ),
        (
            "apps/v1",
            "DaemonSet",
            {"spec": {"updateStrategy": {"rollingUpdate": {"maxSurge": "10%"}}}},
            {"has_surge": True, "replicas": None, "has_status": False},
        ),
        (
            "apps/v1",
            "Deployment",
            {"spec": {"paused": True, "strategy": {"type": "Recreate"}}},
            {"is_paused": True, "update_strategy": "Recreate", "replicas": 1},
        ),
        (
            "apps/v1",
            "ReplicaSet",
            {
                "meta": {
                    "ownerReferences": [reference("Rollout", "top", "shop", "argoproj.io/v1")]
                },
                "status": {"conditions": [{"type": "ReplicaFailure", "status": "True"}]},
            },
            {"has_replica_failure": True, "owner_kind": "Rollout", "owner_group": "argoproj.io"},
        ),
        (
            "v1",
            "ReplicationController",
            {"spec": {"selector": {"app": "it"}, "template": template("it", {})}},
            {"selector": [is_in("app", "it")], "update_strategy": None},
        ),
        (
            "argoproj.io/v1alpha1",
            "Rollout",
            {
                "spec": {"strategy": {"canary": {"steps": [{"pause": {}}]}}},
                "status": {"observedGeneration": "7c9f", "pauseConditions": [{"reason": "Step"}]},
            },
            {"is_paused": True, "has_status": True, "template_spec_id": None},
        ),
        ("batch/v1", "CronJob", {"spec": {"suspend": True}}, {"is_paused": True}),
    ],
)
def test_owners(api_version, kind, fields, expected):
    row = row_of("owners", api_version, kind, **fields)
    assert {name: row[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("strategy", "has_surge"),
    [
        ({}, True),
        ({"rollingUpdate": {"maxSurge": 10}}, True),
        ({"rollingUpdate": {"maxSurge": 0}}, False),
        ({"rollingUpdate": {"maxSurge": "0%"}}, False),
        ({"type": "Recreate"}, False),
    ],
)
def test_whether_a_deployment_may_surge(strategy, has_surge):
    row = row_of("owners", "apps/v1", "Deployment", spec={"strategy": strategy})
    assert row["has_surge"] == has_surge


def test_a_node_keeps_the_autoscalers_opt_out():
    kept = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
    row = row_of("nodes", "v1", "Node", meta={"annotations": kept | {"note": "private"}})
    assert row["annotations"] == kept


def test_a_node():
    status = {
        "capacity": {"cpu": "3500m", "memory": "1Ki"},
        "conditions": [{"type": "Ready", "status": "Unknown"}],
        "images": [{"names": ["b:1", "a@sha256:0"], "sizeBytes": 5}],
    }
    row = row_of("nodes", "v1", "Node", status=status)
    assert (row["is_ready"], row["allocatable"]) == (False, {"cpu": 3500, "memory": 1024})
    assert [tuple(each.values()) for each in row["images"]] == [("a@sha256:0", 5), ("b:1", 5)]


@pytest.mark.parametrize(("spec", "selector"), [({}, None), ({"selector": {}}, [])])
def test_a_budgets_null_selector_is_not_an_empty_one(spec, selector):
    row = row_of("budgets", "policy/v1", "PodDisruptionBudget", spec=spec | {"minAvailable": "50%"})
    assert (row["selector"], row["min_available"], row["has_status"]) == (selector, "50%", False)


def test_a_service_without_labels_to_select_selects_nothing():
    assert row_of("services", "v1", "Service", spec={"selector": {}})["selector"] is None


def test_a_quota():
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}
    spec = {
        "hard": {"requests.cpu": "2", "pods": "10"},
        "scopes": ["NotTerminating"],
        "scopeSelector": {"matchExpressions": [scope]},
    }
    row = row_of("quotas", "v1", "ResourceQuota", spec=spec, status={"used": {"pods": "3"}})
    assert (row["hard"], row["used"]) == ({"pods": 10, "requests.cpu": 2000}, {"pods": 3})
    assert row["scopes"] == [
        is_in("NotTerminating", operator="Exists"),
        is_in("PriorityClass", "high"),
    ]


@pytest.mark.parametrize(("claim", "is_ephemeral"), [("web-0-data", True), ("data-web-0", False)])
def test_a_claim_that_a_pod_owns(claim, is_ephemeral):
    meta = {"name": claim, "ownerReferences": [reference("Pod", "web-0", api_version="v1")]}
    row = row_of("claims", "v1", "PersistentVolumeClaim", meta=meta)
    assert row["ephemeral_pod_uid"] == (uid_of("Pod", "web-0", "shop") if is_ephemeral else None)


def test_a_migrated_volume_counts_for_its_csi_driver_and_hides_its_handle():
    meta = {"labels": {ZONE: "a__b", "team": "shop"}}
    in_tree, csi = (
        row_of("volumes", "v1", "PersistentVolume", meta=meta, spec=spec)
        for spec in (
            {"awsElasticBlockStore": {"volumeID": "vol-1"}},
            {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}},
        )
    )
    assert in_tree == csi
    assert (csi["driver"], csi["labels"]) == ("ebs.csi.aws.com", {ZONE: "a__b"})
    assert "vol" not in csi["handle"]


def test_attach_limits_and_attachments():
    api = "storage.k8s.io/v1"
    drivers = [{"name": "unlimited"}, {"name": "ebs", "allocatable": {"count": 25}}]
    limit = row_of("attach_limits", api, "CSINode", spec={"drivers": drivers})
    assert limit == {"node_name": "it", "driver": "ebs", "max_volumes": 25}
    spec = {"nodeName": "a1", "source": {"persistentVolumeName": "pv"}}
    attachment = row_of("volume_attachments", api, "VolumeAttachment", spec=spec)
    assert attachment == {"name": "it", "node_name": "a1", "volume_name": "pv"}


def test_an_owner_keeps_only_the_annotations_that_say_who_deployed_it_or_are_ours():
    kept = {"meta.helm.sh/release-name": "shop", "resettle.io/accept": "one is enough"}
    meta = {"labels": {"team": "a"}, "annotations": kept | {"note": "secret"}}
    strategy = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "10%"}}
    spec = {"strategy": strategy, "template": template("web", {})}
    row = row_of("owners", "apps/v1", "Deployment", meta=meta, spec=spec)
    assert (row["labels"], row["annotations"]) == ({"team": "a"}, kept)
    assert (row["max_surge"], row["max_unavailable"]) == ("0", "10%")
    assert row["template_labels"] == {"app": "web", "workload": "web"}


@pytest.mark.parametrize(
    ("version", "metrics", "types"),
    [
        ("v1", {"targetCPUUtilizationPercentage": 80}, ["Resource"]),
        ("v2", {"metrics": [{"type": "Pods"}, {"type": "External"}]}, ["External", "Pods"]),
    ],
)
def test_an_autoscaler(version, metrics, types):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 9} | metrics
    status = {"currentReplicas": 2, "desiredReplicas": 3}
    kind = "HorizontalPodAutoscaler"
    row = row_of("autoscalers", f"autoscaling/{version}", kind, spec=spec, status=status)
    assert list(row.values()) == ["shop", "it", "Deployment", "web", 1, 9, 2, 3, types]


def test_a_storage_class():
    row = row_of(
        "storage_classes",
        "storage.k8s.io/v1",
        "StorageClass",
        meta={"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        provisioner="disk.example.test",
        volumeBindingMode="WaitForFirstConsumer",
        allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["a"]}]}],
    )
    assert (row["is_default"], row["waits_for_consumer"]) == (True, True)
    assert row["allowed_topologies"] == [{"expressions": [is_in(ZONE, "a")], "fields": []}]
