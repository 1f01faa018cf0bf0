"""An administrator's client for the test cluster. It shares no code with the product's."""

import json
import threading
from contextlib import contextmanager, suppress

import urllib3
from urllib3.exceptions import HTTPError

_CORE, _APPS, _BATCH = "/api/v1", "/apis/apps/v1", "/apis/batch/v1"
_STORAGE, _RBAC = "/apis/storage.k8s.io/v1", "/apis/rbac.authorization.k8s.io/v1"
_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_MUTATING = "/apis/admissionregistration.k8s.io/v1beta1"  # v1 too from Kubernetes 1.36 on

# kind -> (API prefix, plural, is namespaced). Owners come before what they own.
KINDS = {
    "HorizontalPodAutoscaler": ("/apis/autoscaling/v2", "horizontalpodautoscalers", True),
    "CronJob": (_BATCH, "cronjobs", True),
    "Job": (_BATCH, "jobs", True),
    "Deployment": (_APPS, "deployments", True),
    "ReplicaSet": (_APPS, "replicasets", True),
    "StatefulSet": (_APPS, "statefulsets", True),
    "DaemonSet": (_APPS, "daemonsets", True),
    "ReplicationController": (_CORE, "replicationcontrollers", True),
    "ControllerRevision": (_APPS, "controllerrevisions", True),
    "PodDisruptionBudget": ("/apis/policy/v1", "poddisruptionbudgets", True),
    "Service": (_CORE, "services", True),
    "Pod": (_CORE, "pods", True),
    "ResourceQuota": (_CORE, "resourcequotas", True),
    "LimitRange": (_CORE, "limitranges", True),
    "PersistentVolumeClaim": (_CORE, "persistentvolumeclaims", True),
    "VolumeAttachment": (_STORAGE, "volumeattachments", False),
    "PersistentVolume": (_CORE, "persistentvolumes", False),
    "StorageClass": (_STORAGE, "storageclasses", False),
    "CSINode": (_STORAGE, "csinodes", False),
    "CSIDriver": (_STORAGE, "csidrivers", False),
    "RuntimeClass": ("/apis/node.k8s.io/v1", "runtimeclasses", False),
    "Node": (_CORE, "nodes", False),
    "PriorityClass": ("/apis/scheduling.k8s.io/v1", "priorityclasses", False),
    "Lease": ("/apis/coordination.k8s.io/v1", "leases", True),
    "ConfigMap": (_CORE, "configmaps", True),
    "Secret": (_CORE, "secrets", True),
    "Event": (_CORE, "events", True),
    "Namespace": (_CORE, "namespaces", False),
    "ServiceAccount": (_CORE, "serviceaccounts", True),
    "Role": (_RBAC, "roles", True),
    "RoleBinding": (_RBAC, "rolebindings", True),
    "ClusterRole": (_RBAC, "clusterroles", False),
    "ClusterRoleBinding": (_RBAC, "clusterrolebindings", False),
    "ValidatingAdmissionPolicy": (_ADMISSION, "validatingadmissionpolicies", False),
    "ValidatingAdmissionPolicyBinding": (_ADMISSION, "validatingadmissionpolicybindings", False),
    "MutatingAdmissionPolicy": (_MUTATING, "mutatingadmissionpolicies", False),
    "MutatingAdmissionPolicyBinding": (_MUTATING, "mutatingadmissionpolicybindings", False),
    "Steering": ("/apis/resettle.io/v1alpha1", "steerings", True),
    "CustomResourceDefinition": (
        "/apis/apiextensions.k8s.io/v1",
        "customresourcedefinitions",
        False,
    ),
}


class ApiError(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text[:400]}")
        self.status = status


def path_of(kind, namespace=None, name=None):
    prefix, plural, is_namespaced = KINDS[kind]
    scope = f"/namespaces/{namespace}" if is_namespaced and namespace else ""
    return f"{prefix}{scope}/{plural}" + (f"/{name}" if name else "")


class Api:
    def __init__(self, port, authority, token):
        self._headers = {"Authorization": f"Bearer {token}"}
        self._pool = urllib3.HTTPSConnectionPool(
            "127.0.0.1", port, ca_certs=str(authority), maxsize=16, retries=False
        )

    def call(self, method, path, body=None):
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        response = self._pool.request(
            method,
            path,
            body=None if body is None else json.dumps(body),
            headers=self._headers | {"Content-Type": media},
            timeout=120,
        )
        text = response.data.decode()
        if response.status >= 300:
            raise ApiError(response.status, text)
        return json.loads(text) if text.startswith("{") else {}

    def watch(self, kind):
        """Yield (type, object) for what exists and each change, until the stream ends."""
        response = self._pool.request(
            "GET", f"{path_of(kind)}?watch=1", headers=self._headers, preload_content=False
        )
        rest = b""
        for chunk in response.read_chunked():
            *lines, rest = (rest + chunk).split(b"\n")
            for event in map(json.loads, lines):
                yield event["type"], event["object"]

    @contextmanager
    def following(self, kind, react):
        """Call `react(type, object)` for each change, on a thread, for the length of the block."""
        stopped = threading.Event()

        def follow():
            while not stopped.wait(0.05):
                with suppress(HTTPError, OSError, ValueError):
                    for change, item in self.watch(kind):
                        if change == "ERROR" or stopped.is_set():
                            break
                        react(change, item)

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def items(self, kind, namespace=None):
        return self.call("GET", path_of(kind, namespace))["items"]

    def get(self, kind, namespace, name):
        return self.call("GET", path_of(kind, namespace, name))

    def patch(self, kind, namespace, name, changes):
        return self.call("PATCH", path_of(kind, namespace, name), changes)

    def set_status(self, kind, namespace, name, status):
        return self.call("PATCH", f"{path_of(kind, namespace, name)}/status", {"status": status})

    def delete(self, kind, namespace, name):
        self.call("DELETE", path_of(kind, namespace, name), {"gracePeriodSeconds": 0})

    def evict(self, namespace, name):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self.call("POST", f"{path_of('Pod', namespace, name)}/eviction", body)
