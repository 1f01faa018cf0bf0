"""Seeded clusters with Services, volumes, spot nodes and budgets, and changes to them.

A world is a list of manifests, and stands in for the controllers: it keeps the budgets' status, and
replaces a pod from its template. Nothing here imports resettle.
"""

import copy
import itertools

from tests import builders
from tests.builders import HOST, manifest, service

SPOT = {"karpenter.sh/capacity-type": "spot"}
OPT_OUT = {"karpenter.sh/do-not-disrupt": "true"}
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
POD_NAME = "statefulset.kubernetes.io/pod-name"


def name_of(item):
    return item["metadata"]["name"]


def workload_of(pod):
    return pod["metadata"]["labels"]["workload"]


def is_ready(pod):
    return pod["status"]["conditions"][0]["status"] == "True"


def selects(selector, pod):
    return selector.items() <= pod["metadata"]["labels"].items()


def _local_volume(name, node, phase):
    term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}
    spec = {
        "local": {"path": "/mnt/disk"},
        "claimRef": {"namespace": "shop", "name": name},
        "persistentVolumeReclaimPolicy": "Retain",
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return manifest("v1", "PersistentVolume", name, spec=spec, status={"phase": phase})


def _folder(name):
    """A claim that is bound to a hostPath."""
    volume = {"hostPath": {"path": "/mnt"}, "claimRef": {"namespace": "shop", "name": name}}
    claim = {"accessModes": ["ReadWriteMany"], "volumeName": name}
    bound = {"phase": "Bound"}
    yield manifest("v1", "PersistentVolume", name, spec=volume, status=bound)
    yield manifest("v1", "PersistentVolumeClaim", name, "shop", spec=claim, status=bound)


class World:
    def __init__(self, chance, has_drift):
        self._chance, self._serials = chance, itertools.count()
        nodes = {zone + str(i): {"labels": {}} for i in range(1, 4) for zone in "ab"}
        for name, given in nodes.items():
            given["labels"] |= SPOT if chance.random() < 0.3 else {}
            given["labels"]["pool"] = "old" if name in ("a1", "b1") else "new"
        nodes["a1"]["taints"] = ["retiring"] * has_drift
        self._hosts = [*nodes, "a1", "a1", "b1"]
        workloads, objects = {}, []
        for index in range(chance.randint(4, 7)):
            workloads[f"w{index}"] = self._draw_workload(f"w{index}", objects)
        if chance.random() < 0.3:
            budget = {"minAvailable": len(nodes) - chance.randint(0, 2)}
            workloads["store"] = {"kind": "DaemonSet", "pods": dict.fromkeys(nodes, 1)}
            workloads["store"] |= {
                "budget": budget,
                "spec": {"tolerations": [{"operator": "Exists"}]},
            }
        nodes["a0"] = {"labels": {CONTROL_PLANE: "", "pool": "old"}, "taints": [CONTROL_PLANE]}
        for name in ("a8", "a9", "b9"):
            nodes[name] = {"taints": ["reserved"], "labels": {"pool": "reserved"}}
        nodes[chance.choice(["a2", "b3"])]["cpu"] = 32
        job = {"spec": {"template": builders.template("nightly", {"cpu": 20})}}
        objects.append(
            manifest("batch/v1", "CronJob", "nightly", "shop", spec={"jobTemplate": job})
        )
        objects.append(service("shared", {"tier": "shared"}))
        self.items = builders.manifests(nodes, workloads, objects)
        self.change(chance.randint(2, 5))

    def _draw_workload(self, name, objects):
        chance, homes = (
            self._chance,
            self._chance.choices(self._hosts, k=self._chance.randint(1, 3)),
        )
        given = {"pods": {home: homes.count(home) for home in homes}}
        given["kind"] = chance.choice(["Deployment", "Deployment", "StatefulSet"])
        given["hashed"] = given["kind"] == "Deployment"
        if given["hashed"] and chance.random() < 0.2:
            given["ownerSpec"] = {"strategy": {"type": "Recreate"}}
        if chance.random() < 0.3:
            given["budget"] = {"minAvailable": chance.randint(1, len(homes))}
        if chance.random() < 0.2:
            given["labels"] = {"tier": "shared"}
        storage = chance.choice([None] * 6 + ["/tmp", "/data", "folder"])
        if storage == "folder":
            source = {"persistentVolumeClaim": {"claimName": name}}
            objects += _folder(name)
        if storage:
            source = source if storage == "folder" else {"emptyDir": {}}
            given["spec"] = {"volumes": [{"name": "data", **source}]}
            path = "/data" if storage == "folder" else storage
            given["container"] = {"volumeMounts": [{"name": "data", "mountPath": path}]}
        objects.append(service(name, {"app": name}))
        if chance.random() < 0.5:
            objects.append(service(f"{name}-leader", {"app": name, "role": "leader"}))
        if given["kind"] == "StatefulSet" and chance.random() < 0.4:
            objects.append(service(f"{name}-0", {POD_NAME: f"{name}-0"}))
        return given

    def all(self, kind):
        return [item for item in self.items if item["kind"] == kind]

    def get(self, kind, name):
        return builders.find(self.items, kind, name)

    def owner_of(self, pod):
        reference = pod["metadata"]["ownerReferences"][0]
        return self.get(reference["kind"], reference["name"])

    def replace(self, pod, node):
        """The new pod has only what its template and its controller give it."""
        made, owner = copy.deepcopy(pod), self.owner_of(pod)
        template, meta = copy.deepcopy(owner["spec"]["template"]), made["metadata"]
        meta["uid"], meta["labels"] = f"new-{next(self._serials)}", template["metadata"]["labels"]
        if owner["kind"] == "StatefulSet":
            meta["labels"][POD_NAME] = meta["name"]
        else:
            meta["name"] = f"{workload_of(pod)}-{meta['uid']}"
        made["spec"] = template["spec"] | {"nodeName": node}
        made["status"]["conditions"][0]["status"] = "True"
        self.items[self.items.index(pod)] = made
        self._count_budgets()

    def change(self, times):
        changes = [self._elect] * 4 + [self._fail, self._scale_down, *[self._store_an_image] * 2]
        changes += [self._add_a_volume, self._turn_spot, self._opt_a_daemon_out]
        for change in self._chance.choices(changes, k=times):
            change(self._chance.choice([p for p in self.all("Pod") if workload_of(p) != "store"]))
        self._count_budgets()

    def _siblings(self, pod):
        return [each for each in self.all("Pod") if workload_of(each) == workload_of(pod)]

    def _elect(self, pod):
        for each in self._siblings(pod):
            each["metadata"]["labels"]["role"] = "leader" if each is pod else "follower"

    def _fail(self, pod):
        pod["status"]["conditions"][0]["status"] = "False"

    def _scale_down(self, pod):
        *kept, last = self._siblings(pod)
        if kept:
            self.items.remove(last)
            for owner in self.items:
                if name_of(owner) == workload_of(pod) and "replicas" in owner.get("spec", {}):
                    owner["spec"]["replicas"] = len(kept)

    def _store_an_image(self, pod):
        if (owner := self.owner_of(pod))["kind"] == "StatefulSet":
            owner["spec"]["template"]["spec"]["containers"][0]["image"] = "example.test/app:2"

    def _add_a_volume(self, _):
        node, phase = self._chance.choice(self._hosts), self._chance.choice(["Bound", "Released"])
        self.items.append(_local_volume(f"disk-{next(self._serials)}", node, phase))

    def _turn_spot(self, pod):
        self.get("Node", pod["spec"]["nodeName"])["metadata"]["labels"] |= SPOT

    def _opt_a_daemon_out(self, _):
        daemons = [pod for pod in self.all("Pod") if workload_of(pod) == "store"]
        for pod in self._chance.sample(daemons, min(len(daemons), 2)):
            pod["metadata"]["annotations"] = OPT_OUT

    def _count_budgets(self):
        for budget in self.all("PodDisruptionBudget"):
            pods = [p for p in self.all("Pod") if workload_of(p) == name_of(budget)]
            healthy, wanted = sum(map(is_ready, pods)), budget["spec"]["minAvailable"]
            budget["status"] |= {"expectedPods": len(pods), "currentHealthy": healthy}
            budget["status"]["disruptionsAllowed"] = max(healthy - wanted, 0)
