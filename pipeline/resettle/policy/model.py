"""A policy as the later stages see it. Each field declares a key: see syntax/declared.py."""

from collections.abc import Callable, Container
from typing import Annotated, Literal

from msgspec import Struct

from resettle.policy.ready import POLICY_NAME
from resettle.policy.rules import Names, Strategy, evicts_fully
from resettle.policy.scheduler.model import SchedulerConfig
from resettle.policy.scheduler.setting import SCHEDULER_CONFIG, Profiles
from resettle.policy.syntax import calendar
from resettle.policy.syntax import declared as by
from resettle.policy.syntax.declared import DERIVED, REQUIRED, Named, Words
from resettle.policy.syntax.kubernetes import (
    DURATION,
    LABEL,
    LABEL_SELECTOR,
    PERCENT,
    POSITIVE_DURATION,
    SELECTOR_TEXT,
)
from resettle.policy.syntax.selector_text import parse_selector
from resettle.policy.syntax.types import Choice, ListOf, Number
from resettle.selectors import Selector

DEFAULT_PROTECTIONS = (
    "DaemonSetPods",
    "FailedBarePods",
    "PodsWithLocalStorage",
    "SystemCriticalPods",
)
OPT_OUTS = (
    "descheduler.alpha.kubernetes.io/prefer-no-eviction",
    "karpenter.sh/do-not-disrupt",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
)
PRIMARY_LABELS = (
    "cnpg.io/instanceRole=primary",  # CloudNativePG
    "spilo-role in (master,primary)",  # Zalando's Postgres operator
    "postgres-operator.crunchydata.com/role in (master,primary)",  # Crunchy Data, and Percona
    "role in (master,primary)",  # Patroni on its own, and others
    "mysql.percona.com/primary=true",
    "k8s.mariadb.com/role=primary",
    "moco.cybozu.com/role=primary",
    "redis-role=master",  # Opstree's Redis operator
    "redisfailovers-role=master",  # Spotahome's
    "kubedb.com/role=primary",
    "kubeblocks.io/role=primary",
    "vault-active=true",
)
# A move that has one of these waits for a person, unless `autoMerge` tolerates it.
UNSAFE_RISKS = (
    *("degraded", "only-replica", "stays-pending", "partly-evicted", "disk", "loses-data"),
    *("primary", "critical", "job", "down-until-node", "last-of-service", "new-image", "to-spot"),
)
PRIORITY = Number(-(2**31), 2_000_000_000)
LOAD_BALANCER_SETTLE_SECONDS = 180
_HOUR, _DAY = 3600, 24 * 3600

Cap = Annotated[int | None, by.LOWER]
Limit = Annotated[int, by.LOWER]
Share = Annotated[float, PERCENT, by.LOWER]
Allowance = Annotated[bool, by.OFF]
Wait = Annotated[int, DURATION, by.HIGHER]
Lifetime = Annotated[int, POSITIVE_DURATION, by.LOWER]
Labels = Annotated[Selector, LABEL_SELECTOR, by.MORE]
Nodes = Annotated[Selector, SELECTOR_TEXT, by.MORE]


class Evictor(Struct, frozen=True):
    """DefaultEvictor's arguments."""

    protections: Annotated[Names, DERIVED, by.MORE, Named("podProtections")] = DEFAULT_PROTECTIONS
    protected_storage_classes: Annotated[Names, DERIVED, by.WIDER] = ()
    priority_threshold: Annotated[
        Cap, PRIORITY, Named("priorityThreshold.value"), "Pods of priority {} or more stay."
    ] = None
    priority_threshold_class: Annotated[
        str | None, Named("priorityThreshold.name"), "Pods of the priority of {} or more stay."
    ] = None
    label_selector: Annotated[Labels, "Only pods that match {} move."] = ()
    namespace_label_selector: Annotated[Labels, "Pods move only in namespaces that match {}."] = ()
    min_replicas: Annotated[int, by.HIGHER, "Pods whose owner has fewer than {} pods stay."] = 0
    min_pod_age_seconds: Annotated[Wait, "Pods younger than {} stay."] = 0
    honor_prefer_no_eviction: Annotated[bool, DERIVED, by.ON, Named("noEvictionPolicy")] = True
    node_fit: bool | None = None  # None: not stated, so fit is proved
    node_selector: Annotated[Nodes, "Only nodes that match {} count as a place."] = ()


