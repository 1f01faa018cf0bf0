"""The pod that a controller makes in place of an evicted one.

It comes from the controller's template, and then passes the admission that the running pod
passed. Webhooks cannot be run here, so what the pod has beyond its template stands for them.
Where that is in doubt, the replacement is taken to be the harder one to place.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from resettle.export.limit_ranger import Limits, refusal, with_default_resources
from resettle.export.objects.interning import InternedSpec, SpecInterner
from resettle.export.objects.label_keys import merge_affinity_keys
from resettle.export.objects.owners import CapturedOwner
from resettle.export.objects.pod_spec import (
    DEFAULT_SCHEDULER,
    Affinity,
    Container,
    NodeAffinity,
    PodAffinity,
    Resources,
    Spec,
)
from resettle.export.objects.pods import CONTROLLER_REVISION, CapturedPod
from resettle.export.objects.requests import larger
from resettle.export.objects.security import completed
from resettle.export.objects.selecting import NodeSelector, term_of
from resettle.selectors import NodeSelectorTerm


class Replacement(NamedTuple):
    interned: InternedSpec
    refusal: str | None  # by a LimitRange
    labels: dict[str, str] | None  # None: the pod's
    pinned_node: str | None
    claims: tuple[str, ...]


class Replacements:
    """Works out each distinct pair of a pod spec and a template once."""

    def __init__(self, interner: SpecInterner) -> None:
        self._interner = interner
        self._known: dict[tuple[object, ...], tuple[InternedSpec, str | None]] = {}

    def of(self, pod: CapturedPod, owner: CapturedOwner | None, limits: Limits) -> Replacement:
        row = pod.row
        pinned_node = (row.pinned_node or row.node_name) if row.owner_kind == "DaemonSet" else None
        if owner is None or owner.interned is None or _is_below_partition(row.name, owner):
            own, refused = self._made(pod.interned, pod.interned, None, True, limits)
            return Replacement(own, refused, None, pinned_node or _template_node(owner), row.claims)
        labels = _labels(row.labels, owner)
        is_current = owner.has_had_one_template or (
            row.revision is not None and row.revision == owner.row.update_revision
        )
        return Replacement(
            *self._made(pod.interned, owner.interned, labels or row.labels, is_current, limits),
            labels,
            pinned_node or _template_node(owner),
            _claims(pod, owner),
        )

    def _made(
        self,
        pod: InternedSpec,
        template: InternedSpec,
        labels: Mapping[str, str] | None,
        is_current: bool,
        limits: Limits,
    ) -> tuple[InternedSpec, str | None]:
        """Without `labels`, the template's label keys are merged already."""
        merged = (
            {key: labels[key] for key in template.affinity_label_keys if key in labels}
            if labels
            else {}
        )
        if pod is template and not (merged or limits or pod.granted):
            return pod, None
        key = (pod, template, is_current, limits, *merged.items())
        if key not in self._known:
            made, running = template.unpack(), pod.unpack()
            if merged:
                made = merge_affinity_keys(made, merged)
            admitted = _admitted(with_default_resources(made, limits), running, is_current)
            refused = refusal(_as_submitted(made, admitted, is_current), limits) if limits else None
            admitted = with_default_resources(admitted, limits)
            is_same = admitted == running and not pod.granted
            self._known[key] = (pod if is_same else self._interner.of(admitted)), refused
        return self._known[key]


def _as_submitted(template: Spec, admitted: Spec, is_current: bool) -> Spec:
    """What LimitRanges get to see. An amount that only the pod has may be an earlier default."""

    def stated(own: Resources, raised: Resources) -> Resources:
        if not is_current:
            return own
        return Resources(
            {name: raised.requests[name] for name in own.requests},
            {name: raised.limits[name] for name in own.limits},
        )

    asked = {each.name: each.resources for each in template.containers + template.init_containers}

    def submitted(each: Container) -> Container:
        return replace(each, resources=stated(asked.get(each.name, each.resources), each.resources))

    return replace(
        admitted,
        containers=tuple(map(submitted, admitted.containers)),
        init_containers=tuple(map(submitted, admitted.init_containers)),
        resources=stated(template.resources, admitted.resources),
    )


def _template_node(owner: CapturedOwner | None) -> str | None:
    return owner.row.template_node_name if owner else None


def _is_below_partition(pod_name: str, owner: CapturedOwner) -> bool:
    """Such a StatefulSet pod comes back at the revision that it has."""
    if not owner.row.partition:
        return False
    ordinal = pod_name.rpartition("-")[2]
    if not (ordinal.isascii() and ordinal.isdigit() and len(ordinal) <= 10):
        return False
    return int(ordinal) < owner.row.first_ordinal + owner.row.partition


def _labels(own: dict[str, str], owner: CapturedOwner) -> dict[str, str] | None:
    given = owner.row.template_labels
    if owner.row.kind == "StatefulSet" and owner.row.update_revision:
        given = given | {CONTROLLER_REVISION: owner.row.update_revision}
    return None if given.items() <= own.items() else dict(sorted((own | given).items()))


