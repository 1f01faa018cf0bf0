"""The contents of plan.yaml."""

from collections.abc import Container
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Literal

from msgspec import Struct

from resettle.policy.scheduler.model import SchedulerConfig
from resettle.policy.syntax.selector_text import parse_selector
from resettle.refusal import Reason
from resettle.selectors import Selector

FORMAT_VERSION = 4

Risk = Literal[
    "only-replica",  # its workload has no Ready pod until the replacement is
    "down-until-node",  # it is evicted, and its replacement fits only on a node yet to come
    "last-of-service",  # a Service that selects it has none
    "new-image",  # its replacement runs an image that it does not
    "no-budget",
    "stays-pending",
    "partly-evicted",
    "disk",
    "critical",
    "to-spot",  # it leaves an on-demand node, and may land on a spot one
    "past-budget",  # a surge, where the budget allows no eviction
    "bystander",  # it breaks no rule itself
    "degraded",  # its workload has fewer Ready pods than it wants
    "job",  # a Job's pod that is still running, whose work is lost
    "primary",  # a label marks it as the primary of its replicas
    "loses-data",  # it leaves a hostPath, or outside a Deployment an emptyDir or ephemeral volume
    "load-balancer",  # a surge behind a LoadBalancer Service, with no readiness gate
]


class Part(Struct, rename="camel", omit_defaults=True, kw_only=True):
    """Keys are camelCase in the file, and left out where they hold the default."""


class Cluster(Part, kw_only=True):
    name: str
    uid: str | None = None  # of kube-system
    node_uids: tuple[str, ...] = ()  # identify the cluster where `uid` is unknown


class Baseline(Part, kw_only=True):
    """The cluster's health in the snapshot, which the applier's brake compares with."""

    nodes: int
    not_ready_nodes: int
    pending_pods: int  # bound to no node


class Counts(Part, kw_only=True):
    """Pods per domain. Of many domains, only the fullest, the emptiest and those that change."""

    topology_key: str
    before: dict[str, int]
    after: dict[str, int]
    domains: int  # in all


class Found(Part, kw_only=True):
    """A finding."""

    rule: str
    namespace: str | None = None
    workload: str | None = None
    pod: str | None = None
    node: str | None = None
    finding: str  # what is wrong


class Mend(Part, kw_only=True):
    """A finding that a move mends or lessens."""

    rule: str
    message: str
    counts: Counts | None = None  # before and after the whole plan


class Landing(Part, kw_only=True):
    """The nodes on one of which a replacement will land, whichever way ties and races go."""

    nodes: int
    spot_nodes: int = 0
    names: tuple[str, ...] = ()  # of all of them, where they are few
    zones: tuple[str, ...] = ()  # that they are in, unless that is every zone


class Steering(Part, kw_only=True):
    """The nodes that a replacement is made to prefer: those that meet both conditions."""

    labels: dict[str, tuple[str, ...]] = {}  # each key has one of these values
    avoided: dict[str, tuple[str, ...]] = {}  # each key has none of these values


class Move(Part, kw_only=True):
    namespace: str
    pod: str
    uid: str
    workload: str  # Kind/name of the topmost owner
    owner_uid: str | None = None  # the controller that makes the replacement
    node: str | None = None
    priority: int = 0
    wave: int
    after: tuple[str, ...] = ()  # NAMESPACE/POD of the moves whose room this one needs
    # scheduled: it has a place. pending: the policy lets it wait for one. none: none is due.
    replacement: Literal["scheduled", "pending", "none"]
    certainty: Literal["certain", "likely"]
    predicted_node: str | None = None
    equal_nodes: int = 0  # other nodes that score as well as the predicted one
    mends: tuple[Mend, ...]  # the first is the one that it was chosen for
    budget: str | None = None
    makes_room_for: str | None = None  # NAMESPACE/POD; a critical pod, unless this is a bystander
    risks: tuple[Risk, ...] = ()
    action: Literal["evict", "surge"] = "evict"
    waits_for_node: bool = False  # its replacement fits only once an autoscaler adds one
    node_group: str | None = None  # which is to add that, if it is known
    landing: Landing | None = None
    steering: Steering | None = None
    together: str | None = None  # shared by moves that help only if all of them are made
    ends: tuple[Found, ...] | None = None  # see `findings`; None: the pod's own, in `mends`

    @property
    def findings(self) -> tuple[Found, ...]:
        """Those that the plan ends, but that stand if this move is not made."""
        if self.ends is not None:
            return self.ends
        own = partial(
            Found, namespace=self.namespace, workload=self.workload, pod=self.pod, node=self.node
        )
        return tuple(own(rule=mend.rule, finding=mend.message) for mend in self.mends)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.pod}"

    @property
    def workload_key(self) -> tuple[str, str]:
        return self.namespace, self.workload

    @property
    def rule(self) -> str:
        return self.mends[0].rule


