"""A real Kubernetes control plane on loopback."""

import copy
import json
import secrets
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path

import yaml
from urllib3.exceptions import HTTPError

from tests.support.api import KINDS, Api, ApiError, path_of
from tests.support.kubelets import BEHAVIOUR, Kubelets
from tests.support.lifecycle import due_taints, taint_cordon
from tests.support.processes import free_port, running, wait_for
from tests.support.programs import program

DEPLOY = Path(__file__).parents[2] / "deploy"
CONTROLLERS = (
    *("replicaset", "deployment", "statefulset", "daemonset", "job", "replicationcontroller"),
    *("disruption", "persistentvolume-binder", "resourcequota"),
)
# Owners whose controller takes in the orphans that match them, children first.
_ADOPTERS = ("ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Deployment")
_CONTROLLED_STATUS = (
    *_ADOPTERS,
    "PodDisruptionBudget",
    "PersistentVolume",
    "PersistentVolumeClaim",
)
_WIPED = tuple(KINDS)[: tuple(KINDS).index("Namespace")]
_BUILT_IN = ("system-", "apiserver-", "kube-apiserver-", "extension-apiserver-", "kubernetes")
_OPTIONAL_ROLES = {  # the files of each, with a verb, a resource and an API group that they allow
    "surge": {"surge": ("patch", "pods", ""), "surge-openshift": ("delete", "pods", "")},
    "cordon": {"cordon": ("patch", "nodes", "")},
    "steer": {"steer": ("patch", "steerings", "resettle.io")},
}
_FAST = ("--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500", "--leader-elect=false")


