"""A real Karpenter or Cluster Autoscaler beside the test control plane, making fake nodes.

Only long runs use them, and take each program by its path. docs/development.md says which builds.

    with autoscaled("karpenter") as (cluster, autoscaler):
        autoscaler.start([Pool("general", cpus=(4, 8))])
        cluster.create(deployment)
        autoscaler.rest()
"""

import json
import os
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.builders import HOST, ZONE
from tests.support.api import ApiError, path_of
from tests.support.cluster import CONTROLLERS, Cluster
from tests.support.processes import free_port, running, wait_for

ZONES = ("a", "b", "c")
CPUS = (2, 4, 8, 16, 32)  # the sizes on offer, with 4 GiB for each cpu
RESERVED_MILLICORES = 100  # what a node's allocatable lacks of its capacity
HOURLY_PER_CPU = 0.05
POOL = "pool"  # the label with the name of a node's pool
NOT_READY, UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"

_KARPENTER = "/apis/karpenter.sh/v1"
_KWOK_GROUP = "cluster-autoscaler.kwok.nodegroup"


@dataclass(frozen=True)
class Pool:
    """A NodePool, or one group of Cluster Autoscaler in each zone, of the first of `cpus`."""

    name: str
    cpus: tuple = (8,)
    zones: tuple = ZONES
    least: int = 0  # nodes in each zone; only Cluster Autoscaler has such a bound
    most: int = 50  # nodes in each zone; Karpenter limits the whole pool to their cpus
    labels: dict = field(default_factory=dict)
    taints: tuple = ()  # NoSchedule keys
    spec: dict = field(default_factory=dict)  # laid over a NodePool's spec

    @property
    def whole_taints(self):
        return [{"key": key, "effect": "NoSchedule"} for key in self.taints]


def instance_type(cpus):
    return f"std-{cpus}"


def _given(variable):
    if not os.environ.get(variable):
        raise SystemExit(f"set ${variable}, as docs/development.md describes")
    return Path(os.environ[variable])


class Autoscaler:
    def __init__(self, cluster):
        self.cluster = cluster
        self.launched = {}  # the labels of every node that ever joined, by its name
        self.log = cluster.home / f"{self.name}.log"
        self._process = ExitStack()
        self._last_change = time.monotonic()

    def start(self, pools, shrinks=False, closed_zones=()):
        """Start it, or start it again. The cloud has no node to give in the `closed_zones`."""
        self.stop()
        command, variables = self._configure(pools, shrinks, closed_zones)
        variables["KUBECONFIG"] = str(self.cluster.kubeconfig)
        self._server = self._process.enter_context(running(command, self.log, env=variables))
        wait_for(self._is_running, self.name, 300)

    def stop(self):
        """With SIGKILL, since Cluster Autoscaler would delete its fake nodes on SIGTERM."""
        self._process.close()

    def rest(self, quiet=20, seconds=900):
        """Return once no pod has changed, and no node has come or gone, for `quiet` seconds."""
        start = time.monotonic()

        def is_quiet():
            last = max(start, self._last_change, self.cluster.kubelets.last_change)
            return time.monotonic() - last > quiet

        wait_for(is_quiet, f"{self.name} to come to rest", seconds)

    def lose(self, key, value):
        """The nodes with this label stop answering, and their pods are deleted."""
        cluster = self.cluster
        nodes = [node for node in cluster.items("Node") if labels(node).get(key) == value]
        taints = [{"key": UNREACHABLE, "effect": each} for each in ("NoSchedule", "NoExecute")]
        for node in nodes:
            name = node["metadata"]["name"]
            spec = {"taints": node["spec"].get("taints", []) + taints}
            cluster.patch("Node", None, name, {"spec": spec})
            cluster.set_status("Node", None, name, {"conditions": [_ready("Unknown")]})
        names = {node["metadata"]["name"] for node in nodes}
        for pod in cluster.items("Pod"):
            meta = pod["metadata"]
            if pod["spec"].get("nodeName") in names and not is_daemon(pod):
                with suppress(ApiError):  # preempted meanwhile
                    cluster.call("DELETE", path_of("Pod", meta["namespace"], meta["name"]))
        return names

    def join(self, change, node):
        """What a new node's kubelet and the node lifecycle controller would do."""
        name = node["metadata"]["name"]
        if change == "DELETED" or name not in self.launched:
            self._last_change = time.monotonic()
        self.launched.setdefault(name, labels(node))
        if change == "DELETED":
            return
        with suppress(ApiError):  # changed meanwhile, so another event follows
            if not node["status"].get("conditions"):
                status = {"conditions": [_ready("True")], "phase": "Running"}
                self.cluster.set_status("Node", None, name, status | self._room(node))
            elif any(taint["key"] == NOT_READY for taint in node["spec"].get("taints", ())):
                meta = {"resourceVersion": node["metadata"]["resourceVersion"]}
                meta["labels"] = {HOST: name}
                taints = [each for each in node["spec"]["taints"] if each["key"] != NOT_READY]
                changes = {"metadata": meta, "spec": {"taints": taints}}
                self.cluster.patch("Node", None, name, changes)

    def _room(self, node):
        """Karpenter's fake nodes state their pods' requests as their capacity."""
        cpus = int(labels(node)["node.kubernetes.io/instance-type"].rpartition("-")[2])
        return {"capacity": _capacity(cpus)}

    def _is_running(self):
        if self._server.poll() is not None:
            raise RuntimeError(self.log.read_text()[-2000:])
        return self._has_started()

    def _put(self, path, manifest):
        with suppress(ApiError):
            return self.cluster.call("PATCH", f"{path}/{manifest['metadata']['name']}", manifest)
        return self.cluster.call("POST", path, manifest)


