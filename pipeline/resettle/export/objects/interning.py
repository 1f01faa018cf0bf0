"""Pod specs without what differs between siblings, so that each is worked out only once."""

import hashlib
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from resettle.export.objects import requests
from resettle.export.objects.base import sorted_labels
from resettle.export.objects.label_keys import affinity_label_keys
from resettle.export.objects.pod_security import violations
from resettle.export.objects.pod_spec import (
    DEFAULT_SCHEDULER,
    Affinity,
    Container,
    Mount,
    Spec,
    Toleration,
    required_features,
)
from resettle.export.objects.requests import Granted
from resettle.export.objects.selecting import selector_of, term_of, terms_of
from resettle.selectors import SpreadConstraint
from resettle.snapshot import rows

_LOCAL_KINDS = ("emptyDir", "memory", "hostPath")
_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True, eq=False, slots=True)
class InternedSpec:
    """Equal specs share one of these, so identity is equality."""

    packed: bytes  # far smaller than the spec, which is seldom needed again
    granted: tuple[Granted, ...]  # empty unless the pod is being resized
    row: rows.PodSpec
    affinity_label_keys: tuple[str, ...]
    has_spread_label_keys: bool
    has_preemption_policy: bool

    def unpack(self) -> Spec:
        """The spec, with a pod's defaults."""
        return requests.with_defaults(msgspec.json.decode(self.packed, type=Spec))


class SpecInterner:
    def __init__(self) -> None:
        self._known: dict[tuple[bytes, bytes], InternedSpec] = {}

    def of(self, spec: Spec, granted: tuple[Granted, ...] = ()) -> InternedSpec:
        volumes = spec.volumes and tuple(v for v in spec.volumes if v.kind() or v.is_restricted())
        names = {each.name for each in volumes}
        spec = replace(
            spec,
            node_name="",
            priority=None,
            dns_policy="",
            volumes=volumes,
            containers=_mounting(spec.containers, names),
            init_containers=_mounting(spec.init_containers, names),
        )
        key = (_encode(spec), _encode(granted) if granted else b"")
        interned = self._known.get(key)
        if interned is None:
            spec = requests.with_defaults(spec)
            interned = self._known[key] = InternedSpec(
                key[0],
                granted,
                _row(spec, granted),
                affinity_label_keys(spec),
                any(each.match_label_keys for each in spec.topology_spread_constraints),
                bool(spec.preemption_policy),
            )
        return interned


def _mounting(containers: tuple[Container, ...], names: set[str]) -> tuple[Container, ...]:
    """Without the mounts of other volumes, such as the token's, whose name differs in each pod."""

    def kept(mounts: tuple[Mount, ...]) -> tuple[Mount, ...]:
        return tuple(
            [
                each if each.name in names else Mount(bind_mount_options=each.bind_mount_options)
                for each in mounts
                if each.name in names or each.bind_mount_options
            ]
        )

    return tuple([replace(each, volume_mounts=kept(each.volume_mounts)) for each in containers])


def _mount_paths(spec: Spec, volume: str) -> tuple[str, ...]:
    mounts = (m for each in spec.containers + spec.init_containers for m in each.volume_mounts)
    paths = {posixpath.normpath("/" + m.mount_path.lstrip("/")) for m in mounts if m.name == volume}
    return tuple(sorted(paths))


