"""The arguments of each rule, with defaults filled in. SQL reads each as the table in `table`.

Each field declares an argument: see syntax/declared.py.
"""

from typing import Annotated, ClassVar

from msgspec import Struct

from resettle.policy.syntax import declared as by
from resettle.policy.syntax.declared import DERIVED, Named
from resettle.policy.syntax.kubernetes import (
    DURATION,
    KINDS,
    LABEL,
    PERCENT,
    SECONDS,
    SELECTOR_TEXT,
    TAINT,
    WHEN_UNSATISFIABLE,
)
from resettle.policy.syntax.types import Choice, ListOf, Number, Text
from resettle.selectors import Selector, SpreadConstraint

STATES = Choice(
    *("Running", "Pending", "Succeeded", "Failed", "Unknown"),
    *("NodeAffinity", "NodeLost", "Shutdown", "UnexpectedAdmissionError"),
    *("PodInitializing", "ContainerCreating", "ImagePullBackOff", "CrashLoopBackOff"),
    *("CreateContainerConfigError", "ErrImagePull", "CreateContainerError"),
    *("InvalidImageName", "OOMKilled", "Error", "Completed", "DeadlineExceeded"),
    *("Evicted", "ContainerCannotRun", "StartError"),
)
Names = tuple[str, ...]
Kinds = Annotated[Names, KINDS]
LabelKeys = Annotated[Names, ListOf(LABEL)]
ExitCodes = Annotated[tuple[int, ...], ListOf(Number(-(2**31)))]
Thresholds = Annotated[dict[str, float], DERIVED]  # percent


class Rule(Struct, frozen=True):
    plugin: ClassVar[str]
    table: ClassVar[str]
    purpose: ClassVar[str]


class NodeAffinity(Rule, frozen=True):
    plugin = "RemovePodsViolatingNodeAffinity"
    table = "policy_node_affinity"
    purpose = "Moves pods whose node no longer matches their node affinity or selector."
    required: Annotated[bool, DERIVED] = True
    preferred: Annotated[bool, DERIVED] = False
    enable_full_eviction: bool = False


class NodeTaints(Rule, frozen=True):
    plugin = "RemovePodsViolatingNodeTaints"
    table = "policy_node_taints"
    purpose = "Moves pods that do not tolerate a taint of their node."
    include_prefer_no_schedule: bool = False
    excluded_taints: Annotated[Names, ListOf(TAINT)] = ()
    included_taints: Annotated[Names | None, ListOf(TAINT)] = None  # None: all
    enable_full_eviction: bool = False


def evicts_fully(rule: Rule) -> bool:
    return isinstance(rule, NodeAffinity | NodeTaints) and rule.enable_full_eviction


class PodAntiAffinity(Rule, frozen=True):
    plugin = "RemovePodsViolatingInterPodAntiAffinity"
    table = "policy_pod_anti_affinity"
    purpose = "Parts pods that break pod anti-affinity."
    include_preferred: bool = False


class PodAffinity(Rule, frozen=True):
    plugin = "RemovePodsViolatingInterPodAffinity"
    table = "policy_pod_affinity"
    purpose = "Moves pods whose required partner has left their domain."
    include_preferred_anti_affinity: bool = False


class TopologySpread(Rule, frozen=True):
    plugin = "RemovePodsViolatingTopologySpreadConstraint"
    table = "policy_topology_spread"
    purpose = "Restores the topology spread constraints that pods carry."
    constraints: Annotated[Names, ListOf(WHEN_UNSATISFIABLE)] = ("DoNotSchedule",)
    topology_balance_node_fit: bool = True


class NamespaceSpread(Struct, frozen=True):
    """A constraint without a selector spreads each workload of a namespace on its own."""

    constraint: SpreadConstraint
    namespace: str | None = None  # None: each that namespace_selector matches
    namespace_selector: Selector = ()
    max_skew_percent: float = 0.0  # of the owner's replicas, where that is more than max_skew


class PolicySpread(Rule, frozen=True):
    plugin = "TopologySpreadConstraint"
    table = "policy_namespace_spread"
    purpose = "Spreads pods by constraints that this policy gives."
    constraints: Annotated[tuple[NamespaceSpread, ...], DERIVED] = ()


class MakeRoom(Rule, frozen=True):
    plugin = "MakeRoomForCriticalPods"
    table = "policy_make_room"
    purpose = "Evicts lesser pods so that a Pending critical pod fits."


class MakeRoomForPending(Rule, frozen=True):
    plugin = "MakeRoomForPendingPods"
    table = "policy_make_room_for_pending"
    purpose = "Moves the fewest pods, each to a place of its own, so that a Pending pod fits."


class AddOn(Struct, frozen=True):
    """A workload is this add-on if its name, or its pods' app label, matches a pattern."""

    name: Annotated[str, Text()]  # for people, such as "DNS"
    priority_class: Annotated[str, Choice("system-cluster-critical", "system-node-critical")]
    patterns: Names  # globs
    namespaces: Names = ()  # globs; empty: all


class PriorityAudit(Rule, frozen=True):
    plugin = "AuditAddOnPriority"
    table = "policy_priority_audit"
    purpose = "Reports add-ons that lack a critical priority class. Evicts nothing."
    add_ons: tuple[AddOn, ...] = ()


class MisplacedDaemons(Rule, frozen=True):
    plugin = "RemoveMisplacedDaemonSetPods"
    table = "policy_misplaced_daemons"
    purpose = "Removes daemon pods that are surplus or on the wrong node."


