"""The controllers that own pods, and their templates."""

from datetime import datetime
from sys import intern

from msgspec import Raw, Struct
from msgspec.structs import replace

from resettle.export.objects.base import (
    ApiObject,
    Condition,
    Int32,
    Metadata,
    Present,
    Wire,
    decode,
    group_of,
    sorted_labels,
    uid_of,
)
from resettle.export.objects.interning import InternedSpec, SpecInterner
from resettle.export.objects.jobs import JobFields
from resettle.export.objects.pod_security import unconfined_by
from resettle.export.objects.pod_spec import Spec, claims_of
from resettle.export.objects.selecting import LabelSelector, requirements, selector_of
from resettle.export.objects.storage import ClaimTemplate
from resettle.snapshot import rows

_ROLLING_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "Rollout")
_WITHOUT_REPLICAS = ("DaemonSet", "Job", "CronJob")
_DEFAULT_SURGE = {"Deployment": "25%", "DaemonSet": "0"}
_DEPLOYED_BY = (
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
    "argocd.argoproj.io/tracking-id",
)


class OwnerMetadata(Metadata, frozen=True):
    annotations: dict[str, Raw] | None = None  # type: ignore[assignment]

    def kept_annotations(self) -> dict[str, str]:
        """Those that say what deployed the owner, and those that are addressed to resettle."""
        given = self.annotations or {}
        keys = sorted(key for key in given if key in _DEPLOYED_BY or key.startswith("resettle.io/"))
        return {key: decode(given[key], str) for key in keys}


class TemplateMetadata(Wire, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, Raw] = {}


class Template(Wire, frozen=True):
    metadata: TemplateMetadata = TemplateMetadata()
    spec: Spec = Spec()


class JobSpec(Wire, frozen=True):
    template: Template = Template()


class JobTemplate(Wire, frozen=True):
    spec: JobSpec = JobSpec()


class RollingUpdate(Wire, frozen=True):
    partition: Int32 = 0
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None


class Strategy(Wire, frozen=True):
    type: str = ""
    rolling_update: RollingUpdate = RollingUpdate()


class Ordinals(Wire, frozen=True):
    start: Int32 = 0


class CommonSpec(JobFields, frozen=True):
    """The fields of all kinds of owner together."""

    replicas: Int32 = 1
    template: Template = Template()
    job_template: JobTemplate = JobTemplate()
    min_ready_seconds: Int32 = 0
    paused: bool = False
    suspend: bool = False
    strategy: Strategy = Strategy()
    update_strategy: Strategy = Strategy()
    ordinals: Ordinals = Ordinals()
    pod_management_policy: str = "OrderedReady"
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
    service_name: str = ""
    completions: Int32 | None = None
    completion_mode: str = ""


class OwnerSpec(CommonSpec, frozen=True):
    selector: LabelSelector | None = None


class ReplicationControllerSpec(CommonSpec, frozen=True):
    selector: dict[str, str] = {}


class Uncounted(Wire, frozen=True):
    failed: tuple[str, ...] = ()


class Status(Wire, frozen=True):
    observed_generation: int | str = 0  # a Rollout's is text
    start_time: datetime | None = None
    update_revision: str = ""
    current_pod_hash: str = ""
    pause_conditions: tuple[Present, ...] = ()
    conditions: tuple[Condition, ...] = ()
    failed: Int32 = 0
    uncounted_terminated_pods: Uncounted = Uncounted()


class Owner(ApiObject, frozen=True):
    metadata: OwnerMetadata
    spec: OwnerSpec = OwnerSpec()
    status: Status = Status()


class ReplicationController(ApiObject, frozen=True):
    metadata: OwnerMetadata
    spec: ReplicationControllerSpec = ReplicationControllerSpec()
    status: Status = Status()


class CapturedOwner(Struct, gc=False):
    row: rows.Owner
    interned: InternedSpec | None  # None without a template that makes pods
    claims: tuple[tuple[str, str], ...]
    claim_templates: tuple[str, ...]
    has_had_one_template: bool


