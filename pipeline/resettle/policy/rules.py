"""The arguments of each rule, with defaults filled in. SQL reads each as the table in `table`."""

from typing import ClassVar

from msgspec import Struct

from resettle.selectors import Selector, SpreadConstraint


class Rule(Struct, frozen=True):
    plugin: ClassVar[str]
    table: ClassVar[str]


class NodeAffinity(Rule, frozen=True):
    plugin = "RemovePodsViolatingNodeAffinity"
    table = "policy_node_affinity"
    required: bool = True
    preferred: bool = False
    enable_full_eviction: bool = False


class NodeTaints(Rule, frozen=True):
    plugin = "RemovePodsViolatingNodeTaints"
    table = "policy_node_taints"
    include_prefer_no_schedule: bool = False
    excluded_taints: tuple[str, ...] = ()  # key, or key=value
    included_taints: tuple[str, ...] | None = None  # None: all
    enable_full_eviction: bool = False


class PodAntiAffinity(Rule, frozen=True):
    plugin = "RemovePodsViolatingInterPodAntiAffinity"
    table = "policy_pod_anti_affinity"
    include_preferred: bool = False


class PodAffinity(Rule, frozen=True):
    plugin = "RemovePodsViolatingInterPodAffinity"
    table = "policy_pod_affinity"
    include_preferred_anti_affinity: bool = False


class TopologySpread(Rule, frozen=True):
    plugin = "RemovePodsViolatingTopologySpreadConstraint"
    table = "policy_topology_spread"
    constraints: tuple[str, ...] = ("DoNotSchedule",)
    topology_balance_node_fit: bool = True


class NamespaceSpread(Struct, frozen=True):
    """A constraint without a selector spreads each workload of a namespace on its own."""

    constraint: SpreadConstraint
    namespace: str | None = None  # None: each that namespace_selector matches
    namespace_selector: Selector = ()
    max_skew_percent: float = 0.0  # of the owner's replicas, where that is more than max_skew


class PolicySpread(Rule, frozen=True):
    """Spread constraints that the policy gives to pods."""

    plugin = "TopologySpreadConstraint"
    table = "policy_namespace_spread"
    constraints: tuple[NamespaceSpread, ...] = ()


class MakeRoom(Rule, frozen=True):
    plugin = "MakeRoomForCriticalPods"
    table = "policy_make_room"


class MakeRoomForPending(Rule, frozen=True):
    plugin = "MakeRoomForPendingPods"
    table = "policy_make_room_for_pending"


class AddOn(Struct, frozen=True):
    """A workload is this add-on if its name, or its pods' app label, matches a pattern."""

    name: str  # for people, such as "DNS"
    priority_class: str  # system-cluster-critical or system-node-critical
    patterns: tuple[str, ...]  # globs
    namespaces: tuple[str, ...] = ()  # globs; empty: all


class PriorityAudit(Rule, frozen=True):
    plugin = "AuditAddOnPriority"
    table = "policy_priority_audit"
    add_ons: tuple[AddOn, ...] = ()


class MisplacedDaemons(Rule, frozen=True):
    plugin = "RemoveMisplacedDaemonSetPods"
    table = "policy_misplaced_daemons"


class TemplateDrift(Rule, frozen=True):
    plugin = "RemovePodsDriftedFromTemplate"
    table = "policy_template_drift"


class ServiceAffinity(Rule, frozen=True):
    plugin = "RemovePodsViolatingServiceAffinity"
    table = "policy_service_affinity"
    affinity_labels: tuple[str, ...] = ()
    anti_affinity_labels: tuple[str, ...] = ()


class Duplicates(Rule, frozen=True):
    plugin = "RemoveDuplicates"
    table = "policy_duplicates"
    exclude_owner_kinds: tuple[str, ...] = ()


class LowUtilization(Rule, frozen=True):
    """`evictableNamespaces` becomes the strategy's namespaces."""

    plugin = "LowNodeUtilization"
    table = "policy_low_utilization"
    thresholds: dict[str, float] = {}  # percent
    target_thresholds: dict[str, float] = {}
    use_deviation_thresholds: bool = False
    number_of_nodes: int = 0
    node_eviction_limit: int | None = None
    metrics_source: str | None = None  # None (requests), KubernetesMetrics or Prometheus
    prometheus_query: str | None = None


class HighUtilization(Rule, frozen=True):
    plugin = "HighNodeUtilization"
    table = "policy_high_utilization"
    thresholds: dict[str, float] = {}
    number_of_nodes: int = 0
    only_thresholding_resources: bool = False


class Consolidate(Rule, frozen=True):
    plugin = "ConsolidateNodes"
    table = "policy_consolidate"
    headroom_percent: float = 10.0
    node_selector: Selector = ()  # the nodes that may be emptied
    max_nodes: int | None = None  # to empty in one plan
    survive: tuple[str, ...] = ()  # zone, node, or a node label
    min_node_age_seconds: int = 0
    leave_running_jobs: bool = False


class ConditionFilter(Struct, frozen=True):
    type: str | None = None
    status: str | None = None
    reason: str | None = None
    min_seconds_since_transition: int | None = None


class PodLifeTime(Rule, frozen=True):
    plugin = "PodLifeTime"
    table = "policy_pod_lifetime"
    max_pod_lifetime_seconds: int | None = None
    states: tuple[str, ...] = ()
    conditions: tuple[ConditionFilter, ...] = ()
    exit_codes: tuple[int, ...] = ()
    include_owner_kinds: tuple[str, ...] = ()
    exclude_owner_kinds: tuple[str, ...] = ()
    including_init_containers: bool = False
    including_ephemeral_containers: bool = False


class FailedPods(Rule, frozen=True):
    plugin = "RemoveFailedPods"
    table = "policy_failed_pods"
    min_pod_lifetime_seconds: int = 3600
    exclude_owner_kinds: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    exit_codes: tuple[int, ...] = ()
    including_init_containers: bool = False


class TooManyRestarts(Rule, frozen=True):
    plugin = "RemovePodsHavingTooManyRestarts"
    table = "policy_too_many_restarts"
    pod_restart_threshold: int = 1
    states: tuple[str, ...] = ()
    including_init_containers: bool = False


class UserQuery(Rule, frozen=True):
    """A user's own rule: one SELECT that returns `namespace`, `name` and `reason`."""

    plugin = "RemovePodsSelectedBySQL"
    table = "policy_user_queries"
    name: str = ""
    sql: str = ""


RULES: tuple[type[Rule], ...] = tuple(Rule.__subclasses__())


class Strategy(Struct, frozen=True):
    """One enabled rule of a profile, and the pods that it looks at."""

    rule: Rule
    include_namespaces: tuple[str, ...] = ()
    exclude_namespaces: tuple[str, ...] = ()
    label_selector: Selector = ()