class Karpenter(Autoscaler):
    name = "karpenter"

    def _configure(self, pools, shrinks, closed_zones):
        """A zone with no capacity has no offering, while the NodePools still list it."""
        self._install()
        for pool in pools:
            self._put(f"{_KARPENTER}/nodepools", _node_pool(pool, shrinks))
        offers = self.cluster.home / "instance-types.json"
        zones = [zone for zone in ZONES if zone not in closed_zones]
        offers.write_text(json.dumps([_offer(cpus, zones) for cpus in CPUS]))
        self._read = self.log.stat().st_size if self.log.exists() else 0
        command = [
            _given("KARPENTER"),
            f"--instance-types-file-path={offers}",
            f"--metrics-port={free_port()}",
            f"--health-probe-port={free_port()}",
            "--disable-leader-election",
            "--disable-cluster-state-observability",
        ]
        return command, {"SYSTEM_NAMESPACE": "kube-system"}

    def _has_started(self):
        pools = self.cluster.call("GET", f"{_KARPENTER}/nodepools")["items"]
        conditions = [pool.get("status", {}).get("conditions", ()) for pool in pools]
        return b"Starting workers" in self.log.read_bytes()[self._read :] and all(
            any((each["type"], each["status"]) == ("Ready", "True") for each in own)
            for own in conditions
        )

    def _install(self):
        for file in sorted(_given("KARPENTER_CRDS").glob("*.yaml")):
            self.cluster.create(yaml.safe_load(file.read_text()))
        node_class = {
            "apiVersion": "karpenter.kwok.sh/v1alpha1",
            "kind": "KWOKNodeClass",
            "metadata": {"name": "default"},
        }

        def is_served():
            with suppress(ApiError):
                self.cluster.call("GET", f"{_KARPENTER}/nodepools")
                return self._put("/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses", node_class)

        wait_for(is_served, "Karpenter's resource definitions")


class ClusterAutoscaler(Autoscaler):
    name = "cluster-autoscaler"
    _STATUS = "cluster-autoscaler-status"

    def _configure(self, pools, shrinks, closed_zones):
        """It backs off from a group that gets no node. Here that group is at its maximum."""
        nodes = [labels(node) for node in self.cluster.items("Node")]
        templates = []
        for pool in pools:
            for zone in pool.zones:
                size = sum((each[POOL], each[ZONE]) == (pool.name, zone) for each in nodes)
                templates.append(_template(pool, zone, size if zone in closed_zones else pool.most))
        config = {
            "apiVersion": "v1alpha1",
            "readNodesFrom": "configmap",
            "nodegroups": {"fromNodeAnnotationKey": f"{_KWOK_GROUP}/name"},
            "nodes": {"skipTaint": True},
            "configmap": {"name": "kwok-provider-templates"},
        }
        listed = {"apiVersion": "v1", "kind": "List", "items": templates}
        for key, value in (("config", config), ("templates", listed)):
            made = {"metadata": {"name": f"kwok-provider-{key}"}, "data": {key: json.dumps(value)}}
            self._put(path_of("ConfigMap", "kube-system"), made)
        with suppress(ApiError):
            self.cluster.delete("ConfigMap", "kube-system", self._STATUS)
        command = [
            _given("CLUSTER_AUTOSCALER"),
            "--cloud-provider=kwok",
            f"--kubeconfig={self.cluster.kubeconfig}",
            f"--address=127.0.0.1:{free_port()}",
            "--leader-elect=false",
            "--kube-client-qps=200",
            "--kube-client-burst=200",
            "--enforce-node-group-min-size",
            f"--scale-down-enabled={shrinks}",
            # Only its waits are shortened. Its thresholds are the defaults.
            "--scan-interval=1s",
            "--max-node-startup-time=5s",
            "--scale-down-delay-after-add=5s",
            "--scale-down-delay-after-failure=5s",
            "--scale-down-unneeded-time=5s",
            "--unremovable-node-recheck-timeout=5s",
            "--node-delete-delay-after-taint=1s",
            "--max-drain-parallelism=10",
        ]
        return command, {"KWOK_PROVIDER_MODE": "local", "POD_NAMESPACE": "kube-system"}

    def _has_started(self):
        with suppress(ApiError):
            status = self.cluster.get("ConfigMap", "kube-system", self._STATUS)["data"]["status"]
            return "autoscalerStatus: Running" in status


