"""One struct per snapshot table. The Parquet schemas are derived from these.

Resource maps hold cpu in millicores and everything else in whole units (bytes, devices, pods).
A new table or column needs an entry in `upgrade`.
"""

from datetime import datetime

from msgspec import Struct

from resettle.selectors import NodeSelectorTerm, Selector, SpreadConstraint

FORMAT_VERSION = 4

Labels = dict[str, str]
Resources = dict[str, int]


class Row(Struct, gc=False):
    """Rows hold no cycles, so the garbage collector need not visit them."""


class SnapshotInfo(Row):
    """The single row that says what a snapshot is of."""

    format_version: int
    cluster: str
    cluster_uid: str | None  # of the kube-system namespace
    taken_at: datetime
    kinds: tuple[str, ...]  # captured kinds, such as Pod; an empty table of another says nothing
    server_version: str | None = None  # such as v1.34.1; None for a dump
    lacks_pods: bool = False  # it was made from a dump that is known to leave pods out
    unrecorded: tuple[str, ...] = ()  # what an older snapshot cannot show; see `upgrade`


class Taint(Row):
    key: str
    value: str
    effect: str


class Image(Row):
    name: str
    size_bytes: int


class Node(Row):
    """One row per node."""

    name: str
    uid: str
    labels: Labels = {}
    annotations: Labels = {}  # only those that steer eviction
    taints: tuple[Taint, ...] = ()
    is_unschedulable: bool = False
    is_ready: bool = True  # the Ready condition is True, or missing
    allocatable: Resources = {}
    images: tuple[Image, ...] = ()  # one entry per name
    created_at: datetime | None = None
    kubelet_version: str | None = None
    declared_features: tuple[str, ...] = ()
    capacity: Resources = {}


class Toleration(Row):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    seconds: int | None = None  # None: for ever, or not recorded (before format 3)


class PreferredTerm(Row):
    weight: int
    term: NodeSelectorTerm


class PodAffinityTerm(Row):
    is_anti: bool
    weight: int | None  # None: required
    topology_key: str
    selector: Selector | None  # matchLabelKeys and mismatchLabelKeys are merged in
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None


class HostPort(Row):
    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"


class LocalVolume(Row):
    name: str
    kind: str  # emptyDir, memory (an emptyDir in memory) or hostPath
    mount_paths: tuple[str, ...] | None = None  # in its containers; None: not recorded


class EphemeralVolume(Row):
    name: str
    storage_class: str | None = None  # None: the default class
    storage_bytes: int | None = None  # None: not recorded


class SecurityViolation(Struct, frozen=True, gc=False):
    level: str  # the lowest Pod Security level that forbids it
    cause: str
    since_minor: int = 0  # the versions of the standard that do
    before_minor: int | None = None


class Unstated(Row):
    resource: str  # as a quota spells it, such as limits.cpu
    container: str  # the first that lacks it


