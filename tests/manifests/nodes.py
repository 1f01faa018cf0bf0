"""Stand-ins for kubelets that can die or wait for a disk, and for a provisioner of zonal disks."""

import threading
from contextlib import contextmanager, suppress

from tests.builders import ZONE, manifest
from tests.support.api import ApiError
from tests.support.kubelets import BEHAVIOUR, running_status

LEFT_TO_US = {BEHAVIOUR: "given,stuck"}  # the shared stand-in neither starts nor ends such a pod
PROVISIONER = "disk.example.test"  # the only one whose volumes are attached
_UNREACHABLE = [
    {"key": "node.kubernetes.io/unreachable", "effect": effect}
    for effect in ("NoSchedule", "NoExecute")
]
_TERMINATION_SECONDS = 0.5


class Nodes:
    def __init__(self, cluster):
        self._cluster, self.dead = cluster, set()
        self._users = {}  # of each claim, in order of arrival: the pods that have a node, by UID
        self._attached = set()  # the claims whose volumes need that

    @contextmanager
    def running(self):
        follow = self._cluster.following
        with follow("Pod", self._tend), follow("PersistentVolumeClaim", self._provision):
            yield self

    def kill(self, name):
        """As the node lifecycle controller marks it, before any pod is evicted."""
        cluster = self._cluster
        self.dead.add(name)
        cluster.patch("Node", None, name, {"spec": {"taints": _UNREACHABLE}})
        cluster.set_status(
            "Node", None, name, {"conditions": [{"type": "Ready", "status": "Unknown"}]}
        )
        for pod in cluster.call("GET", f"/api/v1/pods?fieldSelector=spec.nodeName={name}")["items"]:
            self._report(pod, running_status(is_ready=False))

    def _tend(self, change, pod):
        meta, node = pod["metadata"], pod["spec"].get("nodeName")
        volumes = (each.get("persistentVolumeClaim") for each in pod["spec"].get("volumes", ()))
        claims = [(meta["namespace"], each["claimName"]) for each in volumes if each]
        for claim in claims if node else ():
            self._users.setdefault(claim, {})[meta["uid"]] = pod
        if change == "DELETED":
            for claim in claims if node else ():
                del self._users[claim][meta["uid"]]
                for waiting in self._users[claim].values():
                    self._start(waiting, [claim])
        elif "deletionTimestamp" not in meta:
            self._start(pod, claims)
        elif node not in self.dead:
            timer = threading.Timer(_TERMINATION_SECONDS, self._finish, [meta])
            timer.daemon = True
            timer.start()

    def _start(self, pod, claims):
        node = pod["spec"].get("nodeName")
        if node and node not in self.dead and pod["status"]["phase"] == "Pending":
            holders = (next(iter(self._users[c].values())) for c in claims if c in self._attached)
            if all(holder["spec"]["nodeName"] == node for holder in holders):
                self._report(pod, running_status())

    def _report(self, pod, status):
        meta = pod["metadata"]
        with suppress(ApiError):  # deleted meanwhile
            self._cluster.set_status("Pod", meta["namespace"], meta["name"], status)

    def _finish(self, meta):
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
        path = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}"
        with suppress(ApiError):  # already gone
            self._cluster.call("DELETE", path, options)

    def _provision(self, change, claim):
        meta, notes = claim["metadata"], claim["metadata"].get("annotations", {})
        node = notes.get("volume.kubernetes.io/selected-node")
        driver = notes.get("volume.kubernetes.io/storage-provisioner")
        if change == "DELETED" or not (node and driver) or "volumeName" in claim["spec"]:
            return
        zone = {"key": ZONE, "operator": "In", "values": [node[0]]}
        spec = {
            "accessModes": claim["spec"]["accessModes"],
            "capacity": claim["spec"]["resources"]["requests"],
            "storageClassName": claim["spec"]["storageClassName"],
            "claimRef": {key: meta[key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": driver, "volumeHandle": meta["uid"]},
        }
        if driver == PROVISIONER:
            self._attached.add((meta["namespace"], meta["name"]))
            spec["nodeAffinity"] = {
                "required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}
            }
        with suppress(ApiError):  # made already
            self._cluster.create(manifest("v1", "PersistentVolume", meta["uid"], spec=spec))