class Cluster(Api):
    """etcd and kube-apiserver; if `live`, also kube-scheduler, the controllers and kubelets.

    `kubeconfig` is an administrator's. `exporter` and `applier` are the kubeconfigs of the two
    service accounts in deploy/rbac.yaml.
    """

    def __init__(self, live=True, controllers=CONTROLLERS, scheduler_config=None):
        self.live = live
        self._controllers = controllers
        self._scheduler_config = scheduler_config
        self._stack, self._scheduler = ExitStack(), ExitStack()
        self.home = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="cluster-")))
        self.port = free_port()
        self.etcd_url = f"http://127.0.0.1:{free_port()}"
        self.authority = self.home / "apiserver.crt"
        self.token = secrets.token_hex(16)
        self.kubeconfig = self.write_kubeconfig("admin", self.token)
        super().__init__(self.port, self.authority, self.token)
        self.kubelets = Kubelets(self)

    def __enter__(self):
        with self._stack:
            self._start_api()
            if self.live:
                self._stack.enter_context(self._scheduler)
                self._start_scheduler(self._scheduler_config)
                self._start_controllers(self._stack, self.kubeconfig, self._controllers)
                self._stack.enter_context(self.following("Pod", self.kubelets.react))
                self._stack.enter_context(self.following("Node", partial(taint_cordon, self)))
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @contextmanager
    def scheduling_with(self, config):
        """Run kube-scheduler with a KubeSchedulerConfiguration file for the length of the block."""
        self._start_scheduler(config)
        try:
            yield
        finally:
            self._start_scheduler(self._scheduler_config)

    @contextmanager
    def controlling(self, controller, *arguments, port=None):
        """Run one more controller for the length of the block, through the proxy at `port`."""
        with ExitStack() as stack:
            kubeconfig = self.write_kubeconfig(controller, self.token, port)
            self._start_controllers(stack, kubeconfig, [controller], *arguments)
            yield

    @cached_property
    def exporter(self):
        return self.write_kubeconfig("exporter", self.token_of("resettle-exporter"))

    @cached_property
    def applier(self):
        return self.write_kubeconfig("applier", self.token_of("resettle-applier"))

    @contextmanager
    def granting(self, role):
        """Give the applier the optional role of deploy/surge.yaml, cordon.yaml or steer.yaml.

        A new steering policy can take half a minute to come into force, which `apply` waits for.
        """
        files = _OPTIONAL_ROLES[role]

        def granted():
            return [self.applier_may(*right[:2], group=right[2]) for right in files.values()]

        for name in files:
            for manifest in yaml.safe_load_all((DEPLOY / f"{name}.yaml").read_text()):
                served = KINDS[manifest["kind"]][0].removeprefix("/apis/")
                self.create(manifest | {"apiVersion": served})
        wait_for(lambda: all(granted()), "the role")
        try:
            yield
        finally:
            for name in files:
                self.delete("ClusterRoleBinding", None, f"resettle-{name}")
            wait_for(lambda: not any(granted()), "its end")
            for entry in self.items("Steering") if role == "steer" else ():
                self._remove("Steering", entry["metadata"])

    def applier_may(self, verb, resource, **attributes):
        spec = {
            "user": "system:serviceaccount:resettle:resettle-applier",
            "resourceAttributes": {"verb": verb, "resource": resource, **attributes},
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self.call("POST", path, {"spec": spec})["status"]["allowed"]

    def token_of(self, account):
        """A token of one of the service accounts in deploy/rbac.yaml."""
        path = path_of("ServiceAccount", self._accounts[account], account)
        request = {"spec": {"expirationSeconds": 24 * 3600}}
        return self.call("POST", f"{path}/token", request)["status"]["token"]

    def write_kubeconfig(self, name, token, port=None):
        server = f"https://127.0.0.1:{port or self.port}"
        place = {"server": server, "certificate-authority": str(self.authority)}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": place}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
        }
        file = self.home / f"{name}.kubeconfig"
        file.write_text(json.dumps(document))
        return file

    def create(self, manifest):
        """Create an object, then write its status, which creation discards for all but nodes."""
        manifest = copy.deepcopy(manifest)
        kind, meta = manifest["kind"], manifest["metadata"]
        for stamp in ("uid", "resourceVersion", "generation", "creationTimestamp"):
            meta.pop(stamp, None)
        if kind == "Pod" and "status" in manifest:
            notes = meta.setdefault("annotations", {})
            notes[BEHAVIOUR] = f"given,{notes.get(BEHAVIOUR, '')}"
        if kind == "Node" and self.live and "spec" in manifest:  # now, so that no test races it
            manifest["spec"]["taints"] = due_taints(manifest["spec"])
        try:
            made = self.call("POST", path_of(kind, meta.get("namespace")), manifest)
        except ApiError as error:
            if error.status != 409 or kind in _WIPED:
                raise
            return self.get(kind, meta.get("namespace"), meta["name"])
        if kind != "Node" and "status" in manifest:
            return self.set_status(kind, meta.get("namespace"), meta["name"], manifest["status"])
        return made

    def load(self, manifests):
        """Create the objects of a dump, with its pods where they stand.

        Live controllers would make pods of their own, so owners come last and adopt theirs.
        """
        manifests = copy.deepcopy(list(manifests))
        if self.live:
            _orphan(manifests)
        owners = _ADOPTERS if self.live else ()
        first = ("Namespace", "PriorityClass", "RuntimeClass", "Node", "CronJob", "Deployment")
        stages = [kind for kind in first if kind not in owners]
        stages += [kind for kind in KINDS if kind not in (*first, *owners, "Pod", "ResourceQuota")]
        uids = {}

        def create(manifest):
            for reference in manifest["metadata"].get("ownerReferences", []):
                reference["uid"] = uids.get(reference["uid"], reference["uid"])
            uids[manifest["metadata"].get("uid")] = self.create(manifest)["metadata"]["uid"]

        with ThreadPoolExecutor(8) as pool:
            for kind in (*stages, "Pod", *owners, "ResourceQuota"):
                if kind in owners and any(item["kind"] == kind for item in manifests):
                    self.settle(0.3)  # the controller must have seen the orphans
                list(pool.map(create, (item for item in manifests if item["kind"] == kind)))
        if self.live:
            wait_for(self._is_reconciled, "the controllers to take over")

    def settle(self, quiet=1.0):
        """Return once no pod has changed for `quiet` seconds."""
        start, kubelets = time.monotonic(), self.kubelets
        wait_for(lambda: time.monotonic() - max(start, kubelets.last_change) > quiet, "quiet")

    def wipe(self):
        """Delete all that tests make, but for namespaces, RBAC and resource definitions."""

        def is_clean():
            left = [(kind, item) for kind in _WIPED for item in self._ours(kind)]
            for kind, item in left:
                self._remove(kind, item["metadata"])
            return all(kind == "Event" for kind, _ in left)

        self.kubelets.behaviours.clear()
        wait_for(is_clean, "the cluster to empty")
        for item in self.items("Namespace"):
            meta = item["metadata"]
            labels = {key: None for key in meta["labels"] if key != "kubernetes.io/metadata.name"}
            if labels or meta.get("annotations"):
                changes = {"metadata": {"labels": labels, "annotations": None}}
                self.patch("Namespace", None, meta["name"], changes)

    def _ours(self, kind):
        own = kind in ("PriorityClass", "Lease", "ConfigMap", "Service")
        return [
            i for i in self.items(kind) if not (own and i["metadata"]["name"].startswith(_BUILT_IN))
        ]

    def _remove(self, kind, meta):
        path = path_of(kind, meta.get("namespace"), meta["name"])
        try:
            if meta.get("finalizers"):
                self.call("PATCH", path, {"metadata": {"finalizers": None}})
            self.call("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    def _is_reconciled(self):
        owners = (item for kind in _ADOPTERS for item in self.items(kind))
        if not all(item["status"].get("observedGeneration") for item in owners):
            return False
        claims = (
            item for item in self.items("PersistentVolumeClaim") if "volumeName" in item["spec"]
        )
        if any(item["status"]["phase"] == "Pending" for item in claims):
            return False
        budgets = self.items("PodDisruptionBudget")
        if budgets:
            self.settle(0.3)
        return all(item["status"].get("observedGeneration") for item in budgets)

    @cached_property
    def _accounts(self):
        made = map(self.create, yaml.safe_load_all((DEPLOY / "rbac.yaml").read_text()))
        accounts = [item["metadata"] for item in made if item["kind"] == "ServiceAccount"]
        return {meta["name"]: meta["namespace"] for meta in accounts}

    def _spawn(self, stack, name, *arguments):
        return stack.enter_context(running([program(name), *arguments], self.home / f"{name}.log"))

    def _start_scheduler(self, config):
        self._scheduler.close()
        arguments = [f"--kubeconfig={self.kubeconfig}", *_FAST]
        if config:
            document = yaml.safe_load(Path(config).read_text())
            document["clientConnection"] = {"kubeconfig": str(self.kubeconfig), "qps": 500}
            (self.home / "scheduler.json").write_text(json.dumps(document))
            arguments.append(f"--config={self.home}/scheduler.json")
        self._spawn(self._scheduler, "kube-scheduler", *arguments)

    def _start_controllers(self, stack, kubeconfig, controllers, *arguments):
        self._spawn(
            stack,
            "kube-controller-manager",
            f"--kubeconfig={kubeconfig}",
            f"--controllers={','.join(controllers)}",
            "--pvclaimbinder-sync-period=1s",
            *_FAST,
            *arguments,
        )

    def _start_api(self):
        home = self.home
        etcd, peer = self.etcd_url, f"http://127.0.0.1:{free_port()}"
        store = self._spawn(
            self._stack,
            "etcd",
            f"--data-dir={home}/etcd",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8000000000",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        for name in ("accounts", "clients", "apiserver"):
            _certify(home, name)
        (home / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        server = self._spawn(
            self._stack,
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--tls-cert-file={self.authority}",
            f"--tls-private-key-file={home}/apiserver.key",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--token-auth-file={home}/tokens.csv",
            f"--client-ca-file={home}/clients.crt",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://127.0.0.1",
            f"--service-account-key-file={home}/accounts.crt",
            f"--service-account-signing-key-file={home}/accounts.key",
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",  # as OpenShift does
            "--disable-admission-plugins="
            "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
        )
        servers = {"etcd": store, "kube-apiserver": server}
        wait_for(lambda: self._is_ready(servers), "kube-apiserver", 300)

    def _is_ready(self, servers):
        for name, server in servers.items():
            if server.poll() is not None:
                raise RuntimeError((self.home / f"{name}.log").read_text()[-2000:])
        try:
            self.call("GET", "/readyz")
            self.get("Namespace", None, "default")
        except (OSError, HTTPError, ApiError):
            return False
        return True


def _certify(home, name):
    """Make a key and its own certificate. An elliptic one makes each of many handshakes cheaper."""
    command = ["openssl", "req", "-x509", "-nodes", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1,DNS:kubernetes.default"]
    command += ["-keyout", home / f"{name}.key", "-out", home / f"{name}.crt"]
    subprocess.run(command, check=True, capture_output=True)


def _orphan(manifests):
    """Take out what live controllers write: references to adopting owners, and statuses."""
    adopters = {(item["kind"], item["metadata"]["name"]) for item in manifests}
    for item in manifests:
        meta = item["metadata"]
        meta["ownerReferences"] = [
            owner
            for owner in meta.get("ownerReferences", [])
            if owner["kind"] not in _ADOPTERS or (owner["kind"], owner["name"]) not in adopters
        ]
        if item["kind"] == "ReplicaSet":  # by these its Deployment knows it
            meta.setdefault("labels", item["spec"]["template"]["metadata"]["labels"])
        if item["kind"] in _CONTROLLED_STATUS:
            item.pop("status", None)
            meta.get("annotations", {}).pop("pv.kubernetes.io/bind-completed", None)
