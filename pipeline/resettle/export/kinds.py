"""The kinds that a snapshot is made of: where the API serves each, and what it becomes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from resettle.export.objects import (
    autoscaler_status,
    autoscalers,
    classes,
    governance,
    karpenter,
    nodes,
    owners,
    pods,
    storage,
    usage,
)
from resettle.export.objects.base import ApiObject, group_of
from resettle.export.objects.interning import SpecInterner

Convert = Callable[[Any, SpecInterner], Sequence[object]]


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    plural: str
    table: str
    wire_type: type[ApiObject]
    convert: Convert
    is_namespaced: bool = True
    is_required: bool = False  # without it there is no snapshot
    is_custom: bool = False  # a cluster that does not serve it has none

    @property
    def group(self) -> str:
        return group_of(self.api_version)

    @property
    def resource(self) -> str:
        """As kubectl and RBAC messages spell it."""
        return f"{self.plural}.{self.group}".rstrip(".")

    @property
    def path(self) -> str:
        """Lists the kind in all namespaces."""
        return f"/{'apis' if self.group else 'api'}/{self.api_version}/{self.plural}"


def _one(row_of: Callable[[Any], object]) -> Convert:
    return lambda given, _: (row_of(given),)


def _many(rows_of: Callable[[Any], Sequence[object]]) -> Convert:
    return lambda given, _: rows_of(given)


def _owner(name: str, api_version: str, wire_type: type[ApiObject] = owners.Owner) -> Kind:
    return Kind(
        name,
        api_version,
        f"{name.lower()}s",
        "owners",
        wire_type,
        lambda given, interner: (owners.capture_owner(name, given, interner),),
        is_custom=name == "Rollout",
    )


# fmt: off
KINDS: tuple[Kind, ...] = (
    Kind("Node", "v1", "nodes", "nodes",
         nodes.Node, _one(nodes.node_row), is_namespaced=False, is_required=True),
    Kind("Pod", "v1", "pods", "pods",
         pods.Pod, lambda given, interner: (pods.capture_pod(given, interner),), is_required=True),
    _owner("ReplicaSet", "apps/v1"),
    _owner("Deployment", "apps/v1"),
    _owner("StatefulSet", "apps/v1"),
    _owner("DaemonSet", "apps/v1"),
    _owner("Job", "batch/v1"),
    _owner("CronJob", "batch/v1"),
    _owner("ReplicationController", "v1", owners.ReplicationController),
    _owner("Rollout", "argoproj.io/v1alpha1"),
    Kind("Namespace", "v1", "namespaces", "namespaces",
         ApiObject, _one(governance.namespace_row), is_namespaced=False),
    Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", "budgets",
         governance.Budget, _one(governance.budget_row)),
    Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", "priority_classes",
         governance.PriorityClass, _one(governance.priority_class_row), is_namespaced=False),
    Kind("Service", "v1", "services", "services",
         governance.Service, _one(governance.service_row)),
    Kind("ResourceQuota", "v1", "resourcequotas", "quotas",
         governance.Quota, _one(governance.quota_row)),
    Kind("LimitRange", "v1", "limitranges", "limit_ranges",
         governance.LimitRange, _many(governance.limit_range_rows)),
    Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", "claims",
         storage.Claim, _one(storage.claim_row)),
    Kind("PersistentVolume", "v1", "persistentvolumes", "volumes",
         storage.Volume, _one(storage.volume_row), is_namespaced=False),
    Kind("CSINode", "storage.k8s.io/v1", "csinodes", "csi_nodes",
         storage.CsiNode, _one(storage.csi_node_row), is_namespaced=False),
    Kind("VolumeAttachment", "storage.k8s.io/v1", "volumeattachments", "volume_attachments",
         storage.Attachment, _many(storage.attachment_rows), is_namespaced=False),
    Kind("StorageClass", "storage.k8s.io/v1", "storageclasses", "storage_classes",
         storage.StorageClass, _one(storage.storage_class_row), is_namespaced=False),
    Kind("CSIDriver", "storage.k8s.io/v1", "csidrivers", "csi_drivers",
         storage.CsiDriver, _one(storage.csi_driver_row), is_namespaced=False),
    Kind("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", "runtime_classes",
         classes.RuntimeClass, _one(classes.runtime_class_row), is_namespaced=False),
    Kind("DeviceClass", "resource.k8s.io/v1", "deviceclasses", "device_classes",
         classes.DeviceClass, _one(classes.device_class_row), is_namespaced=False, is_custom=True),
    Kind("HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers", "autoscalers",
         autoscalers.Autoscaler, _one(autoscalers.autoscaler_row)),
    Kind("ScaledObject", "keda.sh/v1alpha1", "scaledobjects", "scaled_objects",
         autoscalers.ScaledObject, _one(autoscalers.scaled_object_row), is_custom=True),
    Kind("NodePool", "karpenter.sh/v1", "nodepools", "node_pools",
         karpenter.NodePool, _one(karpenter.node_pool_row), is_namespaced=False, is_custom=True),
    Kind("NodeClaim", "karpenter.sh/v1", "nodeclaims", "node_claims",
         karpenter.NodeClaim, _one(karpenter.node_claim_row), is_namespaced=False, is_custom=True),
)
"""What every live export lists. Each can also be watched."""

METRICS_KINDS: tuple[Kind, ...] = (
    Kind("NodeMetrics", "metrics.k8s.io/v1beta1", "nodes", "node_metrics",
         usage.NodeMetrics, _many(usage.node_metric_rows), is_namespaced=False),
    Kind("PodMetrics", "metrics.k8s.io/v1beta1", "pods", "pod_metrics",
         usage.PodMetrics, _one(usage.pod_metric_row)),
)
AUTOSCALER_STATUS = Kind("ConfigMap", "v1", "configmaps", "autoscaler_statuses",
                         autoscaler_status.ConfigMap, _many(autoscaler_status.status_rows))
# fmt: on

PROMETHEUS_METRICS = "PrometheusMetrics"
BY_NAME = {kind.name: kind for kind in (*KINDS, *METRICS_KINDS, AUTOSCALER_STATUS)}


def find_kind(name: str, api_version: str) -> Kind | None:
    """A kind counts only in its own API group: Knative's Service is not a Service."""
    kind = BY_NAME.get(name)
    return kind if kind and (not api_version or group_of(api_version) == kind.group) else None
