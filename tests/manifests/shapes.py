"""Manifests as people write them, and ways to have them judged."""

import json

import yaml

from resettle.snapshot.folder import write_snapshot
from tests.builders import ZONE, manifest, manifests, snapshot_of, template
from tests.query.fleet import run

BY_HOST, BY_ZONE = [{"topologyKey": "host"}], [{"topologyKey": "zone"}]


def written(kind, name, spec, api_version="v1", namespace="shop", **metadata):
    metadata = {"name": name, "namespace": namespace} | metadata
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def workload(name, replicas=1, kind="Deployment", notes=None, **given):
    """`given` is as for tests.builders, so the same words give the template of a running one."""
    spec = {"selector": {"matchLabels": {"workload": name}}, "template": template(name, given)}
    if replicas is not None and kind != "DaemonSet":
        spec["replicas"] = replicas
    spec |= given.get("ownerSpec", {})
    return written(kind, name, spec, "apps/v1", given.get("namespace", "shop"), annotations=notes)


def budget(name, selects=None, namespace="shop", **spec):
    selector = {"selector": {"matchLabels": {"workload": selects or name}}}
    return written("PodDisruptionBudget", name, selector | spec, "policy/v1", namespace)


def claim_spec(class_name, size="1Gi"):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return spec | ({} if class_name is None else {"storageClassName": class_name})


def claim(name, class_name, size="1Gi", namespace="shop"):
    return written("PersistentVolumeClaim", name, claim_spec(class_name, size), namespace=namespace)


def storage_class(name, provisioner="disk.example.test", zones="", default=False):
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    notes = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    if zones:
        fields["allowedTopologies"] = [
            {"matchLabelExpressions": [{"key": ZONE, "values": [*zones]}]}
        ]
    return manifest(
        "storage.k8s.io/v1", "StorageClass", name, meta={"annotations": notes}, **fields
    )


def rolling(surge, unavailable, key="strategy"):
    return {key: {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}


def pool(name, zones, **given):
    return {f"{zone}-{name}": {"labels": {"pool": name}, **given} for zone in zones}


def on(name, **spec):
    return {"spec": {"nodeSelector": {"pool": name}, **spec}}


def each_node(name, zones):
    return dict.fromkeys(pool(name, zones), 1)


def autoscaler(name, least, most):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    return written("HorizontalPodAutoscaler", name, spec, "autoscaling/v2")


def as_built(name):
    """What cannot be changed of a running StatefulSet, as tests.builders makes it."""
    return {"serviceName": name, "podManagementPolicy": "Parallel"}


def deployment(pods, **given):
    """A running one, for tests.builders."""
    return {"kind": "Deployment", "hashed": True, "pods": pods, **given}


def snapshot_in(folder, nodes, workloads=None, objects=()):
    items = manifests(nodes, workloads, objects)
    write_snapshot(snapshot_of(items, captured="all"), folder / "snapshot")
    return folder / "snapshot"


def judged(snapshot, documents, *options):
    """The findings, by the workload's name and the check."""
    file = snapshot.parent / "manifests.yaml"
    file.write_text(yaml.safe_dump_all(documents))
    printed = run("simulate", snapshot, "--manifests", file, "--format", "json", *options).stdout
    return {(row["workload"].partition("/")[2], row["check"]): row for row in json.loads(printed)}
