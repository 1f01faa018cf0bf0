"""Deploys that go wrong through storage, quotas, fixed fields, dead nodes and autoscalers."""

import json

from tests.builders import HOST, ZONE, manifest, template
from tests.groups import in_pool, node_pool
from tests.manifests.shapes import (
    BY_HOST,
    as_built,
    autoscaler,
    budget,
    claim,
    claim_spec,
    deployment,
    each_node,
    judged,
    on,
    pool,
    rolling,
    snapshot_in,
    storage_class,
    workload,
    written,
)
from tests.query.fleet import run

NEW_IMAGE = {"image": "example.test/app:2"}
RECREATE = {"strategy": {"type": "Recreate"}}
DEAD = {"ready": False, "taints": ["node.kubernetes.io/unreachable"]}


def assert_found(found, expected):
    """`expected` has words of each finding: from its message, its remedy or its status."""
    said = {k: f"{r['status']}: {r['message']}. {r['remedy']}." for k, r in found.items()}
    lacking = {key: text for key, text in said.items() if expected.get(key, "\0") not in text}
    assert (lacking, expected.keys() - said.keys()) == ({}, set())


def mounting(name, **spec):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}], **spec}


def stateful(name, replicas, class_name, size="1Gi", **given):
    templates = [{"metadata": {"name": "data"}, "spec": claim_spec(class_name, size)}]
    own = as_built(name) | {"volumeClaimTemplates": templates} | given.pop("ownerSpec", {})
    return workload(name, replicas, "StatefulSet", ownerSpec=own, **given)


def disk(name, driver="disk.example.test", zone="a"):
    in_zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    spec = {"csi": {"driver": driver, "volumeHandle": name}}
    spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [in_zone]}}
    bound = {"spec": claim_spec("old") | {"volumeName": name}, "status": {"phase": "Bound"}}
    return [
        manifest("v1", "PersistentVolume", name, spec=spec, status={"phase": "Bound"}),
        manifest("v1", "PersistentVolumeClaim", name, "shop", **bound),
    ]


def job(name, kind="Job", notes=None, ttl=None, **given):
    spec = {"template": template(name, given), "ttlSecondsAfterFinished": ttl}
    if kind == "CronJob":
        spec = {"schedule": "@daily", "jobTemplate": {"spec": spec}}
    return written(kind, name, spec, "batch/v1", annotations=notes)


def test_storage(tmp_path):
    free = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    objects = [
        storage_class("fast"),
        storage_class("in-b", zones="b"),
        storage_class("in-z", zones="z"),
        storage_class("path", "rancher.io/local-path"),
        storage_class("manual", "kubernetes.io/no-provisioner"),
        manifest("v1", "PersistentVolume", "free", spec=free | {"storageClassName": "manual"}),
        manifest("storage.k8s.io/v1", "CSIDriver", "nfs.test", spec={"attachRequired": False}),
        *(*disk("held"), *disk("shared", "nfs.test"), *disk("far")),
    ]
    running = {
        name: deployment({"a1": 1}, cpu=3, spec=mounting(name)) for name in ("held", "shared")
    }
    snapshot = snapshot_in(tmp_path, {"a1": {}, "a2": {}, "b1": {}}, running, objects)
    in_a, in_b = ({"require": {"zone": [zone]}} for zone in "ab")
    scratch = {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("fast")}}}
    documents = [
        stateful("missing", 1, "gone"),
        stateful("defaulted", 1, None),
        stateful("confined", 1, "in-b", **in_a),
        stateful("nowhere", 1, "in-z"),
        stateful("by-hand", 2, "manual"),
        stateful("fine", 3, "fast"),
        job("backup", "CronJob", spec=mounting("held")),
        workload("shared", container=NEW_IMAGE, spec=mounting("shared")),
        workload("far", spec=mounting("far"), **in_b),
        *(claim("first", "fast"), workload("first", cpu=2, spec=mounting("first"), **in_a)),
        *(claim("alone", "fast"), workload("alone", spec=mounting("alone"), **in_b)),
        *(claim("local", "path"), workload("local", spec=mounting("local"), **in_a)),
        *(claim("held", "fast"), claim("unused", "gone"), claim("spare", "fast")),
        workload("scratch", spec={"volumes": [scratch]}),
    ]
    assert_found(
        judged(snapshot, documents),
        {
            ("missing", "fit"): "names the storage class gone, which does not exist",
            ("defaulted", "fit"): "the cluster has no default one",
            ("confined", "fit"): "data-confined-0 can be used only in zone b, where no node suits",
            ("nowhere", "fit"): "in-z, whose allowedTopologies match no node. add a node there",
            ("unused", "fit"): "it would stay Pending: it names the storage class gone",
            ("by-hand", "fit"): "1 of 2 pods would not start: its claim data-by-hand-1 needs a",
            ("backup", "fit"): "two together. require pod affinity to the pods of Deployment/held",
            ("far", "fit"): "the volume of its claim far can be used only in zone a, where no node",
            ("first", "next-rollout"): "0 of 1. set the strategy Recreate; or use storage that",
            ("held", "admission"): "its storage class cannot be changed, from old to fast",
        },
    )
    lost = judged(snapshot, [stateful("fine", 1, "fast", **in_b)], "--lose", "b1")
    assert_found(lost, {("fine", "survival"): "failed: without b1, it is down for good"})