class TemplateDrift(Rule, frozen=True):
    plugin = "RemovePodsDriftedFromTemplate"
    table = "policy_template_drift"
    purpose = "Moves pods off nodes that their owner's template rules out."


class ServiceAffinity(Rule, frozen=True):
    plugin = "RemovePodsViolatingServiceAffinity"
    table = "policy_service_affinity"
    purpose = "Gathers or spreads each Service's pods by node label."
    affinity_labels: LabelKeys = ()
    anti_affinity_labels: LabelKeys = ()


class Duplicates(Rule, frozen=True):
    plugin = "RemoveDuplicates"
    table = "policy_duplicates"
    purpose = "Spreads a workload's pods that share one node."
    exclude_owner_kinds: Kinds = ()


class LowUtilization(Rule, frozen=True):
    """`evictableNamespaces` becomes the strategy's namespaces."""

    plugin = "LowNodeUtilization"
    table = "policy_low_utilization"
    purpose = "Moves pods from busy nodes to idle ones."
    thresholds: Thresholds = {}
    target_thresholds: Thresholds = {}
    use_deviation_thresholds: bool = False
    number_of_nodes: int = 0
    node_eviction_limit: Annotated[int | None, Named("evictionLimits.node")] = None
    metrics_source: Annotated[str | None, DERIVED] = None  # None: requests
    prometheus_query: Annotated[str | None, DERIVED] = None


class HighUtilization(Rule, frozen=True):
    plugin = "HighNodeUtilization"
    table = "policy_high_utilization"
    purpose = "Empties idle nodes onto busier ones."
    thresholds: Thresholds = {}
    number_of_nodes: int = 0
    only_thresholding_resources: Annotated[bool, DERIVED] = False


class Consolidate(Rule, frozen=True):
    plugin = "ConsolidateNodes"
    table = "policy_consolidate"
    purpose = "Empties whole nodes, and leaves them cordoned."
    headroom_percent: Annotated[float, PERCENT, "{}% of capacity stays free."] = 10.0
    node_selector: Annotated[Selector, SELECTOR_TEXT, "Only nodes that match {} are emptied."] = ()
    max_nodes: Annotated[int | None, "A plan empties at most {} nodes."] = None
    survive: Annotated[LabelKeys, "The loss of one zone, node or label's value is survived."] = ()
    min_node_age_seconds: Annotated[int, DURATION, "Nodes younger than {} stay."] = 0
    leave_running_jobs: Annotated[bool, "A node with a running Job stays."] = False


class ConditionFilter(Struct, frozen=True):
    type: str | None = None
    status: Annotated[str | None, Choice("True", "False", "Unknown")] = None
    reason: str | None = None
    min_seconds_since_transition: Annotated[
        int | None, SECONDS, Named("minTimeSinceLastTransitionSeconds")
    ] = None


class PodLifeTime(Rule, frozen=True):
    plugin = "PodLifeTime"
    table = "policy_pod_lifetime"
    purpose = "Evicts pods by age and state."
    max_pod_lifetime_seconds: Annotated[int | None, SECONDS, Named("maxPodLifeTimeSeconds")] = None
    states: Annotated[Names, ListOf(STATES)] = ()
    conditions: tuple[ConditionFilter, ...] = ()
    exit_codes: ExitCodes = ()
    include_owner_kinds: Annotated[Kinds, Named("ownerKinds.include")] = ()
    exclude_owner_kinds: Annotated[Kinds, Named("ownerKinds.exclude")] = ()
    including_init_containers: bool = False
    including_ephemeral_containers: bool = False


class FailedPods(Rule, frozen=True):
    plugin = "RemoveFailedPods"
    table = "policy_failed_pods"
    purpose = "Removes Failed pods."
    min_pod_lifetime_seconds: Annotated[int, SECONDS, Named("minPodLifetimeSeconds")] = 3600
    exclude_owner_kinds: Kinds = ()
    reasons: Annotated[Names, ListOf(Text())] = ()
    exit_codes: ExitCodes = ()
    including_init_containers: bool = False


class TooManyRestarts(Rule, frozen=True):
    plugin = "RemovePodsHavingTooManyRestarts"
    table = "policy_too_many_restarts"
    purpose = "Evicts pods that restart too often."
    pod_restart_threshold: Annotated[int, Number(1)] = 1
    states: Annotated[Names, ListOf(Choice("Running", "CrashLoopBackOff"))] = ()
    including_init_containers: bool = False


class UserQuery(Rule, frozen=True):
    """A user's own rule: one SELECT that returns `namespace`, `name` and `reason`."""

    plugin = "RemovePodsSelectedBySQL"
    table = "policy_user_queries"
    purpose = "Evicts the pods that your SQL selects."
    name: str = ""
    sql: Annotated[str, Text()] = ""


RULES: tuple[type[Rule], ...] = tuple(Rule.__subclasses__())


class Strategy(Struct, frozen=True):
    """One enabled rule of a profile, and the pods that it looks at."""

    # A rule's arguments choose the pods, in ways too various to order.
    rule: Annotated[Rule, DERIVED, by.EQUAL, Named("args")]
    include_namespaces: Annotated[Names, by.NARROWER, Named("namespaces.include")] = ()
    exclude_namespaces: Annotated[Names, by.MORE, Named("namespaces.exclude")] = ()
    label_selector: Annotated[Selector, DERIVED, by.MORE] = ()
