"""Fetching Cluster Autoscaler's status. The roles may get that one ConfigMap, and list none."""

from collections.abc import Callable
from urllib.parse import quote

from resettle.errors import ResettleError
from resettle.export.capture import Capture
from resettle.export.kinds import AUTOSCALER_STATUS
from resettle.export.objects.autoscaler_status import NAME
from resettle.kube.client import ApiError, Client

_IMAGE = "cluster-autoscaler"
# These providers run it out of sight.
_MANAGED_LABELS = {"cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool"}


def capture_status(client: Client, capture: Capture, warn: Callable[[str], None]) -> None:
    """From kube-system, and from wherever else the autoscaler runs. Pods must be listed first."""
    homes = {
        pod.row.namespace
        for pod in capture.parts("Pod")
        if any(_IMAGE in image for image in pod.interned.row.images)
    }
    capture.forget(AUTOSCALER_STATUS.name)
    for namespace in sorted({"kube-system", *homes}):
        path = f"/api/v1/namespaces/{quote(namespace, safe='')}/configmaps/{NAME}"
        try:
            response = client.request("GET", path)
            if response.status == 200:
                capture.add(AUTOSCALER_STATUS.name, response.body)
            elif response.status != 404:
                raise ApiError(response.status, response.message, f"get {path}")
        except (ResettleError, ValueError) as error:
            if homes or any(_MANAGED_LABELS & node.labels.keys() for node in capture.parts("Node")):
                warn(f"Cluster Autoscaler's groups are taken as fixed: {error}")
