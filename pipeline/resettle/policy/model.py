"""A policy as the later stages see it, whatever form its file had."""

from typing import Literal

from msgspec import Struct

from resettle.policy.rules import Strategy
from resettle.policy.syntax.selector_text import parse_selector
from resettle.selectors import Selector

DEFAULT_PROTECTIONS = (
    "DaemonSetPods",
    "FailedBarePods",
    "PodsWithLocalStorage",
    "SystemCriticalPods",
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
    *("primary", "critical", "job", "to-spot"),
)


class Evictor(Struct, frozen=True):
    """DefaultEvictor's arguments."""

    protections: tuple[str, ...] = DEFAULT_PROTECTIONS  # sorted names from podProtections
    protected_storage_classes: tuple[str, ...] = ()
    priority_threshold: int | None = None
    priority_threshold_class: str | None = None
    label_selector: Selector = ()
    namespace_label_selector: Selector = ()
    min_replicas: int = 0
    min_pod_age_seconds: int = 0
    honor_prefer_no_eviction: bool = True  # False only under an explicit Preferred
    node_fit: bool | None = None  # None: not stated, so fit is proved
    node_selector: Selector = ()


class Profile(Struct, frozen=True):
    name: str  # unique within the policy
    evictor: Evictor = Evictor()
    strategies: tuple[Strategy, ...] = ()


class DisposableVolumes(Struct, frozen=True):
    """Volumes that do not count as local storage."""

    memory_backed: bool = False
    annotated: bool = False  # those named in safe-to-evict-local-volumes
    names: tuple[str, ...] = ()  # emptyDir names, as globs
    of_deployments: bool = False  # every emptyDir of a Deployment's pod
    ephemeral: bool = False  # generic ephemeral volumes


class Window(Struct, frozen=True):
    """A maintenance window. One whose end is not after its start runs into the next day."""

    days: tuple[int, ...]  # on which it opens; Monday is 0
    start_minute: int
    end_minute: int
    time_zone: str = "UTC"


class Brake(Struct, frozen=True):
    """When apply halts. The first two are rises since the snapshot."""

    not_ready_nodes_percent: float = 10.0
    unexpected_pending_pods: int = 10
    failures: int = 3


class Outage(Struct, frozen=True):
    """How many nodes may be NotReady. More than both of these is an outage."""

    tolerated_nodes: int = 1
    tolerated_percent: float = 10.0

    def is_reached(self, not_ready_nodes: int, nodes: int) -> bool:
        return not_ready_nodes > max(self.tolerated_nodes, nodes * self.tolerated_percent / 100)


class Surge(Struct, frozen=True):
    """When a Deployment's pod is replaced before it is evicted."""

    when: Literal["never", "needed", "always"] = "never"
    wait_for_node_seconds: int | None = None  # None: only where the replacement fits now
    critical_pods: bool = False  # they may move by surge, though SystemCriticalPods protects them
    settle_seconds: int | None = None  # None: only behind a load balancer


class Pace(Struct, frozen=True):
    """What apply takes where its flag is not given. None: apply's own default."""

    rate: float | None = None
    concurrency: int | None = None
    ready_seconds: int | None = None
    budget_seconds: int | None = None


class Drain(Struct, frozen=True):
    primary_labels: tuple[Selector, ...] = tuple(map(parse_selector, PRIMARY_LABELS))
    job_seconds: int = 3600
    expiry_seconds: int = 7 * 24 * 3600


class Price(Struct, frozen=True, kw_only=True):
    node_selector: Selector = ()
    hourly: float


class AutoMerge(Struct, frozen=True):
    max_moves: int = 5
    max_per_day: int = 20
    namespaces: tuple[str, ...] = ()  # globs; empty: all
    tolerated_risks: tuple[str, ...] = ()


class Settings(Struct, frozen=True):
    """What stands under the policy's `resettle:` key."""

    certain_moves_only: bool = False
    controllers: tuple[str, ...] = ()  # further owner kinds that replace a pod with its like
    schedulers: dict[str, str] = {}  # a schedulerName, to the profile that it behaves as
    disposable_volumes: DisposableVolumes = DisposableVolumes()
    ignored_opt_outs: tuple[str, ...] = ()  # opt-out annotations that protect nothing
    plan_expiry_seconds: int = 24 * 3600
    maintenance_windows: tuple[Window, ...] = ()
    workload_evictions_at_a_time: int = 1
    workload_evictions_total: int | None = None
    cooldown_seconds: int = 3600
    veto_seconds: int = 7 * 24 * 3600
    brake: Brake = Brake()
    outage: Outage = Outage()
    surge: Surge = Surge()
    downtime: Literal["allow", "forbid"] = "allow"
    move_bystanders: int = 0  # blameless pods that may go to make room for one hard finding
    pace: Pace = Pace()
    namespace_groups: dict[str, tuple[str, ...]] = {}  # a group, to namespace globs
    drain_policy: str | None = None  # a ready name, or an absolute path
    drain: Drain = Drain()
    prices: tuple[Price, ...] = ()
    steer: bool = False
    to_spot: Literal["allow", "forbid"] = "allow"
    auto_merge: AutoMerge | None = None


class Prometheus(Struct, frozen=True):
    url: str
    token_secret_namespace: str | None = None
    token_secret_name: str | None = None


class Policy(Struct, frozen=True):
    profiles: tuple[Profile, ...] = ()
    node_selector: Selector = ()
    max_per_node: int | None = None
    max_per_namespace: int | None = None
    max_total: int | None = None
    grace_period_seconds: int | None = None
    eviction_failure_events: bool = False
    kubernetes_metrics: bool = False
    prometheus: Prometheus | None = None
    settings: Settings = Settings()