def _row(spec: Spec, granted: tuple[Granted, ...]) -> rows.PodSpec:
    nodes = spec.affinity.node_affinity
    scoring = requests.scoring_requests(spec, granted)
    incoming = requests.incoming_requests(spec) if spec.resources.requests else scoring
    volumes = sorted((each.name, kind) for each in spec.volumes if (kind := each.kind()))
    row = rows.PodSpec(
        spec_id=0,
        scheduler_name=spec.scheduler_name or DEFAULT_SCHEDULER,
        priority_class_name=spec.priority_class_name or None,
        preemption_policy=spec.preemption_policy or "PreemptLowerPriority",
        node_selector=sorted_labels(spec.node_selector),
        required_node_affinity=terms_of(nodes.required),
        preferred_node_affinity=tuple(
            rows.PreferredTerm(each.weight, term_of(each.preference)) for each in nodes.preferred
        ),
        tolerations=toleration_rows(spec.tolerations),
        runtime_class_name=spec.runtime_class_name or None,
        pod_affinity=tuple(_pod_affinity(spec.affinity)),
        spread_constraints=tuple(_spread_constraints(spec)),
        requests=requests.total_requests(spec, granted),
        limits=requests.total_limits(spec),
        scoring_cpu_millicores=scoring.get("cpu", 0),
        scoring_memory_bytes=scoring.get("memory", 0),
        incoming_cpu_millicores=incoming.get("cpu", 0),
        incoming_memory_bytes=incoming.get("memory", 0),
        unstated=tuple(rows.Unstated(*each) for each in requests.unstated(spec).items()),
        qos_class=requests.qos_class(spec),
        host_ports=_host_ports(spec),
        images=tuple(each.image for each in spec.containers + spec.init_containers),
        container_count=len(spec.containers),
        local_volumes=tuple(
            rows.LocalVolume(name, kind, _mount_paths(spec, name))
            for name, kind in volumes
            if kind in _LOCAL_KINDS
        ),
        unmodelled_volumes=tuple(sorted({kind for _, kind in volumes if kind not in _LOCAL_KINDS})),
        has_resource_claims=bool(spec.resource_claims),
        has_scheduling_gates=bool(spec.scheduling_gates),
        has_active_deadline=spec.active_deadline_seconds is not None,
        security_violations=violations(spec),
        required_features=required_features(spec),
        is_in_gang=bool(spec.workload_ref or spec.scheduling_group),
        has_eviction_responders=bool(spec.eviction_responders),
        has_readiness_gates=bool(spec.readiness_gates),
        ephemeral_volumes=tuple(
            rows.EphemeralVolume(each.name, claim.storage_class_name, claim.storage_bytes())
            for each in spec.volumes
            if (claim := each.ephemeral and each.ephemeral.volume_claim_template.spec)
        ),
    )
    row.spec_id = int.from_bytes(hashlib.sha256(_encode(row)).digest()[:8]) >> 1
    return row


def toleration_rows(given: Iterable[Toleration]) -> tuple[rows.Toleration, ...]:
    found = {
        (each.key, each.operator or "Equal", each.value, each.effect, each.toleration_seconds)
        for each in given
    }
    in_order = sorted(found, key=lambda each: (each[:4], str(each[4])))
    return tuple(rows.Toleration(*each) for each in in_order)


def _pod_affinity(affinity: Affinity) -> Iterator[rows.PodAffinityTerm]:
    for is_anti, side in ((False, affinity.pod_affinity), (True, affinity.pod_anti_affinity)):
        required = [(None, term) for term in side.required]
        preferred = [(each.weight, each.pod_affinity_term) for each in side.preferred]
        for weight, term in required + preferred:
            yield rows.PodAffinityTerm(
                is_anti,
                weight,
                term.topology_key,
                selector_of(term.label_selector),
                tuple(sorted(term.namespaces)),
                selector_of(term.namespace_selector),
            )


def _spread_constraints(spec: Spec) -> Iterator[SpreadConstraint]:
    for each in spec.topology_spread_constraints:
        yield SpreadConstraint(
            each.topology_key,
            each.max_skew,
            each.when_unsatisfiable,
            selector_of(each.label_selector),
            each.match_label_keys,
            each.min_domains,
            each.node_affinity_policy,
            each.node_taints_policy,
        )


def _host_ports(spec: Spec) -> tuple[rows.HostPort, ...]:
    running = (*spec.containers, *(each for each in spec.init_containers if each.is_sidecar()))
    ports = {
        (port.host_port, port.protocol or "TCP", port.host_ip or "0.0.0.0")
        for container in running
        for port in container.ports
        if port.host_port > 0
    }
    return tuple(rows.HostPort(*each) for each in sorted(ports))
