"""Capturing a live cluster."""

from collections.abc import Callable

from resettle.export.autoscaler_status import capture_status
from resettle.export.capture import Capture
from resettle.export.kinds import BY_NAME, KINDS
from resettle.export.listing import list_kinds, list_live_replica_sets
from resettle.export.metrics import capture_metrics
from resettle.export.objects.base import Wire, decode
from resettle.export.version import server_version
from resettle.kube.client import Client, ConnectionFailed
from resettle.policy.model import Policy

MANY_PODS = 5000


class _ListMetadata(Wire, frozen=True):
    remaining_item_count: int = 0


class _List(Wire, frozen=True):
    metadata: _ListMetadata


def capture_cluster(
    client: Client, warn: Callable[[str], None], policy: Policy | None = None
) -> Capture:
    """With a policy, also the metrics that it needs."""
    capture = Capture()
    if _is_large(client):
        others = [kind for kind in KINDS if kind.name != "ReplicaSet"]
        list_kinds(client, capture, others, warn, from_cache=True)
        list_live_replica_sets(client, capture, warn)
    else:
        list_kinds(client, capture, KINDS, warn)
    capture_status(client, capture, warn)
    capture.server_version = server_version(client)
    if policy is not None:
        capture_metrics(client, capture, policy, warn)
    return capture


def _is_large(client: Client) -> bool:
    """If this fails, so will the list of pods, which says why."""
    try:
        answer = client.request("GET", BY_NAME["Pod"].path, query={"limit": 1}, retry=False)
        return decode(answer.body, _List).metadata.remaining_item_count >= MANY_PODS
    except (ConnectionFailed, ValueError):
        return False
