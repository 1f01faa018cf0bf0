"""What a real cluster holds beyond what placement rules read: old ReplicaSets, and bulk."""

from collections.abc import Iterable, Iterator

from benchmarks.drift import Json
from tests.builders import CREATED, manifest, reference

OLD_REPLICA_SETS = 10  # the default revisionHistoryLimit
_PROBE = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}
_SETTINGS = [{"name": f"SETTING_{n}", "value": f"value-of-setting-number-{n}"} for n in range(36)]
_CONTAINER = {
    "ports": [{"name": "http", "containerPort": 8080}],
    "livenessProbe": _PROBE,
    "readinessProbe": _PROBE,
}
_FIELD = {"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    {"downwardAPI": {"items": [_FIELD]}},
]
_CONDITIONS = [
    {"type": name, "status": "True", "lastTransitionTime": CREATED}
    for name in ("PodReadyToStartContainers", "Initialized", "ContainersReady", "PodScheduled")
]


def with_history(items: Iterable[Json]) -> Iterator[Json]:
    """Puts each ReplicaSet under a Deployment, beside the empty ones of earlier revisions."""
    for item in items:
        meta = item["metadata"]
        owner = next(iter(meta.get("ownerReferences", ())), {})
        if item["kind"] == "ReplicaSet":
            yield from _revisions(meta["name"], meta["namespace"], item["spec"])
        elif owner.get("kind") == "ReplicaSet":
            labels = meta["labels"] | _hash(owner["name"], OLD_REPLICA_SETS)
            yield item | {"metadata": meta | {"labels": labels}}
        else:
            yield item


def _hash(name: str, revision: int) -> Json:
    """Each workload has its own, in a form that loading.py can swap."""
    return {"pod-template-hash": f"h{name}-{revision}"}


def _revisions(name: str, namespace: str, spec: Json) -> Iterator[Json]:
    seen = {"observedGeneration": 1}
    up = seen | dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), spec["replicas"])
    status = up | {"updatedReplicas": spec["replicas"]}
    yield manifest("apps/v1", "Deployment", name, namespace, spec=spec, status=status)
    for revision in reversed(range(OLD_REPLICA_SETS + 1)):
        hashed, is_current = _hash(name, revision), revision == OLD_REPLICA_SETS
        labels = spec["template"]["metadata"]["labels"] | hashed
        template = spec["template"]
        yield manifest(
            "apps/v1",
            "ReplicaSet",
            name if is_current else f"{name}-{revision}",
            namespace,
            {"labels": labels, "ownerReferences": [reference("Deployment", name, namespace)]},
            spec={
                "replicas": spec["replicas"] if is_current else 0,
                "selector": {"matchLabels": spec["selector"]["matchLabels"] | hashed},
                "template": template | {"metadata": template["metadata"] | {"labels": labels}},
            },
            status=up | {"fullyLabeledReplicas": spec["replicas"]}
            if is_current
            else seen | {"replicas": 0},
        )


def with_settings(item: Json, count: int = 12) -> Json:
    """Adds probes and environment variables. A pod then has about 5 KB."""
    spec = item.get("spec", {})
    if "template" in spec:
        return item | {"spec": spec | {"template": with_settings(spec["template"], count)}}
    containers = [c | _CONTAINER | {"env": _SETTINGS[:count]} for c in spec.get("containers", ())]
    return item | {"spec": spec | {"containers": containers}} if containers else item


def with_bulk(item: Json) -> Json:
    """With the API server's defaults and managedFields, a pod then has over 10 KB."""
    item = with_settings(item, len(_SETTINGS))
    if item["kind"] != "Pod":
        return item
    name, spec = item["metadata"]["name"], item["spec"]
    (container,) = spec["containers"]
    token = {"name": f"kube-api-access-{name}", "projected": {"sources": _TOKEN_SOURCES}}
    path = "/var/run/secrets/kubernetes.io/serviceaccount"
    mounts = {"volumeMounts": [{"name": token["name"], "mountPath": path, "readOnly": True}]}
    running = mounts | {
        "name": container["name"],
        "image": container["image"],
        "imageID": f"{container['image']}@sha256:{'0123456789abcdef' * 4}",
        "containerID": f"containerd://{item['metadata']['uid']}",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": CREATED}},
    }
    containers, volumes = [container | mounts], [*spec.get("volumes", ()), token]
    status = {
        "conditions": item["status"]["conditions"] + _CONDITIONS,
        "containerStatuses": [running],
        "hostIP": "10.0.0.1",
        "podIP": "10.1.0.1",
    }
    return item | {
        "spec": spec | {"containers": containers, "volumes": volumes, "serviceAccountName": "app"},
        "status": item["status"] | status,
    }
