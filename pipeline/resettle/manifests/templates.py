"""The pod that a workload makes, as its controller and the API server's admission leave it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec
from msgspec.structs import astuple
from msgspec.structs import replace as changed

from resettle.export import limit_ranger
from resettle.export.objects.interning import SpecInterner
from resettle.export.objects.label_keys import merge_affinity_keys
from resettle.export.objects.owners import CapturedOwner
from resettle.export.objects.pod_spec import Spec, Toleration
from resettle.export.objects.pods import CONTROLLER_REVISION
from resettle.export.priorities import Priorities
from resettle.selectors import Requirement, Selector
from resettle.snapshot import rows

REVISION_LABELS = {
    "Deployment": "pod-template-hash",
    "Rollout": "rollouts-pod-template-hash",
    "StatefulSet": CONTROLLER_REVISION,
    "DaemonSet": CONTROLLER_REVISION,
}
_DAEMON_TOLERATIONS = tuple(
    rows.Toleration(f"node.kubernetes.io/{key}", "Exists", "", effect)
    for effect, keys in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    )
    for key in keys
)
_SCORED = (
    *("scoring_cpu_millicores", "scoring_memory_bytes"),
    *("incoming_cpu_millicores", "incoming_memory_bytes"),
)


@dataclass(frozen=True)
class Template:
    spec: rows.PodSpec
    labels: Mapping[str, str]
    priority: int | None = None
    claims: tuple[str, ...] = ()  # that all its pods share
    claim_templates: tuple[str, ...] = ()
    refusal: str | None = None  # by a LimitRange
    # A DaemonSet chooses its nodes by its own template, without what a RuntimeClass adds to a pod.
    without_runtime: rows.PodSpec | None = None

    def at_revision(self, key: str, revision: str) -> "Template":
        """matchLabelKeys has put the revision into affinity terms, so it changes there too."""
        own = (self.labels.get(key),)

        def revised(selector: Selector | None) -> Selector | None:
            return selector and tuple(
                Requirement(key, each.operator, (revision,))
                if (each.key, each.values) == (key, own)
                else each
                for each in selector
            )

        terms = tuple(changed(t, selector=revised(t.selector)) for t in self.spec.pod_affinity)
        spec = edited(self.spec, pod_affinity=terms)
        return replace(self, spec=spec, labels={**self.labels, key: revision})


def edited(spec: rows.PodSpec, **fields: object) -> rows.PodSpec:
    """With an id of its own, if it differs."""
    made = changed(spec, **fields)
    if made != spec:
        made.spec_id = int.from_bytes(hashlib.sha256(msgspec.json.encode(made)).digest()[:8]) >> 1
    return made


def admitted(
    owner: CapturedOwner,
    interner: SpecInterner,
    priorities: Priorities,
    limits: limit_ranger.Limits,
    runtime: rows.RuntimeClass | None,
) -> Template:
    assert owner.interned is not None
    labels = dict(owner.row.template_labels)
    if key := REVISION_LABELS.get(owner.row.kind):
        labels[key] = "unknown"
    submitted = merge_affinity_keys(owner.interned.unpack(), labels)
    interned = interner.of(_on(runtime, limit_ranger.with_default_resources(submitted, limits)))
    spec = priorities.with_preemption_policy(interned).row
    own = None
    if owner.row.kind == "DaemonSet":
        spec, own = _of_daemon(spec), _of_daemon(owner.interned.row) if runtime else None
    refusal = limit_ranger.refusal(submitted, limits)
    priority = priorities.value_of(interned)
    return Template(
        spec, labels, priority, owner.row.template_claims, owner.claim_templates, refusal, own
    )


def _of_daemon(spec: rows.PodSpec) -> rows.PodSpec:
    return edited(spec, tolerations=spec.tolerations + _DAEMON_TOLERATIONS)


def _on(runtime: rows.RuntimeClass | None, spec: Spec) -> Spec:
    if runtime is None:
        return spec
    return changed(
        spec,
        node_selector=spec.node_selector | runtime.node_selector,
        tolerations=(*spec.tolerations, *(Toleration(*astuple(t)) for t in runtime.tolerations)),
        overhead={key: f"{n}m" if key == "cpu" else n for key, n in runtime.overhead.items()},
    )


def with_webhooks(
    spec: rows.PodSpec, stated: rows.PodSpec, before: rows.PodSpec, running: rows.PodSpec
) -> rows.PodSpec:
    """Webhooks cannot be run here. They are taken to do to the template `stated` what they did to
    the template `before`, which became `running`. `spec` is `stated` with its defaults.
    """
    mended = set(before.security_violations or ()).difference(running.security_violations or ())
    fields: dict[str, object] = {
        "node_selector": dict(running.node_selector.items() - before.node_selector.items())
        | spec.node_selector,
        "tolerations": spec.tolerations
        + tuple(each for each in running.tolerations if each not in before.tolerations),
        "security_violations": tuple(v for v in spec.security_violations or () if v not in mended),
    }
    given = {each.resource for each in before.unstated or ()}
    given -= {each.resource for each in running.unstated or ()}
    fields["unstated"] = tuple(each for each in spec.unstated or () if each.resource not in given)
    if stated.runtime_class_name != before.runtime_class_name:  # it may have been the class's doing
        del fields["node_selector"], fields["tolerations"]
    for name in ("scheduler_name", "required_node_affinity", "spread_constraints"):
        if getattr(stated, name) == getattr(before, name):
            fields[name] = getattr(running, name)
    if len(running.images) > len(before.images):  # a sidecar was injected
        for name in ("requests", "limits"):
            own, new, old, grown = (getattr(e, name) for e in (spec, stated, before, running))
            fields[name] = own | {
                key: max(own.get(key, 0), new.get(key, 0) + amount - old.get(key, 0))
                for key, amount in grown.items()
            }
        for name in _SCORED:
            fields[name] = getattr(stated, name) + getattr(running, name) - getattr(before, name)
    return edited(spec, **fields)