AUTOSCALERS = {each.name: each for each in (Karpenter, ClusterAutoscaler)}


@contextmanager
def autoscaled(name):
    """A control plane of its own, and one of AUTOSCALERS that is not yet started."""
    with Cluster(controllers=(*CONTROLLERS, "garbagecollector", "podgc")) as cluster:
        autoscaler = AUTOSCALERS[name](cluster)
        with cluster.following("Node", autoscaler.join):
            try:
                yield cluster, autoscaler
            finally:
                autoscaler.stop()


def labels(item):
    return item["metadata"].get("labels", {})


def is_daemon(pod):
    return any(each["kind"] == "DaemonSet" for each in pod["metadata"].get("ownerReferences", ()))


def _ready(status):
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return {"type": "Ready", "status": status, "lastTransitionTime": now, "lastHeartbeatTime": now}


def _capacity(cpus):
    return {"cpu": str(cpus), "memory": f"{4 * cpus}Gi", "pods": "110"}


def _among(key, values):
    return {"key": key, "operator": "In", "values": list(values)}


def _offer(cpus, zones):
    on_demand = _among("karpenter.sh/capacity-type", ["on-demand"])
    offerings = [
        {"Price": HOURLY_PER_CPU * cpus, "Requirements": [on_demand, _among(ZONE, [zone])]}
        for zone in zones
    ]
    return {
        "name": instance_type(cpus),
        "offerings": offerings,
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": _capacity(cpus),
    }


def _node_pool(pool, shrinks):
    template = {
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
        "requirements": [
            _among(ZONE, pool.zones),
            _among("node.kubernetes.io/instance-type", map(instance_type, pool.cpus)),
            _among("karpenter.sh/capacity-type", ["on-demand"]),
        ],
        "taints": pool.whole_taints,
    }
    spec = {
        "template": {"metadata": {"labels": {POOL: pool.name} | pool.labels}, "spec": template},
        "limits": {"cpu": str(pool.most * len(pool.zones) * max(pool.cpus))},
        "disruption": {
            "consolidateAfter": "0s",
            "budgets": [{"nodes": "100%" if shrinks else "0"}],
        },
    }
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": pool.name},
        "spec": spec | pool.spec,
    }


def _template(pool, zone, most):
    """As on EKS, where the status names the Auto Scaling group and the label its node group."""
    group, cpus = f"{pool.name}-{zone}", pool.cpus[0]
    own = {
        POOL: pool.name,
        ZONE: zone,
        "eks.amazonaws.com/nodegroup": group,
        "node.kubernetes.io/instance-type": instance_type(cpus),
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    }
    notes = {
        f"{_KWOK_GROUP}/name": f"eks-{group}-5ec1a7d2-40b3-9f18-c6e4-0d7a2b91f3c8",
        f"{_KWOK_GROUP}/min-count": str(min(pool.least, most)),
        f"{_KWOK_GROUP}/max-count": str(most),
        f"{_KWOK_GROUP}/desired-count": str(min(pool.least, most)),
    }
    allocatable = _capacity(cpus) | {"cpu": f"{1000 * cpus - RESERVED_MILLICORES}m"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": group, "labels": own | pool.labels, "annotations": notes},
        "spec": {"taints": [*pool.whole_taints, {"key": NOT_READY, "effect": "NoSchedule"}]},
        "status": {"capacity": _capacity(cpus), "allocatable": allocatable},
    }
