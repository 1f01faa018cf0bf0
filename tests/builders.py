"""Tiny clusters that a reader can check by hand, as manifests, snapshots and policies.

    cluster = manifests(
        nodes={"a1": {"taints": ["retiring"]}, "b1": {"cpu": 2}},
        workloads={"web": {"pods": {"a1": 2}, "spread": [{"topologyKey": "zone"}]}},
    )
    snapshot, policy = snapshot_of(cluster), policy_of({"RemovePodsViolatingNodeTaints": {}})

A node takes `zone` (its name's first letter), `cpu` (8), `memory`, `maxPods`, `labels` (None
drops one), `taints` (NoSchedule keys, or whole taints), `ready` and `unschedulable`.

A workload takes `pods` (node to count), `pending` (a count of unbound pods), `kind` (ReplicaSet;
Deployment adds a ReplicaSet between; Pod has no owner; Job and unknown kinds have a reference but
no object), `namespace` (shop), `cpu`, `memory`, `labels`, `annotations`, `budget`, `zonalDisk`
and `status`. Its pods are NAME-0, NAME-1... with the labels `app: NAME` and `workload: NAME`.
`spread`, `avoid` and `follow` are lists of terms that select `app` (their own by default), with
`zone` and `host` for the usual keys. `require` maps node labels to allowed values. `spec` and
`container` are merged in as given, `templateOnly` into the template alone, `podOnly` into the
pods alone, and `ownerSpec` and `ownerStatus` into the owner. `hashed` gives a Deployment's
ReplicaSet and pods the label pod-template-hash, which a surge needs.
"""

import copy
import json
import uuid
from datetime import UTC, datetime

from resettle.export.capture import Capture
from resettle.export.kinds import KINDS, find_kind

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
CREATED = "2026-01-01T00:00:00Z"
TAKEN_AT = datetime(2026, 1, 2, tzinfo=UTC)
AS_UPSTREAM = {"downtime": "allow", "surge": {"when": "never"}, "toSpot": "allow"}

_ALIASES = {"zone": ZONE, "host": HOST}
_CONTROLLERS = ("ReplicaSet", "Deployment", "StatefulSet", "DaemonSet")
_BALANCE = (
    "RemovePodsViolatingTopologySpreadConstraint",
    "RemoveDuplicates",
    "LowNodeUtilization",
    "HighNodeUtilization",
)


def uid_of(kind, name, namespace=None):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{kind}/{namespace}/{name}"))


