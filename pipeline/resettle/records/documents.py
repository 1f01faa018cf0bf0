"""The contents of a receipt, a veto and a lift."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

FORMAT_VERSION = 1

Time = Annotated[datetime, Meta(tz=True)]

# running: under way, or the applier was killed. deferred: a later run is to go on, since no
# maintenance window is open or a drain has nodes left.
Status = Literal["running", "applied", "halted", "interrupted", "deferred", "expired"]
# pending: not tried. requested: sent, and the answer is not known.
Outcome = Literal["pending", "requested", "evicted", "failed", "skipped", "vetoed"]
# emptied: cordoned, with only daemon and static pods left. lifted: it could not be emptied.
CordonOutcome = Literal["pending", "cordoned", "emptied", "lifted", "skipped", "vetoed"]
# waiting: for its turn. emptying: its pods are leaving, or are expected to. stuck: one cannot.
NodeState = Literal["waiting", "emptying", "empty", "stuck"]

CALLED_OFF = "called-off"  # the reason of a halted drain that no run takes up again


class _Part(Struct, rename="camel", omit_defaults=True, kw_only=True):
    """Keys are camelCase in the file, and left out where they hold the default."""


class Entry(_Part, kw_only=True):
    """What became of one eviction."""

    namespace: str
    pod: str
    uid: str
    workload: str
    rule: str
    other_rules: tuple[str, ...] = ()  # that the same move mends
    action: Literal["evict", "surge"] = "evict"
    is_unlisted: bool = False  # the plan approved its node, and did not name this pod
    owner_uid: str | None = None  # of its controller
    outcome: Outcome
    reason: str | None = None  # a stable word
    message: str | None = None
    node: str | None = None
    predicted_node: str | None = None
    actual_node: str | None = None
    replacement: Literal["scheduled", "pending", "none"] = "scheduled"
    replacement_pod: str | None = None
    replacement_uid: str | None = None
    was_ready: bool = True
    leaves_finding: bool = False  # the plan lists part of this workload's finding as blocked
    released_at: Time | None = None  # by a surge; also set where it was then handed back
    requested_at: Time | None = None
    evicted_at: Time | None = None  # also set where the replacement then failed
    finished_at: Time | None = None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.pod}"

    @property
    def is_under_way(self) -> bool:
        """Whether the pod has left, or may have, and its replacement has yet to be seen."""
        return self.outcome in ("requested", "evicted") and not self.finished_at

    @property
    def is_open(self) -> bool:
        return self.outcome in ("pending", "requested")


class RemainingPod(_Part, kw_only=True):
    """A pod that keeps a node in use."""

    namespace: str
    pod: str
    workload: str
    reason: str  # a stable word
    message: str
    remedy: str = ""
    is_temporary: bool = False  # it is expected to pass, as a termination or a rollout does


class CordonEntry(_Part, kw_only=True):
    """What became of one cordon."""

    node: str
    purpose: Literal["drain", "consolidate"]
    outcome: CordonOutcome
    reason: str | None = None
    message: str | None = None
    state: NodeState | None = None  # None: it is not cordoned, and is not going to be
    remaining: tuple[RemainingPod, ...] = ()


class Record(_Part, kw_only=True, tag_field="record"):
    format_version: int
    cluster: str
    plan_digest: str | None = None
    commit: str | None = None
    pull_request: str | None = None  # its URL


class Receipt(Record, kw_only=True, tag="receipt"):
    """What apply did with one plan, over all the runs that it took."""

    status: Status
    reason: str | None = None  # a stable word for why it stopped early
    message: str | None = None
    applied_by: str | None = None  # the Kubernetes user of the last run
    approvers: tuple[str, ...] = ()
    slot: str | None = None  # the folder under plans/ that gitops apply took the plan from
    started_at: Time  # of the first run
    finished_at: Time | None = None
    evictions: tuple[Entry, ...] = ()
    cordons: tuple[CordonEntry, ...] = ()

    @property
    def is_final(self) -> bool:
        """Whether the plan needs no further run."""
        return self.status in ("applied", "expired") or self.reason == CALLED_OFF


class Subject(Struct, kw_only=True, frozen=True):
    """A workload, with one rule."""

    namespace: str
    workload: str
    rule: str


class Veto(Record, kw_only=True, tag="veto"):
    """People declined evictions: they deleted the manifests, or closed the pull request."""

    vetoed_at: Time
    vetoed_by: str | None = None
    workloads: tuple[Subject, ...]


class Lift(Record, kw_only=True, tag="lift"):
    """People took back the vetoes that these workloads had at the time."""

    lifted_at: Time
    workloads: tuple[Subject, ...]