class Profile(Struct, frozen=True):
    name: str  # unique within the policy
    evictor: Evictor = Evictor()
    strategies: tuple[Strategy, ...] = ()

    @property
    def evicts_fully(self) -> bool:
        return any(evicts_fully(each.rule) for each in self.strategies)


class DisposableVolumes(Struct, frozen=True):
    """Volumes that do not count as local storage."""

    scratch: Annotated[
        Allowance, "An emptyDir that a mesh injects, or at paths such as /tmp, may be lost."
    ] = False
    memory_backed: Annotated[Allowance, "A memory-backed emptyDir may be lost."] = False
    annotated: Annotated[Allowance, "Volumes marked safe to evict may be lost."] = False
    names: Annotated[Names, by.FEWER, "An emptyDir named like one of {} may be lost."] = ()
    of_deployments: Annotated[Allowance, "A Deployment's emptyDirs may be lost."] = False
    ephemeral: Annotated[Allowance, "Generic ephemeral volumes may be lost."] = False


class Window(Struct, frozen=True):
    """A maintenance window. One whose end is not after its start runs into the next day."""

    days: Annotated[tuple[int, ...], ListOf(calendar.DAY)] = tuple(range(7))  # Monday is 0
    start_minute: Annotated[int, calendar.TIME_OF_DAY, Named("start"), REQUIRED] = 0
    end_minute: Annotated[int, calendar.TIME_OF_DAY, Named("end"), REQUIRED] = 0
    time_zone: Annotated[str, calendar.TIME_ZONE] = "UTC"

    def __post_init__(self) -> None:
        if not self.days:
            raise ValueError("days is empty; leave it out to mean every day")
        if self.start_minute == 24 * 60:
            raise ValueError("a window cannot start at 24:00; write 00:00")


class Brake(Struct, frozen=True):
    """When apply halts."""

    not_ready_nodes_percent: Annotated[
        Share, "Apply halts if over {}% more of the nodes are NotReady."
    ] = 10.0
    unexpected_pending_pods: Annotated[Limit, "Apply halts if over {} more pods are Pending."] = 10
    failures: Annotated[Limit, "Apply halts if more than {} evictions fail."] = 3


class Outage(Struct, frozen=True):
    """How many nodes may be NotReady. No Ready pod moves while there are more than both."""

    tolerated_nodes: Annotated[Limit, "An outage takes more NotReady nodes than {}."] = 1
    tolerated_percent: Annotated[Share, "An outage takes over {}% of the nodes."] = 10.0

    def is_reached(self, not_ready_nodes: int, nodes: int) -> bool:
        return not_ready_nodes > max(self.tolerated_nodes, nodes * self.tolerated_percent / 100)


def _settles_as_long(used: int | None, kept: int | None) -> bool:
    """Unset, a surge waits only behind a load balancer."""
    return (used or 0) >= (LOAD_BALANCER_SETTLE_SECONDS if kept is None else kept)


class Surge(Struct, frozen=True):
    when: Annotated[
        Literal["never", "needed", "always"],
        Words(
            never="No surge: a pod is evicted before its replacement starts.",
            needed="A Deployment's pod is replaced before it is evicted, where that is needed.",
            always="A Deployment's pod is replaced before it is evicted, wherever it can be.",
        ),
    ] = "needed"
    wait_for_node_seconds: Annotated[
        int | None, POSITIVE_DURATION, "A surge waits up to {} for a new node."
    ] = None
    critical_pods: Annotated[Allowance, "A surge may move a critical pod."] = False
    settle_seconds: Annotated[
        int | None,
        DURATION,
        by.Stricter(_settles_as_long),
        "A surge keeps the old pod for {} once the new one is Ready.",
    ] = None

    def settle_for(self, risks: Container[str]) -> int:
        if self.settle_seconds is not None:
            return self.settle_seconds
        return LOAD_BALANCER_SETTLE_SECONDS if "load-balancer" in risks else 0