class PodSpec(Row):
    """The scheduling part of a pod spec. Pods, replacements and templates that agree share a row.

    What differs between siblings (node, node pin, claim names) is in `pods`.
    """

    spec_id: int  # a hash of the other columns
    scheduler_name: str = "default-scheduler"
    priority_class_name: str | None = None
    preemption_policy: str = "PreemptLowerPriority"
    node_selector: Labels = {}
    required_node_affinity: tuple[NodeSelectorTerm, ...] | None = None
    preferred_node_affinity: tuple[PreferredTerm, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    pod_affinity: tuple[PodAffinityTerm, ...] = ()
    spread_constraints: tuple[SpreadConstraint, ...] = ()
    requests: Resources = {}  # the scheduler's total: init containers, sidecars, overhead, resize
    limits: Resources = {}  # totalled likewise, for quotas
    scoring_cpu_millicores: int = 0  # with the scheduler's 100m for each absent request
    scoring_memory_bytes: int = 0  # with its 200Mi
    incoming_cpu_millicores: int = 0  # as scored while it is placed: without pod-level requests
    incoming_memory_bytes: int = 0  # likewise
    qos_class: str = "BestEffort"
    host_ports: tuple[HostPort, ...] = ()
    images: tuple[str, ...] = ()  # one per container, init containers last
    container_count: int = 1  # app containers
    local_volumes: tuple[LocalVolume, ...] = ()
    unmodelled_volumes: tuple[str, ...] = ()  # kinds: ephemeral, or inline disks such as rbd
    has_resource_claims: bool = False
    has_scheduling_gates: bool = False
    has_active_deadline: bool = False
    security_violations: tuple[SecurityViolation, ...] | None = None  # None: not recorded
    required_features: tuple[str, ...] = ()  # that its node must declare
    is_in_gang: bool = False  # it has a workloadRef or a schedulingGroup
    has_eviction_responders: bool = False
    has_readiness_gates: bool = False
    ephemeral_volumes: tuple[EphemeralVolume, ...] = ()  # the generic ones, each with its class
    unstated: tuple[Unstated, ...] | None = None  # that a quota would miss; None: not recorded
    runtime_class_name: str | None = None


class Condition(Row):
    type: str
    status: str
    reason: str | None = None
    changed_at: datetime | None = None


class ContainerStatus(Row):
    kind: str  # app, init or ephemeral
    restarts: int = 0
    waiting_reason: str | None = None
    terminated_reason: str | None = None
    exit_code: int | None = None  # of a container that is terminated now


class Pod(Row):
    """One row per pod."""

    namespace: str
    name: str
    uid: str
    spec_id: int
    replacement_spec_id: int  # the owner's template plus what admission added; else the pod's own
    node_name: str | None = None
    labels: Labels = {}
    annotations: Labels = {}  # only those that steer eviction
    phase: str = "Pending"
    reason: str | None = None
    is_ready: bool = False
    priority: int | None = None
    cpu_millicores: int = 0  # requested
    memory_bytes: int = 0  # requested
    pinned_node: str | None = None  # a daemon pod's metadata.name term, taken out of its spec
    nominated_node: str | None = None
    claims: tuple[str, ...] = ()  # persistentVolumeClaim volumes
    owner_group: str | None = None  # of the controller reference, else the first; '' is core
    owner_kind: str | None = None
    owner_name: str | None = None
    owner_uid: str | None = None
    has_controller: bool = False  # whether that reference is marked as the controller
    owner_kinds: tuple[str, ...] = ()  # of every reference
    revision: str | None = None  # the template or controller revision hash label
    replacement_labels: Labels | None = None  # None: the same as `labels`
    replacement_pinned_node: str | None = None  # a daemon's node, or the template's nodeName
    replacement_claims: tuple[str, ...] = ()
    created_at: datetime | None = None
    started_at: datetime | None = None
    deleted_at: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    containers: tuple[ContainerStatus, ...] = ()


class ClaimTemplate(Row):
    name: str
    labels: Labels = {}
    storage_class: str | None = None  # None: the default class
    access_modes: tuple[str, ...] = ()
    storage_bytes: int = 0
    volume_mode: str = "Filesystem"


class Owner(Row):
    """One row per ReplicaSet, Deployment, StatefulSet, DaemonSet, Job, CronJob,
    ReplicationController and Argo Rollout."""

    kind: str
    namespace: str
    name: str
    uid: str
    owner_kind: str | None = None  # its own controller
    owner_name: str | None = None
    owner_uid: str | None = None
    is_deleting: bool = False
    replicas: int | None = None
    selector: Selector | None = None
    template_spec_id: int | None = None  # None also for a revision that is scaled to zero
    template_node_name: str | None = None
    has_status: bool = False  # a controller has written observedGeneration
    is_paused: bool = False  # spec.paused, a Rollout's pause conditions, a Job's suspend
    update_strategy: str | None = None  # RollingUpdate, Recreate or OnDelete
    has_surge: bool = False  # a Deployment's or DaemonSet's maxSurge is not zero
    partition: int = 0
    first_ordinal: int = 0
    update_revision: str | None = None
    is_ordered: bool = False  # a StatefulSet's podManagementPolicy is OrderedReady
    has_replica_failure: bool = False
    job_failures_left: int | None = None  # evictions that a Job survives; None: any number
    job_waits_for_termination: bool = False  # its podReplacementPolicy is Failed
    owner_group: str | None = None  # the API group of its own controller
    is_past_deadline: bool = False  # its rollout has exceeded progressDeadlineSeconds
    labels: Labels = {}
    annotations: Labels = {}  # only Helm's release, Argo CD's tracking ID, and resettle.io/*
    max_surge: str | None = None  # of its rolling update, as given
    max_unavailable: str | None = None  # likewise
    template_labels: Labels = {}  # empty where there is no template_spec_id
    min_ready_seconds: int = 0
    template_claims: tuple[str, ...] = ()  # the claims that its template names
    claim_templates: tuple[ClaimTemplate, ...] | None = None  # a StatefulSet's
    service_name: str | None = None  # a StatefulSet's
    completions: int | None = None  # a Job's
    completion_mode: str | None = None  # a Job's


class Autoscaler(Row):
    """One row per HorizontalPodAutoscaler."""

    namespace: str
    name: str
    target_kind: str
    target_name: str
    min_replicas: int = 1
    max_replicas: int = 1
    current_replicas: int = 0
    desired_replicas: int = 0
    metric_types: tuple[str, ...] = ()  # Resource, ContainerResource, Pods, Object or External


class ScaledObject(Row):
    """One row per ScaledObject of KEDA."""

    namespace: str
    name: str
    target_kind: str
    target_name: str
    min_replicas: int = 0  # its idleReplicaCount, if it has one
    max_replicas: int = 100


class DisruptionBudget(Row):
    nodes: str
    reasons: tuple[str, ...] = ()  # empty: all
    schedule: str | None = None
    duration: str | None = None


class NodePool(Row):
    """One row per NodePool of Karpenter."""

    name: str
    labels: Labels = {}  # of its template
    requirements: Selector = ()
    taints: tuple[Taint, ...] = ()
    limits: Resources = {}
    weight: int = 0
    replicas: int | None = None  # of a static pool
    consolidation_policy: str = "WhenEmptyOrUnderutilized"
    consolidate_after: str = "0s"
    budgets: tuple[DisruptionBudget, ...] = ()
    is_ready: bool = True


class NodeClaim(Row):
    """One row per NodeClaim of Karpenter."""

    name: str
    node_pool: str | None = None
    node_name: str | None = None
    labels: Labels = {}
    capacity: Resources = {}
    allocatable: Resources = {}


class AutoscalerStatus(Row):
    """One row per group in Cluster Autoscaler's status."""

    namespace: str
    name: str | None = None  # None: the status cannot be read
    min_size: int = 0
    max_size: int = 0
    target_size: int = 0
    registered_nodes: int | None = None
    is_healthy: bool = True
    is_backed_off: bool = False
    written_at: datetime | None = None


class Namespace(Row):
    """One row per namespace."""

    name: str
    uid: str
    labels: Labels = {}
    is_deleting: bool = False


class Budget(Row):
    """One row per PodDisruptionBudget."""

    namespace: str
    name: str
    selector: Selector | None = None
    min_available: str | None = None
    max_unavailable: str | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"
    has_status: bool = False
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0


class PriorityClass(Row):
    """One row per priority class."""

    name: str
    value: int
    is_global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class Service(Row):
    """One row per Service."""

    namespace: str
    name: str
    selector: Selector | None = None  # None when it selects no pods
    type: str | None = None  # such as ClusterIP or LoadBalancer; None: not recorded


class Quota(Row):
    """One row per ResourceQuota."""

    namespace: str
    name: str
    hard: Resources = {}  # cpu, requests.cpu and limits.cpu are in millicores
    used: Resources = {}
    scopes: Selector = ()  # scopes (as Exists) and scopeSelector, keyed by scope name


class LimitRange(Struct, frozen=True, gc=False):
    """One row per LimitRange, type of limit (Container or Pod) and resource."""

    namespace: str
    name: str
    type: str
    resource: str
    min: int | None = None
    max: int | None = None
    default_request: int | None = None
    default_limit: int | None = None
    max_ratio: float | None = None  # of limit to request


class LimitRangeRefusal(Row):
    """One row per pod whose replacement the LimitRanges of its namespace would keep out."""

    pod_uid: str
    cause: str


class Claim(Row):
    """One row per PersistentVolumeClaim."""

    namespace: str
    name: str
    phase: str = "Pending"
    volume_name: str | None = None
    storage_class: str | None = None
    access_modes: tuple[str, ...] = ()
    is_deleting: bool = False
    ephemeral_pod_uid: str | None = None  # the pod that owns it, for a generic ephemeral volume
    storage_bytes: int | None = None  # requested


class Volume(Row):
    """One row per PersistentVolume."""

    name: str
    labels: Labels = {}  # only the zone and region labels
    node_affinity: tuple[NodeSelectorTerm, ...] | None = None
    driver: str | None = None  # the CSI driver, also of a migrated in-tree volume
    handle: str | None = None  # a hash of the volume handle
    local_source: str | None = None  # local or hostPath
    kept_for: str | None = None  # NAMESPACE/NAME of the claim whose data it holds or retains
    class_name: str | None = None
    capacity_bytes: int = 0
    offered_modes: tuple[str, ...] = ()  # of access
    is_available: bool | None = None  # not bound or released; None: not recorded


class StorageClass(Row):
    """One row per StorageClass."""

    name: str
    provisioner: str
    is_default: bool = False
    waits_for_consumer: bool = False  # its volumeBindingMode is WaitForFirstConsumer
    allowed_topologies: tuple[NodeSelectorTerm, ...] | None = None  # None: anywhere
    allows_expansion: bool = False


class CsiDriver(Row):
    """One row per CSIDriver."""

    name: str
    needs_attachment: bool = True


class RuntimeClass(Row):
    """One row per RuntimeClass, with what it adds to a pod."""

    name: str
    node_selector: Labels = {}
    tolerations: tuple[Toleration, ...] = ()
    overhead: Resources = {}


class DeviceClass(Row):
    """One row per DeviceClass."""

    name: str
    extended_resource: str | None = None  # that its devices serve


class CsiNode(Row):
    """One row per CSINode."""

    node_name: str
    drivers: dict[str, int | None] = {}  # each with its attach limit, if it states one


class AttachLimit(Row):
    """One row per CSINode driver that states a limit."""

    node_name: str
    driver: str
    max_volumes: int


class VolumeAttachment(Row):
    """One row per VolumeAttachment of a PersistentVolume."""

    name: str
    node_name: str
    volume_name: str


class NodeMetric(Row):
    """One row per node, source and resource."""

    node_name: str
    source: str  # KubernetesMetrics, or the text of a Prometheus query
    resource: str  # cpu (millicores), memory (bytes), or MetricResource (a share from 0 to 1)
    value: float


class PodMetric(Row):
    """One row per pod that metrics.k8s.io reports."""

    namespace: str
    name: str
    cpu_millicores: int
    memory_bytes: int


TABLES: dict[str, type[Struct]] = {
    "snapshot": SnapshotInfo,
    "nodes": Node,
    "pods": Pod,
    "pod_specs": PodSpec,
    "owners": Owner,
    "namespaces": Namespace,
    "budgets": Budget,
    "priority_classes": PriorityClass,
    "services": Service,
    "quotas": Quota,
    "claims": Claim,
    "volumes": Volume,
    "attach_limits": AttachLimit,
    "volume_attachments": VolumeAttachment,
    "node_metrics": NodeMetric,
    "pod_metrics": PodMetric,
    "limit_ranges": LimitRange,
    "limit_range_refusals": LimitRangeRefusal,
    "csi_nodes": CsiNode,
    "storage_classes": StorageClass,
    "autoscalers": Autoscaler,
    "csi_drivers": CsiDriver,
    "runtime_classes": RuntimeClass,
    "device_classes": DeviceClass,
    "scaled_objects": ScaledObject,
    "node_pools": NodePool,
    "node_claims": NodeClaim,
    "autoscaler_statuses": AutoscalerStatus,
}
