"""Random volumes, claims and attach limits."""

from tests.builders import ZONE, manifest
from tests.differential.specs import NAMESPACES, node_selector, perhaps, some

BETA_ZONE, REGION = "failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/region"
_API = "storage.k8s.io/v1"
_DRIVERS = ("disk.test", "disk.test", "disk.test", "share.test")
_SIZE = {"storage": "1Gi"}


def storage(rng, nodes):
    """The objects, and each namespace's claim names. A few claims are missing or not bound."""
    objects = [_limits(rng, node) for node in nodes if rng.random() < 0.85]
    claims = {namespace: [] for namespace in NAMESPACES}
    for index in range(14):
        name, namespace = f"data{index}", rng.choices(list(NAMESPACES), [6, 2, 1])[0]
        claims[namespace].append(name)
        state = rng.choices(["Bound", "Pending", "Lost", None], [40, 1, 1, 1])[0]
        modes = rng.choices(["ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"], [2, 2, 1])
        if state:
            objects.append(_claim(name, namespace, modes, state))
        if state == "Bound":
            volume = _volume(rng, name, modes, nodes)
            objects.append(volume)
            objects += [_attachment(volume, node) for node in some(rng, nodes, 1, least=0)]
    return objects, claims


def _limits(rng, node):
    drivers = [
        {"name": driver, "nodeID": node}
        | perhaps(rng, 0.85, allocatable={"count": rng.choice([0, 1, 1, 2, 2, 3])})
        for driver in sorted(set(_DRIVERS))
    ]
    return manifest(_API, "CSINode", node, spec={"drivers": drivers})


def _claim(name, namespace, modes, phase):
    spec = {"accessModes": modes, "resources": {"requests": _SIZE}, "storageClassName": ""}
    meta = {}
    if phase != "Pending":
        spec["volumeName"] = name
        meta["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    claim = manifest("v1", "PersistentVolumeClaim", name, namespace, meta, spec=spec)
    return claim | {"status": {"phase": phase}}


def _volume(rng, name, modes, nodes):
    """Two volumes may name one handle."""
    handle = name if rng.random() < 0.8 else "shared"
    spec = {"accessModes": modes, "capacity": _SIZE}
    spec["csi"] = {"driver": rng.choice(_DRIVERS), "volumeHandle": handle}
    spec |= perhaps(rng, 0.4, nodeAffinity={"required": node_selector(rng, nodes)})
    zones = "__".join(some(rng, "abc", 2))
    labels = perhaps(rng, 0.17, **{ZONE: zones, BETA_ZONE: zones, REGION: "e"})
    return manifest("v1", "PersistentVolume", name, meta={"labels": labels}, spec=spec)


def _attachment(volume, node):
    name = volume["metadata"]["name"]
    spec = {"attacher": volume["spec"]["csi"]["driver"], "nodeName": node}
    spec["source"] = {"persistentVolumeName": name}
    return manifest(_API, "VolumeAttachment", f"{name}-{node}", spec=spec)