class Pace(Struct, frozen=True):
    """What apply takes where its flag is not given. None: apply's own default."""

    rate: Annotated[float | None, Number(0.001, is_whole=False), "Moves a second: {}."] = None
    concurrency: Annotated[int | None, Number(1), "Moves under way at once: {}."] = None
    ready_seconds: Annotated[
        int | None, POSITIVE_DURATION, Named("readyTimeout"), "A new pod has {} to get Ready."
    ] = None
    budget_seconds: Annotated[
        int | None, DURATION, Named("budgetTimeout"), "Apply waits up to {} for a budget."
    ] = None


class Drain(Struct, frozen=True):
    primary_labels: Annotated[
        tuple[Selector, ...], ListOf(SELECTOR_TEXT), by.MORE, "A primary matches one of {}."
    ] = tuple(map(parse_selector, PRIMARY_LABELS))
    job_seconds: Annotated[Wait, Named("jobTimeout"), "A drain waits up to {} for a Job."] = _HOUR
    expiry_seconds: Annotated[Lifetime, "An --until-empty plan expires after {}."] = 7 * _DAY


class Price(Struct, frozen=True):
    node_selector: Nodes = ()
    hourly: Annotated[float, Number(is_whole=False), REQUIRED] = 0.0


class NodeGroup(Struct, frozen=True):
    """Declares a group, or corrects the one that has this name or just these nodes."""

    name: str | None = None
    node_selector: Nodes = ()
    min_nodes: Annotated[int | None, Named("min")] = None
    max_nodes: Annotated[int | None, Named("max")] = None

    def __post_init__(self) -> None:
        if not (self.name or self.node_selector):
            raise ValueError("a node group needs a nodeSelector, or the name of one to correct")
        if self.max_nodes is not None and (self.min_nodes or 0) > self.max_nodes:
            raise ValueError(f"min ({self.min_nodes}) is above max ({self.max_nodes})")


class AutoMerge(Struct, frozen=True):
    max_moves: Annotated[int, "Up to {} safe moves merge at a time with no review."] = 5
    max_per_day: Annotated[
        int, Named("maxMovesPerDay"), "Up to {} moves a day merge with no review."
    ] = 20
    namespaces: Annotated[Names, "Only moves in namespaces like {} merge with no review."] = ("*",)
    tolerated_risks: Annotated[
        Names, ListOf(Choice(*UNSAFE_RISKS)), "The risks {} need no review."
    ] = ()