def test_quotas_on_claims_and_objects(tmp_path):
    limits = {
        "size": {"fast.storageclass.storage.k8s.io/requests.storage": "5Gi"},
        "claims": {"persistentvolumeclaims": "0"},
        "sets": {"count/replicasets.apps": "1", "secrets": "0"},
        "objects": {"count/statefulsets.apps": "0", "configmaps": "0"},
        "balancers": {"services.loadbalancers": "0", "services.nodeports": "1"},
    }
    objects = [manifest("v1", "ResourceQuota", "q", k, spec={"hard": v}) for k, v in limits.items()]
    none = {"spec": {"hard": {"configmaps": "0"}}, "status": {"used": {"configmaps": "0"}}}
    objects.append(manifest("v1", "ResourceQuota", "none", "sets", **none))
    ports = {"type": "NodePort", "ports": [{"port": 80}, {"port": 443}]}
    running = {"old": deployment({"a1": 1}, namespace="sets")}
    snapshot = snapshot_in(tmp_path, {"a1": {}}, running, [*objects, storage_class("fast")])
    documents = [
        stateful("db", 3, "fast", "2Gi", namespace="size"),
        claim("data", "fast", namespace="claims"),
        workload("old", container=NEW_IMAGE, namespace="sets"),
        manifest("v1", "Secret", "key", "sets"),
        workload("set", kind="StatefulSet", namespace="objects"),
        manifest("v1", "ConfigMap", "settings", "objects"),
        written("Service", "outer", {"type": "LoadBalancer"}, namespace="balancers"),
        written("Service", "ports", ports, namespace="balancers"),
        manifest("v1", "ConfigMap", "first", "sets"),
        written("Service", "inner", {}, namespace="balancers"),
    ]
    assert_found(
        judged(snapshot, documents, "--only-new"),
        {
            ("db", "admission"): "requests.storage left for the claim data-db-2",
            ("data", "admission"): "no persistentvolumeclaims left",
            ("old", "admission"): "no count/replicasets.apps left",
            ("key", "admission"): "unknown: it may be refused: the quota q has no secrets left",
            ("set", "admission"): "no count/statefulsets.apps left",
            ("settings", "admission"): "failed: it would be refused: the quota q has no configmaps",
            ("outer", "admission"): "no services.loadbalancers left",
            ("ports", "admission"): "no services.nodeports left",
            ("first", "admission"): "failed: it would be refused: the quota none has no configmaps",
        },
    )


