"""Pods."""

from datetime import datetime
from functools import lru_cache
from sys import intern

from msgspec import Struct
from msgspec.structs import replace

from resettle.export.objects.base import (
    ApiObject,
    Condition,
    Int32,
    Metadata,
    Wire,
    group_of,
    moment,
    sorted_labels,
    steering_annotations,
    uid_of,
)
from resettle.export.objects.interning import InternedSpec, SpecInterner
from resettle.export.objects.label_keys import merge_affinity_keys, unmerge_spread_keys
from resettle.export.objects.pod_spec import Resources, Spec, claims_of
from resettle.export.objects.requests import WHOLE_POD, Granted
from resettle.export.objects.selecting import Expression, NodeSelector
from resettle.quantities import Quantity
from resettle.snapshot import rows

CONTROLLER_REVISION = "controller-revision-hash"
_STEERED = Expression("resettle.io/steered", "DoesNotExist")  # marks the term that steering adds
_NO_ANNOTATIONS: dict[str, str] = {}


class StateDetail(Wire, frozen=True):
    reason: str | None = None
    exit_code: Int32 = 0


class State(Wire, frozen=True):
    waiting: StateDetail | None = None
    terminated: StateDetail | None = None


class ContainerStatus(Wire, frozen=True):
    name: str = ""
    restart_count: Int32 = 0
    state: State = State()
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}


class Status(Wire, frozen=True):
    phase: str = ""
    reason: str | None = None
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    ephemeral_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources = Resources()
    allocated_resources: dict[str, Quantity] = {}


class Pod(ApiObject, frozen=True):
    spec: Spec
    status: Status = Status()


class CapturedPod(Struct, gc=False):
    """A pod's row, and what is needed to fill in the columns that depend on other objects."""

    row: rows.Pod
    interned: InternedSpec  # without the preference that steered it
    claims: tuple[tuple[str, str], ...]
    stated_priority: int | None
    steered: InternedSpec | None  # with that preference, while the scheduler has yet to read it


def capture_pod(pod: Pod, interner: SpecInterner) -> CapturedPod:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    owner = metadata.controller() or next(iter(metadata.owner_references), None)
    pinned_node = None
    if owner and owner.kind == "DaemonSet":
        spec, pinned_node = _take_pin_apart(spec)
    granted = _granted(spec, status)
    lasting = _unsteered(spec)
    interned = _interned(lasting, granted, metadata, interner)
    is_being_steered = lasting is not spec and not spec.node_name
    steered = _interned(spec, granted, metadata, interner) if is_being_steered else None
    claims = claims_of(spec) if spec.volumes else ()
    labels = _shared_labels(tuple(metadata.labels.items()))
    # A bound pod whose status was stripped counts as serving, which is the careful reading.
    is_presumed_ready = not status.phase and not status.conditions and bool(spec.node_name)
    conditions, is_ready = _conditions(status.conditions)
    row = rows.Pod(
        namespace=intern(metadata.namespace),
        name=metadata.name,
        uid=uid_of("Pod", metadata.namespace, metadata),
        spec_id=interned.row.spec_id,
        replacement_spec_id=interned.row.spec_id,
        node_name=intern(spec.node_name) or None,
        labels=labels,
        annotations=_annotations(metadata, interned) if metadata.annotations else _NO_ANNOTATIONS,
        phase=intern(status.phase) or ("Running" if spec.node_name else "Pending"),
        reason=status.reason or None,
        is_ready=is_ready or is_presumed_ready,
        cpu_millicores=interned.row.requests.get("cpu", 0),
        memory_bytes=interned.row.requests.get("memory", 0),
        pinned_node=pinned_node,
        nominated_node=status.nominated_node_name or None,
        claims=tuple(sorted({claim for _, claim in claims})) if claims else (),
        revision=labels.get(CONTROLLER_REVISION)
        or labels.get("pod-template-hash")
        or labels.get("rollouts-pod-template-hash"),
        created_at=moment(metadata.creation_timestamp),
        started_at=moment(status.start_time),
        deleted_at=moment(metadata.deletion_timestamp),
        conditions=conditions,
        containers=_containers(status),
    )
    if owner:
        row.owner_group = group_of(owner.api_version)
        row.owner_kind, row.owner_name = intern(owner.kind), intern(owner.name)
        row.owner_uid = intern(uid_of(owner.kind, metadata.namespace, owner))
        row.has_controller = owner.controller
        row.owner_kinds = _shared_kinds(tuple([each.kind for each in metadata.owner_references]))
    return CapturedPod(row, interned, claims, spec.priority, steered)