class Remaining(Part, kw_only=True):
    """A pod that keeps a node in use, or a volume, which goes by its claim as pvc/NAME."""

    namespace: str
    pod: str
    workload: str
    reason: Reason
    message: str
    remedy: str
    is_temporary: bool = False  # it is expected to pass, as a termination or a rollout does

    @property
    def noun(self) -> str:
        return "volume" if self.pod.startswith("pvc/") else "pod"


class Cordon(Part, kw_only=True):
    """A node that is closed before any pod moves. The moves from it go only if it does."""

    node: str
    uid: str
    # drain: it stays closed, whatever is left on it. consolidate: it is emptied, or opened again.
    purpose: Literal["drain", "consolidate"]
    cpu_millicores: int = 0  # allocatable
    memory_bytes: int = 0
    remaining: tuple[Remaining, ...] = ()  # the pods that are still there after all the moves
    may_keep_others: bool = False  # `remaining` is not known to be complete
    pool: str | None = None  # the value of the usual node pool labels
    is_spot: bool = False
    profile: str | None = None  # whose ConsolidateNodes chose it
    hourly: float | None = None  # its price, where the policy gives one


class Drain(Part, kw_only=True):
    """What `plan --drain` asked for."""

    selectors: tuple[str, ...]  # node names and label selectors, as given
    until_empty: bool = False  # the nodes are approved, and the moves are only a forecast
    nodes_at_a_time: int = 3

    def by_label(self, names: Container[str]) -> tuple[Selector, ...]:
        """The selectors that are not among these names of nodes."""
        found = []
        for text in (each for each in self.selectors if each not in names):
            with suppress(ValueError):  # the name of a node whose cordon was left out
                found.append(parse_selector(text))
        return tuple(found)


class KeptNode(Part, kw_only=True):
    """A node that one might expect ConsolidateNodes to empty, and why it does not."""

    node: str
    message: str
    remedy: str = ""


class Consolidation(Part, kw_only=True):
    open_nodes: int  # Ready and uncordoned once the plan is applied
    survives: tuple[str, ...] = ()  # the failures that were checked: zone, node or a node label
    kept: tuple[KeptNode, ...] = ()
    most_hourly: float | None = None  # an upper bound on what any plan could save
    # What would be saved without `survive`, by the same search:
    nodes_without_surviving: int | None = None
    hourly_without_surviving: float | None = None


class Gain(Part, kw_only=True):
    """A figure of the cluster that the plan changes. Less is better, so a rise is a risk."""

    what: str  # such as "workloads with every replica on one node"
    before: int
    after: int


class Blocked(Found, kw_only=True):
    """A finding that the plan leaves."""

    reason: Reason
    message: str  # what blocks it
    remedy: str  # the change that would unblock it
    filters: dict[str, int] = {}  # each filter, and how many nodes it is the first to reject
    counts: Counts | None = None


class Plan(Part, kw_only=True):
    format_version: int
    cluster: Cluster
    snapshot_digest: str
    taken_at: datetime
    expires_at: datetime
    baseline: Baseline
    findings: dict[str, int]  # in the snapshot, by rule
    unverified: tuple[str, ...]  # what the snapshot could not show
    policy: dict[str, Any]  # plain v1alpha2, with users' SQL inline
    scheduler_config: SchedulerConfig
    moves: tuple[Move, ...]  # by wave, and within one in the order to evict
    blocked: tuple[Blocked, ...]
    cordons: tuple[Cordon, ...] = ()
    fewest_nodes: int | None = None  # a lower bound on those that the pods need, when consolidating
    outage: str | None = None  # why no Ready pod is moved
    gains: tuple[Gain, ...] = ()
    notices: tuple[str, ...] = ()  # single points of failure that no enabled rule covers
    risks: tuple[str, ...] = ()  # of the plan as a whole, each a sentence
    drain: Drain | None = None
    consolidation: Consolidation | None = None
    namespaces: tuple[str, ...] = ()  # the only ones that it mends and counts, if not all
    namespace_groups: dict[str, str] = {}  # each namespace's value of resettle.namespaceGroupLabel

    @property
    def until_empty(self) -> bool:
        return self.drain is not None and self.drain.until_empty

    @property
    def drained(self) -> tuple[Selector, ...]:
        """The label selectors of its drain."""
        return self.drain.by_label({each.node for each in self.cordons}) if self.drain else ()

    @property
    def is_empty(self) -> bool:
        return not (self.moves or self.cordons)

    @property
    def does_more_than_evict(self) -> bool:
        """Whether applying it writes something to the cluster that may have to be undone."""
        return bool(self.cordons) or any(m.action != "evict" or m.steering for m in self.moves)