def test_ephemeral_volumes_resized_claims_and_a_disk_in_a_barred_zone(tmp_path):
    def scratch(*sizes):
        claims = ({"volumeClaimTemplate": {"spec": claim_spec("fast", each)}} for each in sizes)
        return {"volumes": [{"name": f"v{n}", "ephemeral": c} for n, c in enumerate(claims)]}

    limits = {"size": {"requests.storage": "5Gi"}, "count": {"persistentvolumeclaims": "1"}}
    limits["roomy"] = {"requests.storage": "2Gi"}
    objects = [manifest("v1", "ResourceQuota", "q", k, spec={"hard": v}) for k, v in limits.items()]
    objects += [storage_class("old"), storage_class("fast") | {"allowVolumeExpansion": True}]
    objects += [*disk("grown"), *disk("shrunk"), *disk("barred"), *disk("beside"), *disk("elastic")]
    objects[-1]["spec"]["storageClassName"] = "fast"
    snapshot = snapshot_in(
        tmp_path, {"a1": {}, "b1": {}}, {"rival": deployment({"a1": 1})}, objects
    )

    def avoiding(name, key):
        term = {"topologyKey": key, "labelSelector": {"matchLabels": {"workload": "rival"}}}
        rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        return workload(name, spec=mounting(name, affinity=rule), ownerSpec=RECREATE)

    documents = [
        workload("big", 2, namespace="size", spec=scratch("2Gi", "1Gi")),
        workload("surging", namespace="count", spec=scratch("1Gi")),
        workload("fine", namespace="roomy", spec=scratch("1Gi")),
        claim("grown", "old", "2Gi"),
        claim("shrunk", "old", "500Mi"),
        claim("elastic", "fast", "2Gi"),
        avoiding("barred", ZONE),
        avoiding("beside", HOST),
    ]
    assert_found(
        judged(snapshot, documents),
        {
            ("big", "admission"): "no requests.storage left",
            ("surging", "next-rollout"): "no persistentvolumeclaims left",
            ("grown", "admission"): "its storage class old does not allow expansion",
            ("shrunk", "admission"): "a claim cannot shrink",
            ("barred", "fit"): "a preferred one; or move its data.",
            ("beside", "fit"): "a preferred one; or add a node that suits it in zone a.",
        },
    )


def test_fixed_fields_runtime_classes_and_devices(tmp_path):
    names = "grown", "renamed", "same"
    running = {
        name: {"kind": "StatefulSet", "pods": {"a1": 1}, "zonalDisk": True} for name in names
    }
    scheduling = {
        "nodeSelector": {"pool": "box"},
        "tolerations": [{"key": "box", "operator": "Exists"}],
    }
    runtime = {"handler": "runsc", "scheduling": scheduling, "overhead": {"podFixed": {"cpu": 1}}}
    served = {"extendedResourceName": "example.test/gpu"}
    objects = [
        *(job("migrate"), job("hook"), job("again"), job("kept"), job("mounted")),
        manifest("node.k8s.io/v1", "RuntimeClass", "box", **runtime),
        manifest("resource.k8s.io/v1", "DeviceClass", "gpu", spec=served),
    ]
    for each in objects[:5]:
        del each["metadata"]["annotations"]
    nodes = {"a1": {"cpu": 2}} | pool("box", "a", taints=["box"])
    snapshot = snapshot_in(tmp_path, nodes, running, objects)
    boxed = {"runtimeClassName": "box"}
    documents = [
        stateful("grown", 1, "", "2Gi"),
        stateful("renamed", 1, "", ownerSpec={"serviceName": "other"}),
        stateful("same", 1, "", "1024Mi"),
        job("migrate", container=NEW_IMAGE),
        job("hook", container=NEW_IMAGE, notes={"helm.sh/hook": "pre-upgrade"}),
        job("again"),
        job("kept", container=NEW_IMAGE, ttl=86400),
        job("mounted", spec=mounting("data")),
        job("boxed", cpu=6, spec=boxed),
        job("heavy", cpu="7500m", spec=boxed),
        job("torn", **on("other", **boxed)),
        job("unboxed", spec={"runtimeClassName": "gone"}),
        workload("daemon", kind="DaemonSet", cpu=0, spec=boxed),
        job("gpu", container={"resources": {"limits": {"example.test/gpu": 1}}}),
    ]
    assert_found(
        judged(snapshot, documents, "--only-new"),
        {
            ("grown", "admission"): "data differs in size",
            ("renamed", "admission"): "its serviceName cannot be changed, from renamed to other",
            ("migrate", "admission"): "differs in its images. give the Job a new name",
            ("kept", "admission"): "failed: it would be refused: the template of a Job",
            ("mounted", "admission"): "differs in its claims",
            ("heavy", "fit"): "has the cpu to spare",
            ("torn", "admission"): "it selects pool=other, and its RuntimeClass box pool=box",
            ("unboxed", "admission"): "the RuntimeClass gone does not exist",
            ("daemon", "fit"): "copy the nodeSelector and tolerations of its RuntimeClass",
            ("gpu", "fit"): "unknown: where its pods would go is not known",
        },
    )