def _unsteered(spec: Spec) -> Spec:
    """Steering serves one landing. Neither a rule nor the pod's replacement is to heed it."""
    nodes = spec.affinity.node_affinity
    if not nodes.preferred:
        return spec
    kept = tuple(t for t in nodes.preferred if _STEERED not in t.preference.match_expressions)
    if kept == nodes.preferred:
        return spec
    return replace(
        spec, affinity=replace(spec.affinity, node_affinity=replace(nodes, preferred=kept))
    )


def _interned(
    spec: Spec, granted: tuple[Granted, ...], metadata: Metadata, interner: SpecInterner
) -> InternedSpec:
    interned = interner.of(spec, granted)
    needs_merge = interned.affinity_label_keys and not spec.dns_policy
    if needs_merge:
        spec = merge_affinity_keys(spec, metadata.labels)
    if interned.has_spread_label_keys:
        spec = unmerge_spread_keys(spec, metadata.labels)
    return interner.of(spec, granted) if needs_merge or interned.has_spread_label_keys else interned


def _take_pin_apart(spec: Spec) -> tuple[Spec, str | None]:
    """The DaemonSet controller ties a pod to its node with `metadata.name In [node]`."""
    nodes = spec.affinity.node_affinity
    terms = nodes.required.node_selector_terms if nodes.required else ()
    pins = {term.match_fields for term in terms}
    if len(pins) != 1 or len(terms[0].match_fields) != 1:
        return spec, None
    (pin,) = terms[0].match_fields
    if (pin.key, pin.operator, len(pin.values)) != ("metadata.name", "In", 1):
        return spec, None
    rest = tuple(replace(term, match_fields=()) for term in terms)
    required = NodeSelector(rest) if all(term.match_expressions for term in rest) else None
    affinity = replace(spec.affinity, node_affinity=replace(nodes, required=required))
    return replace(spec, affinity=affinity), intern(pin.values[0])


def _granted(spec: Spec, status: Status) -> tuple[Granted, ...]:
    """Empty unless the pod or some container holds something other than what its spec asks for."""
    held = [
        (each.name, each.resources.requests, each.allocated_resources)
        for each in status.container_statuses + status.init_container_statuses
        if each.resources is not None
    ]
    if (spec.resources.requests or spec.resource_claims) and status.resources.requests:
        held.append((WHOLE_POD, status.resources.requests, status.allocated_resources))
    if not held:
        return ()
    asked = {each.name: each.resources.requests for each in spec.containers + spec.init_containers}
    asked[WHOLE_POD] = spec.resources.requests
    if all(asked.get(name) == requests == allocated for name, requests, allocated in held):
        return ()
    is_infeasible = any(
        (each.type, each.reason) == ("PodResizePending", "Infeasible") for each in status.conditions
    )
    return tuple(Granted(*each, is_infeasible) for each in held)


def _annotations(metadata: Metadata, interned: InternedSpec) -> dict[str, str]:
    return steering_annotations(metadata, tuple(each.name for each in interned.row.local_volumes))


def _containers(status: Status) -> tuple[rows.ContainerStatus, ...]:
    found = []
    for kind, statuses in (
        ("app", status.container_statuses),
        ("init", status.init_container_statuses),
        ("ephemeral", status.ephemeral_container_statuses),
    ):
        for each in statuses:
            found.append((kind, each.restart_count, each.state))
    return _container_rows(tuple(found))


# Siblings mostly arrive together, so small caches are enough to let them share their parts.


@lru_cache(maxsize=4096)
def _container_rows(found: tuple[tuple[str, int, State], ...]) -> tuple[rows.ContainerStatus, ...]:
    return tuple(
        rows.ContainerStatus(
            kind,
            restarts,
            state.waiting.reason if state.waiting else None,
            state.terminated.reason if state.terminated else None,
            state.terminated.exit_code if state.terminated else None,
        )
        for kind, restarts, state in found
    )


@lru_cache(maxsize=1024)
def _conditions(given: tuple[Condition, ...]) -> tuple[tuple[rows.Condition, ...], bool]:
    """The rows, and whether the pod is Ready."""
    found = tuple(map(_condition, given))
    return found, any(each.type == "Ready" and each.status == "True" for each in found)


@lru_cache(maxsize=4096)
def _condition(given: Condition) -> rows.Condition:
    status = intern(given.status.capitalize())
    return rows.Condition(
        intern(given.type), status, given.reason, moment(given.last_transition_time)
    )


@lru_cache(maxsize=4096)
def _shared_labels(labels: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return sorted_labels(dict(labels))


@lru_cache(maxsize=64)
def _shared_kinds(kinds: tuple[str, ...]) -> tuple[str, ...]:
    return kinds
