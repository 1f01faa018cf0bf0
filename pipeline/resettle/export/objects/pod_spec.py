"""The scheduling part of a pod spec, as the API spells it."""

from msgspec import field

from resettle.export.objects.base import Int32, Int64, Present, Wire
from resettle.export.objects.security import Handler, Lifecycle, Named, SecurityContext
from resettle.export.objects.selecting import LabelSelector, NodeSelector, NodeSelectorTerm
from resettle.quantities import Quantity, parse_resources

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DEFAULT_SCHEDULER = "default-scheduler"


class Resources(Wire, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class Port(Wire, frozen=True):
    container_port: Int32 = 0
    host_port: Int32 = 0
    protocol: str = "TCP"
    host_ip: str = field(default="", name="hostIP")


class RestartRule(Wire, frozen=True):
    action: str = ""


class Mount(Wire, frozen=True):
    name: str = ""
    mount_path: str = ""
    bind_mount_options: tuple[str, ...] = ()


class Container(Wire, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[Port, ...] = ()
    restart_policy: str | None = None
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[Mount, ...] = ()
    security_context: SecurityContext = SecurityContext()
    liveness_probe: Handler = Handler()
    readiness_probe: Handler = Handler()
    startup_probe: Handler = Handler()
    lifecycle: Lifecycle = Lifecycle()

    def probes_a_host(self) -> bool:
        probes = self.liveness_probe, self.readiness_probe, self.startup_probe
        hooks = self.lifecycle.post_start, self.lifecycle.pre_stop
        return any(each.http_get.host or each.tcp_socket.host for each in probes + hooks)

    def is_sidecar(self) -> bool:
        """Meaningful for init containers."""
        return self.restart_policy == "Always"


class EmptyDir(Wire, frozen=True):
    medium: str = ""


class ClaimSource(Wire, frozen=True):
    claim_name: str


class ClaimTemplateSpec(Wire, frozen=True):
    storage_class_name: str | None = None
    resources: Resources = Resources()

    def storage_bytes(self) -> int:
        return parse_resources(self.resources.requests).get("storage", 0)


class ClaimTemplate(Wire, frozen=True):
    spec: ClaimTemplateSpec = ClaimTemplateSpec()


class Ephemeral(Wire, frozen=True):
    volume_claim_template: ClaimTemplate = ClaimTemplate()


class PodVolume(Wire, frozen=True):
    name: str = ""
    empty_dir: EmptyDir | None = None
    host_path: Present | None = None
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Ephemeral | None = None
    aws_elastic_block_store: Present | None = None
    azure_disk: Present | None = None
    cinder: Present | None = None
    fc: Present | None = None
    flex_volume: Present | None = None
    gce_persistent_disk: Present | None = None
    iscsi: Present | None = None
    portworx_volume: Present | None = None
    rbd: Present | None = None
    vsphere_volume: Present | None = None
    # These tie a pod to no node.
    projected: Present | None = None
    config_map: Present | None = None
    secret: Present | None = None
    downward_api: Present | None = field(default=None, name="downwardAPI")
    csi: Present | None = None
    image: Present | None = None
    nfs: Present | None = None
    azure_file: Present | None = None
    cephfs: Present | None = None
    glusterfs: Present | None = None
    git_repo: Present | None = None

    def is_restricted(self) -> bool:
        """Whether the Pod Security level `restricted` forbids its type, hostPath aside."""
        if self.nfs or self.azure_file or self.cephfs or self.glusterfs or self.git_repo:
            return True
        return self.kind() not in (None, "emptyDir", "memory", "ephemeral", "hostPath")

    def kind(self) -> str | None:
        """The source, if it is local or a disk. A volume that names none is an emptyDir."""
        if self.projected or self.config_map or self.secret or self.persistent_volume_claim:
            return None
        if self.downward_api or self.csi or self.image:
            return None
        if self.nfs or self.azure_file or self.cephfs or self.glusterfs:
            return None
        if self.git_repo:
            return "emptyDir"
        if self.empty_dir and self.empty_dir.medium == "Memory":
            return "memory"
        names = zip(self.__struct_fields__[1:], self.__struct_encode_fields__[1:], strict=True)
        return next((spelt for name, spelt in names if getattr(self, name)), "emptyDir")


class Toleration(Wire, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: Int64 | None = None


class PreferredNodes(Wire, frozen=True):
    weight: Int32
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Wire, frozen=True):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodes, ...] = field(default=(), name=_PREFERRED)


class PodAffinityTerm(Wire, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPods(Wire, frozen=True):
    weight: Int32
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Wire, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[PreferredPods, ...] = field(default=(), name=_PREFERRED)


class Affinity(Wire, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Wire, frozen=True):
    topology_key: str
    max_skew: Int32 = 1
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: Int32 = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class Spec(Wire, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: dict[str, Quantity] = {}
    volumes: tuple[PodVolume, ...] = ()
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduler_name: str = DEFAULT_SCHEDULER
    priority_class_name: str = ""
    runtime_class_name: str = ""
    priority: Int32 | None = None
    preemption_policy: str = ""
    host_network: bool = False
    resource_claims: tuple[Present, ...] = ()
    scheduling_gates: tuple[Present, ...] = ()
    readiness_gates: tuple[Present, ...] = ()
    active_deadline_seconds: int | None = None
    workload_ref: Present | None = None  # a gang, as 1.35 spells it
    scheduling_group: Present | None = None
    eviction_responders: tuple[Present, ...] = ()
    security_context: SecurityContext = SecurityContext()
    host_pid: bool = field(default=False, name="hostPID")
    host_ipc: bool = field(default=False, name="hostIPC")
    host_users: bool | None = None
    os: Named = Named()
    unconfined_by_annotation: tuple[str, ...] = ()  # not the API's; from a template's metadata
    dns_policy: str = ""  # the API server always sets it, so it shows whether one has seen the pod


def required_features(spec: Spec) -> tuple[str, ...]:
    """What the scheduler wants a node to declare for this pod."""
    containers = spec.containers + spec.init_containers
    is_needed = {
        "RestartAllContainersOnContainerExits": any(
            RestartRule("RestartAllContainers") in each.restart_policy_rules for each in containers
        ),
        "UserNamespacesHostNetworkSupport": spec.host_network and spec.host_users is False,
        "VolumeBindMountOptions": any(
            mount.bind_mount_options for each in containers for mount in each.volume_mounts
        ),
    }
    return tuple(name for name in is_needed if is_needed[name])


def claims_of(spec: Spec) -> tuple[tuple[str, str], ...]:
    """Pairs of a volume's name and its claim's."""
    return tuple(
        (volume.name, volume.persistent_volume_claim.claim_name)
        for volume in spec.volumes
        if volume.persistent_volume_claim is not None
    )