def test_a_dead_node(tmp_path):
    homes = {"a1": 1, "b1": 1, "c1": 1}
    running = {name: {"kind": "DaemonSet", "pods": homes} for name in ("one", "two", "surging")}
    running |= {"db": {"kind": "StatefulSet", "pods": homes}}
    running |= {name: deployment(homes) for name in ("recreated", "rolling")}
    snapshot = snapshot_in(tmp_path, {"a1": DEAD, "b1": {}, "c1": {}}, running)

    def changed(name, kind, spec):
        return workload(name, 3, kind, container=NEW_IMAGE, ownerSpec=spec)

    documents = [
        changed("one", "DaemonSet", {}),
        changed("two", "DaemonSet", rolling(0, 2, "updateStrategy")),
        changed("surging", "DaemonSet", rolling(1, 0, "updateStrategy")),
        changed("db", "StatefulSet", as_built("db")),
        changed("recreated", "Deployment", RECREATE),
        changed("rolling", "Deployment", {}),
    ]
    assert_found(
        judged(snapshot, documents, "--only-new"),
        {
            ("one", "rollout"): "maxUnavailable is 1. set maxUnavailable: 2; or bring a1 back",
            ("db", "rollout"): "with 2 of 3 new pods running: the node a1 is not Ready",
            ("recreated", "rollout"): "Recreate waits until the old pod there has gone",
        },
    )


def test_scaled_workloads_argo_and_budgets_that_cannot_be_counted(tmp_path):
    apart = {"avoid": BY_HOST, **on("held")}
    nodes = pool("held", "abc") | pool("peak", "a", cpu=4) | pool("argo", "ab")
    running = {"held": deployment(each_node("held", "abc"), **apart)}
    budgeted = "web", "mixed", "cron", "tidy", "week"
    running |= {name: deployment({"a-argo": 2}) for name in budgeted}
    ended = {"labels": {"workload": "web"}, "status": {"phase": "Succeeded"}}
    running["report"] = {"kind": "Job", "pods": {"a-argo": 1}, **ended}
    running["stray"] = {"kind": "Pod", "pods": {"a-argo": 1}, "labels": {"workload": "mixed"}}
    snapshot = snapshot_in(tmp_path, nodes, running, [autoscaler("held", 1, 3)])
    keda = {"scaleTargetRef": {"name": "peak"}, "minReplicaCount": 2, "maxReplicaCount": 6}
    argo = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
    lent = {"replicas": 3, "workloadRef": {"kind": "Deployment", "name": "lender"}}
    tidy = {"helm.sh/hook": "pre-install", "helm.sh/hook-delete-policy": "hook-succeeded"}
    documents = [
        workload("held", 1, container=NEW_IMAGE, **apart),
        workload("peak", None, cpu=1, **on("peak")),
        written("ScaledObject", "peak", keda, "keda.sh/v1alpha1"),
        budget("peak", minAvailable=1),
        workload("canary", 2, avoid=BY_HOST, **on("argo")) | argo,
        workload("lender", 0, avoid=BY_HOST, **on("argo")),
        written("Rollout", "borrower", lent) | argo,
        *(budget(name, maxUnavailable=1) for name in budgeted),
        job("kept", ttl=604800, labels={"workload": "week"}),
        job("brief", "CronJob", ttl=60, labels={"workload": "tidy"}),
        job("nightly", "CronJob", labels={"workload": "cron"}),
        job("hook", notes=tidy, labels={"workload": "tidy"}),
    ]
    assert_found(
        judged(snapshot, documents, "--only-new"),
        {
            ("held", "rollout"): "with 0 of 3 new pods running",
            ("peak", "fit"): "at the maximum of ScaledObject/peak, 2 of 6 pods would not start: "
            "no node that it may use has the cpu to spare. lower that maximum to 4;",
            ("borrower", "fit"): "1 of 3 pods would not start: required anti-affinity",
            ("web", "budget"): "would block every drain: maxUnavailable is 1",
            ("mixed", "budget"): "would let too many pods go",
            ("week", "budget"): "selects a pod of Job/kept",
            ("cron", "budget"): "leaves out CronJob/nightly, or give it minAvailable: 1 instead",
        },
    )