def capture_owner(
    kind: str, owner: Owner | ReplicationController, interner: SpecInterner
) -> CapturedOwner:
    template = (owner.spec.job_template.spec if kind == "CronJob" else owner.spec).template
    row = _row(kind, owner)
    is_one_revision = kind == "ReplicaSet" and row.owner_kind in ("Deployment", "Rollout")
    # Retired revisions make no pods, and there are up to ten of them for each one that does.
    if (is_one_revision and row.replicas == 0) or not template.spec.containers:
        return CapturedOwner(row, None, (), (), False)
    unconfined = unconfined_by(template.metadata.annotations)
    interned = interner.of(replace(template.spec, unconfined_by_annotation=unconfined))
    row.template_spec_id = interned.row.spec_id
    row.template_labels = sorted_labels(template.metadata.labels)
    claims = claims_of(template.spec)
    own = {each.name for each in row.claim_templates or ()}
    row.template_claims = tuple(sorted({claim for volume, claim in claims if volume not in own}))
    return CapturedOwner(
        row,
        interned,
        claims,
        tuple(each.metadata.name for each in owner.spec.volume_claim_templates),
        is_one_revision or kind == "Job" or owner.metadata.generation == 1,
    )


def _row(kind: str, owner: Owner | ReplicationController) -> rows.Owner:
    metadata, spec, status = owner.metadata, owner.spec, owner.status
    row = rows.Owner(
        kind=kind,
        namespace=intern(metadata.namespace),
        name=metadata.name,
        uid=uid_of(kind, metadata.namespace, metadata),
        is_deleting=metadata.deletion_timestamp is not None,
        replicas=None if kind in _WITHOUT_REPLICAS else spec.replicas,
        template_node_name=spec.template.spec.node_name or None,
        has_status=status.observed_generation not in (0, "0", "") or status.start_time is not None,
        is_paused=spec.paused or spec.suspend or bool(status.pause_conditions),
        update_revision=status.update_revision or status.current_pod_hash or None,
        has_replica_failure=any(
            each.type == "ReplicaFailure" and each.is_true() for each in status.conditions
        ),
        is_past_deadline=any(
            (each.type, each.reason) == ("Progressing", "ProgressDeadlineExceeded")
            for each in status.conditions
        ),
        labels=sorted_labels(metadata.labels),
        annotations=metadata.kept_annotations(),
        min_ready_seconds=spec.min_ready_seconds,
    )
    if isinstance(spec, ReplicationControllerSpec):
        row.selector = requirements((), spec.selector or spec.template.metadata.labels)
    else:
        row.selector = selector_of(spec.selector)
    if parent := metadata.controller():
        row.owner_group = group_of(parent.api_version)
        row.owner_kind, row.owner_name = intern(parent.kind), intern(parent.name)
        row.owner_uid = intern(uid_of(parent.kind, metadata.namespace, parent))
    if kind in _ROLLING_KINDS:
        row.update_strategy = spec.update_strategy.type or spec.strategy.type or "RollingUpdate"
    rolling = (spec.strategy if kind == "Deployment" else spec.update_strategy).rolling_update
    row.max_surge, row.max_unavailable = (
        None if each is None else str(each) for each in (rolling.max_surge, rolling.max_unavailable)
    )
    if kind in _DEFAULT_SURGE and row.update_strategy == "RollingUpdate":
        row.has_surge = bool((row.max_surge or _DEFAULT_SURGE[kind]).strip("0%"))
    if kind == "StatefulSet":
        row.partition = rolling.partition if row.update_strategy == "RollingUpdate" else 0
        row.first_ordinal = spec.ordinals.start
        row.is_ordered = spec.pod_management_policy != "Parallel"
        row.service_name = spec.service_name
        row.claim_templates = tuple(each.row() for each in spec.volume_claim_templates)
    if kind == "Job":
        failed = status.failed + len(status.uncounted_terminated_pods.failed)
        row.job_failures_left = spec.failures_left(failed)
        row.completions, row.completion_mode = (
            spec.completions,
            spec.completion_mode or "NonIndexed",
        )
        row.job_waits_for_termination = spec.waits_for_termination()
    return row