def manifest(api_version, kind, name, namespace=None, meta=None, **rest):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {}) | (meta or {})
    return _stamped({"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest})


def _stamped(item):
    given = item["metadata"]
    stamps = {
        "uid": uid_of(item["kind"], given["name"], given.get("namespace")),
        "resourceVersion": "1",
        "generation": 1,
        "creationTimestamp": CREATED,
    }
    return item | {"metadata": stamps | given}


def reference(kind, name, namespace="shop", api_version=None):
    """A controller reference."""
    usual = "batch/v1" if kind in ("Job", "CronJob") else "apps/v1"
    return {
        "apiVersion": api_version or usual,
        "kind": kind,
        "name": name,
        "uid": uid_of(kind, name, namespace),
        "controller": True,
    }


def service(name, selector, **spec):
    spec |= {"selector": selector, "ports": [{"port": 80}]}
    return manifest("v1", "Service", name, "shop", spec=spec)


def node(name, given):
    labels = {HOST: name, ZONE: given.get("zone", name[0])} | given.get("labels", {})
    room = {
        "cpu": str(given.get("cpu", 8)),
        "memory": given.get("memory", "64Gi"),
        "pods": str(given.get("maxPods", 110)),
    }
    taints = [
        taint if isinstance(taint, dict) else {"key": taint, "effect": "NoSchedule"}
        for taint in given.get("taints", [])
    ]
    ready = {"type": "Ready", "status": str(given.get("ready", True))}
    return manifest(
        "v1",
        "Node",
        name,
        meta={"labels": {key: value for key, value in labels.items() if value is not None}},
        spec={"taints": taints, "unschedulable": given.get("unschedulable", False)},
        status={"capacity": room, "allocatable": dict(room), "conditions": [ready]},
    )


def _term(workload, given):
    selector = {"labelSelector": {"matchLabels": {"app": given.get("app", workload)}}}
    rest = {key: value for key, value in given.items() if key != "app"}
    key = given["topologyKey"]
    return selector | rest | {"topologyKey": _ALIASES.get(key, key)}


def template(name, given):
    requests = {"cpu": str(given.get("cpu", "100m")), "memory": given.get("memory", "128Mi")}
    container = {"name": "app", "image": "example.test/app:1", "resources": {"requests": requests}}
    spec = {"containers": [container | given.get("container", {})]}
    if "spread" in given:
        hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [hard | _term(name, term) for term in given["spread"]]
    affinity = {
        field: {REQUIRED: [_term(name, term) for term in given[key]]}
        for key, field in (("avoid", "podAntiAffinity"), ("follow", "podAffinity"))
        if key in given
    }
    if "require" in given:
        wanted = [
            {"key": _ALIASES.get(key, key), "operator": "In", "values": values}
            for key, values in given["require"].items()
        ]
        affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": wanted}]}}
    if affinity:
        spec["affinity"] = affinity
    metadata = {
        "labels": {"app": name, "workload": name} | given.get("labels", {}),
        "annotations": given.get("annotations", {}),
    }
    return copy.deepcopy({"metadata": metadata, "spec": spec | given.get("spec", {})})


def _homes(given):
    bound = [name for name, count in given.get("pods", {}).items() for _ in range(count)]
    return bound + [None] * given.get("pending", 0)


def _claim_spec():
    return {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "",
        "resources": {"requests": {"storage": "1Gi"}},
    }


def _hash(given):
    return {"pod-template-hash": "5d8f7c9b6"} if given.get("hashed") else {}


def owners(name, given):
    kind, namespace = given.get("kind", "ReplicaSet"), given.get("namespace", "shop")
    if kind not in _CONTROLLERS:
        return
    spec = {"selector": {"matchLabels": {"workload": name}}, "template": template(name, given)}
    spec["template"]["spec"] |= given.get("templateOnly", {})
    if kind != "DaemonSet":
        spec["replicas"] = len(_homes(given))
    if kind in ("StatefulSet", "DaemonSet"):
        spec["updateStrategy"] = {"type": "OnDelete"}
    if kind == "StatefulSet":
        spec |= {"serviceName": name, "podManagementPolicy": "Parallel"}
    if given.get("zonalDisk"):
        spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": _claim_spec()}]
    if kind == "Deployment":
        meta = {"ownerReferences": [reference(kind, name, namespace)]}
        own = copy.deepcopy(spec)
        own["selector"]["matchLabels"] |= _hash(given)
        own["template"]["metadata"]["labels"] |= _hash(given)
        yield manifest("apps/v1", "ReplicaSet", name, namespace, meta, spec=own)
    spec |= given.get("ownerSpec", {})
    yield manifest("apps/v1", kind, name, namespace, spec=spec, status=given.get("ownerStatus", {}))


def _pod_status(home):
    if home is None:
        scheduled = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        return {"phase": "Pending", "conditions": [scheduled]}
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": CREATED}
    return {"phase": "Running", "startTime": CREATED, "conditions": [ready]}


def pods(name, given):
    kind, namespace = given.get("kind", "ReplicaSet"), given.get("namespace", "shop")
    for index, home in enumerate(_homes(given)):
        made = template(name, given)
        meta, spec = made["metadata"], made["spec"] | copy.deepcopy(given.get("podOnly", {}))
        meta["labels"] |= _hash(given)
        if home:
            spec["nodeName"] = home
        if kind == "StatefulSet":
            meta["labels"]["statefulset.kubernetes.io/pod-name"] = f"{name}-{index}"
        if given.get("zonalDisk"):
            claim = {"claimName": f"data-{name}-{index}"}
            spec.setdefault("volumes", []).append({"name": "data", "persistentVolumeClaim": claim})
        if kind != "Pod":
            parent = "ReplicaSet" if kind == "Deployment" else kind
            meta["ownerReferences"] = [reference(parent, name, namespace, given.get("apiVersion"))]
        status = _pod_status(home) | copy.deepcopy(given.get("status", {}))
        yield manifest("v1", "Pod", f"{name}-{index}", namespace, meta, spec=spec, status=status)


def _budget(name, given):
    spec = {"selector": {"matchLabels": {"workload": name}}} | given["budget"]
    expected, healthy = len(_homes(given)), sum(given.get("pods", {}).values())
    wanted = spec.get("minAvailable", expected - spec.get("maxUnavailable", 0))
    status = {
        "observedGeneration": 1,
        "expectedPods": expected,
        "currentHealthy": healthy,
        "desiredHealthy": wanted,
        "disruptionsAllowed": max(0, healthy - wanted),
    }
    namespace = given.get("namespace", "shop")
    return manifest("policy/v1", "PodDisruptionBudget", name, namespace, spec=spec, status=status)


def _zonal_disk(claim, namespace, zone):
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    volume = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "disk.example.test", "volumeHandle": claim},
        "claimRef": {"namespace": namespace, "name": claim},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    yield manifest("v1", "PersistentVolume", claim, spec=volume, status={"phase": "Bound"})
    spec = _claim_spec() | {"volumeName": claim}
    yield manifest(
        "v1", "PersistentVolumeClaim", claim, namespace, spec=spec, status={"phase": "Bound"}
    )


def manifests(nodes, workloads=None, objects=()):
    """Every object of the cluster, kube-system included, without the API server's defaults."""
    workloads = workloads or {}
    names = {"kube-system"} | {given.get("namespace", "shop") for given in workloads.values()}
    made = [manifest("v1", "Namespace", name) for name in sorted(names)]
    by_name = {name: node(name, given) for name, given in nodes.items()}
    made += by_name.values()
    for name, given in workloads.items():
        made += [*owners(name, given), *pods(name, given)]
        if "budget" in given:
            made.append(_budget(name, given))
        for index, home in enumerate(_homes(given) if given.get("zonalDisk") else []):
            if home:
                zone = by_name[home]["metadata"]["labels"][ZONE]
                made += _zonal_disk(f"data-{name}-{index}", given.get("namespace", "shop"), zone)
    return made + [_stamped(item) for item in objects]


def find(items, kind, name):
    """The manifest itself, for a test to change."""
    return next(item for item in items if (item["kind"], item["metadata"]["name"]) == (kind, name))


def capture_of(items, captured=()):
    """Like a dump, it has captured only the kinds that it holds, and those in `captured`."""
    capture = Capture()
    for kind in (kind.name for kind in KINDS) if captured == "all" else captured:
        capture.mark_captured(kind)
    for item in items:
        if find_kind(item["kind"], item["apiVersion"]):
            capture.add(item["kind"], json.dumps(item).encode())
    return capture


def snapshot_of(items, cluster="test", taken_at=TAKEN_AT, captured=()):
    """`captured="all"` makes it like a live export, where an empty table means that none exist."""
    return capture_of(items, captured).snapshot(cluster, taken_at)


def policy_document(plugins, **top_level):
    """A v1alpha2 policy that enables the given plugins (name to args), with nodeFit on.

    So that a test sees one thing at a time, it has the settings `AS_UPSTREAM` under its own.
    """
    own = top_level.pop("resettle", {})
    surge = AS_UPSTREAM["surge"] | own.get("surge", {})
    points = {}
    for name in plugins:
        if name != "DefaultEvictor":
            point = "balance" if name in _BALANCE else "deschedule"
            points.setdefault(point, {"enabled": []})["enabled"].append(name)
    configured = {"DefaultEvictor": {"nodeFit": True}} | plugins
    config = [{"name": name, "args": args} for name, args in configured.items()]
    return {
        "apiVersion": "descheduler/v1alpha2",
        "kind": "DeschedulerPolicy",
        "profiles": [{"name": "default", "pluginConfig": config, "plugins": points}],
        "resettle": AS_UPSTREAM | own | {"surge": surge},
        **top_level,
    }


def policy_of(plugins, **top_level):
    """For example `policy_of({"RemoveDuplicates": {}}, resettle={"certainMovesOnly": True})`."""
    from resettle.policy.load import from_document

    return from_document(policy_document(plugins, **top_level), "policy.yaml")
