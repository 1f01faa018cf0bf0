"""Random clusters, each with the pods to put to its scheduler."""

import copy
import random
from typing import NamedTuple

from tests.builders import HOST, REQUIRED, ZONE, manifest, reference
from tests.differential import specs
from tests.differential.profiles import configuration
from tests.differential.specs import GPU, HUGE_PAGES, labels_from, perhaps, some
from tests.differential.storage import BETA_ZONE, REGION, storage

_IMAGE_SIZES = {
    "web:latest": 900_000_000,
    "db:1": 2_500_000_000,
    "registry.test:5000/cache:latest": 400_000_000,
}
_OWNERS = ("ReplicaSet", "ReplicaSet", "StatefulSet", "ReplicationController", None, None)


class World(NamedTuple):
    objects: list  # all that exists, the probes too
    terminating: list  # the residents to delete gracefully
    probes: list  # pods that a scheduling gate holds back
    configuration: dict


def fixtures():
    """What all worlds share. No priority class preempts, so a probe that does not fit waits."""
    overhead = {"podFixed": {"cpu": "250m", "memory": "300Mi"}}
    return [
        manifest("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="sandbox", overhead=overhead),
        *(
            manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
            | {"preemptionPolicy": "Never"}
            for name, value in specs.PRIORITIES.items()
        ),
        *(
            manifest("v1", "Namespace", name, meta={"labels": labels})
            for name, labels in specs.NAMESPACES.items()
        ),
    ]


def make_world(seed, probe_count):
    """Worlds with an odd seed have a scheduler configuration of their own."""
    rng = random.Random(seed)
    nodes = [f"n{index}" for index in range(rng.randint(8, 18))]
    config = configuration(rng, nodes) if seed % 2 else {"profiles": [{}]}
    schedulers = [each.get("schedulerName", "default-scheduler") for each in config["profiles"]]
    volumes, claims = storage(rng, nodes)
    objects = [*(_node(rng, name) for name in nodes), *volumes, *_services(rng)]

    workloads = [_Workload(rng, f"w{index}", nodes, claims, schedulers) for index in range(40)]
    objects += [workload.owner for workload in workloads if workload.owner]
    settled = workloads[: rng.randint(8, 24)]
    residents = [
        _resident(rng, rng.choice(settled).pod(), rng.choice(nodes))
        for _ in range(int(len(nodes) * rng.uniform(1, 2.5)))
    ]
    nominees = [
        _nominee(rng, rng.choice(workloads).pod(), node) for node in rng.choices(nodes, k=4)
    ]
    probes = [rng.choice(workloads).pod() for _ in range(probe_count)]
    for probe in probes:
        probe["spec"]["schedulingGates"] = [{"name": "test.resettle.io/turn"}]
    running = [pod for pod in residents if pod["status"]["phase"] == "Running"]
    terminating = [pod for pod in running[1:] if rng.random() < 0.4]
    return World([*objects, *residents, *nominees, *probes], terminating, probes, config)


class _Workload:
    def __init__(self, rng, name, nodes, claims, schedulers):
        self._name, self._count = name, 0
        self._namespace = rng.choices(list(specs.NAMESPACES), [6, 2, 1])[0]
        self._template = specs.template(rng, nodes, claims[self._namespace])
        self._template["spec"]["schedulerName"] = rng.choice(schedulers)
        self._kind = rng.choice(_OWNERS)
        self.owner = self._kind and self._owner(rng)

    def pod(self):
        given, name = copy.deepcopy(self._template), f"{self._name}-{self._count}"
        self._count += 1
        if self.owner:
            owner = reference(self._kind, self._name, self._namespace, self.owner["apiVersion"])
            given["metadata"]["ownerReferences"] = [owner]
        return manifest("v1", "Pod", name, self._namespace, given["metadata"], spec=given["spec"])

    def _owner(self, rng):
        """Some owners' selectors also match the pods of others."""
        labels = self._template["metadata"]["labels"]
        selector = {"app": labels["app"]} | perhaps(rng, 0.6, owner=self._name)
        self._template["metadata"]["labels"] = labels | selector
        is_old = self._kind == "ReplicationController"
        spec = {
            "selector": selector if is_old else {"matchLabels": selector},
            "template": self._template,
        }
        version = "v1" if is_old else "apps/v1"
        return manifest(version, self._kind, self._name, self._namespace, spec=spec)


def _node(rng, name):
    labels = labels_from(rng, specs.NODE_LABELS, 0.85) | perhaps(rng, 0.95, **{HOST: name})
    if ZONE in labels:
        labels |= perhaps(rng, 0.4, **{BETA_ZONE: labels[ZONE], REGION: rng.choice(["e", "w"])})
    taints = [
        {"key": key, "effect": effect, "value": rng.choice(["", "x", "y"])}
        for key in specs.TAINT_KEYS
        for effect, chance in zip(specs.EFFECTS, (0.035, 0.02, 0.15), strict=True)
        if rng.random() < chance
    ]
    room = {
        "cpu": rng.choice(["2", "5500m", "8", "16", "32"]),
        "memory": rng.choice(["3G", "8Gi", "16Gi", "32Gi", "64Gi"]),
        "pods": rng.choice(["3", "5", *["110"] * 8]),
    }
    room |= perhaps(rng, 0.85, **{"ephemeral-storage": "12Gi", GPU: "5", HUGE_PAGES: "384Mi"})
    images = [
        {"names": [image], "sizeBytes": size}
        for image, size in _IMAGE_SIZES.items()
        if rng.random() < 0.4
    ]
    ready = {"type": "Ready", "status": rng.choices(["True", "False"], [9, 1])[0]}
    status = {"capacity": room, "allocatable": room, "images": images, "conditions": [ready]}
    spec = {"taints": taints, "unschedulable": rng.random() < 0.08}
    return manifest("v1", "Node", name, meta={"labels": labels}, spec=spec, status=status)


def _services(rng):
    for index in range(rng.randint(1, 5)):
        spec = {"clusterIP": "None", "selector": labels_from(rng, specs.POD_LABELS, 0.4)}
        yield manifest("v1", "Service", f"s{index}", rng.choice(["red", "red", "green"]), spec=spec)


def _resident(rng, pod, node):
    """It sits where it was put, whatever its rules say."""
    pod["spec"] |= {"nodeName": node} | perhaps(rng, 0.1, schedulerName="another")
    phase = rng.choices(["Running", "Pending", "Succeeded", "Failed"], [16, 2, 1, 1])[0]
    pod["status"] = {"phase": phase}
    if phase == "Running" and rng.random() < 0.3:
        pod["status"] |= _resizing(rng, pod["spec"])
    return pod


def _resizing(rng, spec):
    def amounts():
        given = {"cpu": rng.choice(["20m", "700m", "2"]), "memory": rng.choice(["32Mi", "1500Mi"])}
        return {name: given[name] for name in some(rng, given, 2)}

    def statuses(containers):
        return [
            {"name": each["name"], "image": each["image"], "imageID": ""}
            | {"ready": True, "restartCount": 0}
            | perhaps(rng, 0.8, resources={"requests": amounts()}, allocatedResources=amounts())
            for each in containers
        ]

    reason = rng.choice(["Infeasible", "Deferred"])
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    return perhaps(rng, 0.6, conditions=[pending]) | {
        "containerStatuses": statuses(spec["containers"]),
        "initContainerStatuses": statuses(spec["initContainers"]),
    }


def _nominee(rng, pod, node):
    """It holds a nomination, and its nodeSelector keeps it waiting."""
    pod["spec"]["nodeSelector"] = {"vacated": "true"}
    if rng.random() < 0.4:
        apps = {"key": "app", "operator": "In", "values": some(rng, specs.POD_LABELS["app"], 2)}
        term = {"labelSelector": {"matchExpressions": [apps]}, "namespaceSelector": {}}
        term["topologyKey"] = rng.choice(specs.TOPOLOGY_KEYS)
        pod["spec"]["affinity"]["podAntiAffinity"] = {REQUIRED: [term]}
    return pod | {"status": {"nominatedNodeName": node}}