def _claims(pod: CapturedPod, owner: CapturedOwner) -> tuple[str, ...]:
    if not owner.claims and not owner.claim_templates:
        return pod.row.claims
    by_volume = dict(pod.claims + owner.claims)
    by_volume.update((name, f"{name}-{pod.row.name}") for name in owner.claim_templates)
    return tuple(sorted(set(by_volume.values())))


def _admitted(template: Spec, pod: Spec, is_current: bool) -> Spec:
    """`is_current`: the pod is known to come from this very template."""
    volumes = {each.name: each for each in pod.volumes + template.volumes}
    # A toleration that an older template had may since have been removed from it.
    added = [t for t in pod.tolerations if is_current or t.key.startswith("node.kubernetes.io/")]
    priority_class = template.priority_class_name or pod.priority_class_name
    # The API server writes the default scheduler into every template that names none.
    names_scheduler = template.scheduler_name not in ("", DEFAULT_SCHEDULER)
    if is_current:  # else a setting that only the pod has may have been taken out of the template
        template = replace(
            template,
            security_context=completed(template.security_context, pod.security_context),
            host_users=completed(template.host_users, pod.host_users),
            host_network=template.host_network or pod.host_network,
            host_pid=template.host_pid or pod.host_pid,
            host_ipc=template.host_ipc or pod.host_ipc,
        )
    return replace(
        template,
        containers=_containers(template.containers, pod.containers, is_current),
        init_containers=_containers(template.init_containers, pod.init_containers, is_current),
        resources=_resources(template.resources, pod.resources),
        overhead=larger(template.overhead, pod.overhead),
        volumes=tuple(volumes.values()),
        node_selector=pod.node_selector | template.node_selector,
        affinity=_affinity(template.affinity, pod.affinity),
        tolerations=tuple(dict.fromkeys((*template.tolerations, *added))),
        topology_spread_constraints=template.topology_spread_constraints
        or pod.topology_spread_constraints,
        scheduler_name=template.scheduler_name if names_scheduler else pod.scheduler_name,
        priority_class_name=priority_class,
        preemption_policy=template.preemption_policy
        or (pod.preemption_policy if priority_class == pod.priority_class_name else ""),
        resource_claims=template.resource_claims or pod.resource_claims,
        readiness_gates=template.readiness_gates or pod.readiness_gates,
        active_deadline_seconds=template.active_deadline_seconds or pod.active_deadline_seconds,
        workload_ref=template.workload_ref or pod.workload_ref,
        scheduling_group=template.scheduling_group or pod.scheduling_group,
        eviction_responders=template.eviction_responders or pod.eviction_responders,
    )


def _containers(
    template: tuple[Container, ...], pod: tuple[Container, ...], is_current: bool
) -> tuple[Container, ...]:
    if template == pod:
        return template
    running = {each.name: each for each in pod}
    made = {
        each.name: _container(each, running.get(each.name, each), is_current) for each in template
    }
    if running.keys() <= made.keys():
        return tuple(made.values())
    # Only the pod shows where admission put its containers. A new sidecar costs most when first.
    first = {name: each for name, each in made.items() if each.is_sidecar() and name not in running}
    return tuple((first | running | made).values())


def _container(template: Container, pod: Container, is_current: bool) -> Container:
    secured = pod if is_current else template
    host_ports = (port for port in pod.ports if port.host_port)
    return replace(
        template,
        resources=_resources(template.resources, pod.resources),
        ports=tuple(dict.fromkeys((*template.ports, *host_ports))),
        security_context=completed(template.security_context, secured.security_context),
        restart_policy_rules=template.restart_policy_rules or pod.restart_policy_rules,
        volume_mounts=pod.volume_mounts
        if set(template.volume_mounts) <= set(pod.volume_mounts)
        else template.volume_mounts,
    )


def _resources(template: Resources, pod: Resources) -> Resources:
    return Resources(larger(template.requests, pod.requests), larger(template.limits, pod.limits))


def _affinity(template: Affinity, pod: Affinity) -> Affinity:
    def either(made: PodAffinity, running: PodAffinity) -> PodAffinity:
        return PodAffinity(made.required or running.required, made.preferred or running.preferred)

    return Affinity(
        NodeAffinity(
            _required_nodes(template.node_affinity.required, pod.node_affinity.required),
            template.node_affinity.preferred or pod.node_affinity.preferred,
        ),
        either(template.pod_affinity, pod.pod_affinity),
        either(template.pod_anti_affinity, pod.pod_anti_affinity),
    )


def _required_nodes(template: NodeSelector | None, pod: NodeSelector | None) -> NodeSelector | None:
    if template is None or pod is None or template == pod:
        return template or pod
    wide = [term_of(term) for term in template.node_selector_terms]
    narrow = [term_of(term) for term in pod.node_selector_terms]
    return pod if all(any(_narrows(n, w) for w in wide) for n in narrow) else template


def _narrows(narrow: NodeSelectorTerm, wide: NodeSelectorTerm) -> bool:
    """Whether `narrow` is `wide` with more requirements. An empty term matches no node."""
    return (
        bool(wide.expressions or wide.fields)
        and set(wide.expressions) <= set(narrow.expressions)
        and set(wide.fields) <= set(narrow.fields)
    )