def test_no_node_is_asked_for_where_a_daemon_holds_the_port(tmp_path):
    port = {"ports": [{"containerPort": 80, "hostPort": 80}]}
    running = {"proxy": {"kind": "DaemonSet", "pods": {"a1": 1}, "container": port}}
    found = judged(snapshot_in(tmp_path, {"a1": {}}, running), [workload("web", container=port)])
    assert_found(found, {("web", "fit"): "or none; or move shop/DaemonSet/proxy off that port."})


def test_a_node_group_supplies_what_fits_nowhere(tmp_path):
    nodes = {"a1": in_pool("main"), "b1": in_pool("main")}
    running = {"web": deployment({"a1": 1, "b1": 1}, avoid=BY_HOST)}
    objects = [node_pool("main", limits={"cpu": "32"}), storage_class("fast")]
    snapshot = snapshot_in(tmp_path, nodes, running, objects)
    surging = [workload("web", 2, container=NEW_IMAGE, avoid=BY_HOST)]
    assert judged(snapshot, surging) == {}
    assert list(judged(snapshot, surging, "--no-new-nodes")) == [("web", "rollout")]
    assert_found(judged(snapshot, [stateful("db", 5, "fast", cpu=6)]), {("db", "fit"): "32 cpu"})

    documents = [stateful("db", 3, "fast", cpu=6)]
    assert judged(snapshot, documents) == {}
    lost = judged(snapshot, documents, "--lose-each", "zone", "--only-new")
    assert_found(lost, {("db", "survival"): "it stays 2 of 3 pods short: its volume cannot be"})


def test_removing_nodes_names_the_workloads_at_zero_that_need_them(tmp_path):
    nodes = pool("old", "a", cpu=16, unschedulable=True) | pool("new", "b")
    running = {
        "selecting": deployment({}, **on("old")),
        "large": deployment({}, cpu=12),
        "tied": deployment({}, spec=mounting("data")),
        "free": deployment({}),
        "hopeless": deployment({}, **on("none")),
    }
    nightly = job("nightly", "CronJob", **on("old"))
    del nightly["metadata"]["annotations"]
    snapshot = snapshot_in(tmp_path, nodes, running, [*disk("data"), nightly])
    asked = "--remove", "pool=old", "--only-new", "--fail-on-findings", "--format", "json"
    rows = json.loads(run("simulate", snapshot, *asked, code=3).stdout)
    names = {row["workload"].partition("/")[2] for row in rows if row["stays_dark"]}
    assert names == {"selecting", "large", "tied", "nightly"}