class Settings(Struct, frozen=True):
    """What stands under the policy's `resettle:` key."""

    certain_moves_only: Annotated[bool, by.ON, "Only certain moves are made."] = False
    controllers: Annotated[Names, by.FEWER, "Owners of kind {} replace a pod with its like."] = ()
    schedulers: Annotated[dict[str, str], "These schedulers behave as these profiles: {}."] = {}
    scheduler_profiles: Annotated[
        Profiles | None, SCHEDULER_CONFIG, Named("schedulerConfig"), "The scheduler runs {}."
    ] = None
    disposable_volumes: DisposableVolumes = DisposableVolumes()
    ignored_opt_outs: Annotated[
        Names, ListOf(Choice(*OPT_OUTS)), by.FEWER, "The annotations {} protect nothing."
    ] = ()
    plan_expiry_seconds: Annotated[Lifetime, "A plan expires after {}."] = _DAY
    maintenance_windows: Annotated[tuple[Window, ...], by.NARROWER, "Pods move only in {}."] = ()
    workload_evictions_at_a_time: Annotated[
        Limit,
        Number(1),
        Named("evictionsPerWorkload.atATime"),
        "Evictions of one workload at a time: {}.",
    ] = 1
    workload_evictions_total: Annotated[
        Cap, Named("evictionsPerWorkload.total"), "A plan evicts at most {} per workload."
    ] = None
    cooldown_seconds: Annotated[Wait, "A moved workload rests for {}."] = _HOUR
    veto_seconds: Annotated[Wait, Named("vetoExpiry"), "A veto holds for {}."] = 7 * _DAY
    brake: Brake = Brake()
    outage: Outage = Outage()
    surge: Surge = Surge()
    # A policy that leaves it unsaid has `full-eviction` if one of its rules asks for that.
    downtime: Annotated[
        Literal["allow", "full-eviction", "forbid"],
        by.in_order("allow", "full-eviction", "forbid"),
        Words(
            {
                "allow": "A move may leave a workload with no Ready pod. The plan says so.",
                "full-eviction": "Only a rule with enableFullEviction may take a workload down.",
                "forbid": "No move may leave a workload with no Ready pod.",
            }
        ),
    ] = "forbid"
    move_bystanders: Annotated[Limit, "Pods that may make room for one hard finding: {}."] = 0
    pace: Pace = Pace()
    namespace_groups: Annotated[dict[str, Names], by.NO_BEARING, "--split divides by {}."] = {}
    namespace_group_label: Annotated[
        str | None, LABEL, by.NO_BEARING, "--split divides by the namespace label {}."
    ] = None
    drain_policy: Annotated[str | None, POLICY_NAME, by.NO_BEARING, "Drains follow {}."] = None
    drain: Drain = Drain()
    prices: Annotated[tuple[Price, ...], by.NO_BEARING, "Nodes cost the first match of {}."] = ()
    node_groups: Annotated[tuple[NodeGroup, ...], "Nodes come and go in the groups {}."] = ()
    steer: Annotated[Allowance, "A replacement is made to prefer the nodes where it helps."] = False
    to_spot: Annotated[
        Literal["allow", "keep-one", "forbid"],
        by.in_order("allow", "keep-one", "forbid"),
        Words(
            {
                "allow": "A move may leave a workload only on spot nodes. The plan says so.",
                "keep-one": "A workload with a pod off spot nodes keeps one, except in a drain.",
                "forbid": "A pod leaves an on-demand node only if it is expected to land on one.",
            }
        ),
    ] = "keep-one"
    # An unattended plan is held to the repository's value, and never to its own.
    auto_merge: Annotated[AutoMerge | None, by.NO_BEARING] = None

    @property
    def scheduler_config(self) -> SchedulerConfig:
        profiles = self.scheduler_profiles
        return SchedulerConfig(profiles) if profiles else SchedulerConfig()


class Prometheus(Struct, frozen=True):
    url: str
    token_secret_namespace: str | None = None
    token_secret_name: str | None = None


class Policy(Struct, frozen=True):
    profiles: Annotated[tuple[Profile, ...], DERIVED, by.NO_BEARING] = ()  # compared by plugin
    node_selector: Annotated[Nodes, "Only pods on nodes that match {} are looked at."] = ()
    max_per_node: Annotated[
        Cap, Named("maxNoOfPodsToEvictPerNode"), "A plan evicts at most {} per node."
    ] = None
    max_per_namespace: Annotated[
        Cap, Named("maxNoOfPodsToEvictPerNamespace"), "A plan evicts at most {} per namespace."
    ] = None
    max_total: Annotated[
        Cap, Named("maxNoOfPodsToEvictTotal"), "A plan evicts at most {} in all."
    ] = None
    grace_period_seconds: Annotated[
        int | None, Named("gracePeriodSeconds"), "Evicted pods get {} seconds to stop."
    ] = None
    eviction_failure_events: Annotated[
        bool, by.NO_BEARING, Named("evictionFailureEventNotification"), "A failure leaves an Event."
    ] = False
    kubernetes_metrics: Annotated[bool, DERIVED, by.NO_BEARING] = False
    prometheus: Annotated[Prometheus | None, DERIVED] = None
    settings: Annotated[Settings, DERIVED, Named("resettle")] = Settings()
    drains: Annotated["Policy | None", DERIVED, by.NO_BEARING] = None  # by resettle.drainPolicy
    clusters: Annotated[dict[str, Callable[[], "Policy"]], DERIVED, by.NO_BEARING] = {}

    def for_cluster(self, name: str) -> "Policy":
        """The cluster's own policy, where one extends this."""
        own = self.clusters.get(name)
        return own() if own else self
