"""Manifests as rows of a snapshot, with the API server's defaults."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from msgspec.structs import replace as changed

from resettle.export.kinds import BY_NAME
from resettle.export.objects.interning import SpecInterner
from resettle.export.objects.owners import CapturedOwner
from resettle.export.priorities import Priorities
from resettle.manifests.findings import Finding, refused
from resettle.manifests.quotas import ObjectQuotas, count_of
from resettle.manifests.reading import Manifest, Manifests
from resettle.manifests.recognition import BUDGET, WORKLOADS, word_at
from resettle.manifests.surroundings import Surroundings, rows_of
from resettle.manifests.tables import fetch
from resettle.manifests.templates import REVISION_LABELS, Template, admitted, edited, with_webhooks
from resettle.manifests.updates import refused_update
from resettle.manifests.validation import validated
from resettle.manifests.workloads import (
    SHORT_LIVED,
    Key,
    Running,
    Workload,
    as_they_run,
    autoscaled,
    find_running,
    scales,
)
from resettle.policy.syntax.selector_text import format_selector
from resettle.refusal import Reason, Refusal
from resettle.selectors import Selector
from resettle.snapshot import rows
from resettle.sql.database import Database

_KEPT = ("uid", "owner_group", "owner_kind", "owner_name", "owner_uid")  # by the cluster
_SPREADS = "topologySpreadConstraints"
_SPREAD_FIELDS = {
    "maxSkew": "max_skew",
    "labelSelector": "selector",
    "matchLabelKeys": "match_label_keys",
    "minDomains": "min_domains",
    "nodeAffinityPolicy": "node_affinity_policy",
    "nodeTaintsPolicy": "node_taints_policy",
}
# What a patch may hold, at each step on the way to its spread constraints.
_PATCHED = (
    (("spec",), ("replicas", "template")),
    (("spec", "template"), ("spec",)),
    (("spec", "template", "spec"), (_SPREADS,)),
)
_SELECTS = """
    SELECT selector_matches(
        $1::STRUCT(key VARCHAR, operator VARCHAR, "values" VARCHAR[])[],
        map($2::VARCHAR[], $3::VARCHAR[])
    )
"""


@dataclass
class Change:
    database: Database  # the snapshot, with all of the manifests but their workloads
    workloads: dict[Key, Workload]
    budgets: dict[Key, Manifest]
    refused: list[Finding]  # of the objects that the API server would not take


def change_of(database: Database, manifests: Manifests) -> Change:
    """Of two manifests for one object, the later counts."""
    given = [each for each in manifests.objects if each.kind.name in WORKLOADS]
    others = {_key(each): each for each in manifests.objects if each.kind.name not in WORKLOADS}
    surroundings = Surroundings(database, list(others.values()))
    referred = filter(None, map(_referred, given))
    running = find_running(database, {*map(_key, given), *referred})
    _warn_of_new_namespaces(surroundings.database, given)
    reader = _WorkloadReader(surroundings.database, running)
    for manifest in sorted(given, key=lambda each: _referred(each) is not None):
        reader.read(manifest)
    workloads, scaled = reader.workloads, scales(surroundings.database)

    installed = {each.namespace for each in given} - {key.namespace for key in running}
    refusals = [*reader.refused.values(), *surroundings.admit(manifests.others, installed)]
    for key, each in list(workloads.items()):
        if each.manifest and (why := _beyond_quota(each, surroundings.quotas)):
            refusals.append(refused(each.manifest, why))
            del workloads[key]

    targets = {
        key: scaler
        for key, each in scaled.items()
        if (scaler := others.get(Key(key.namespace, each.scaler))) and key not in workloads
    }
    for key, workload in as_they_run(database, targets).items() if targets else ():
        workloads[key] = replace(workload, manifest=targets[key])
    return Change(
        surroundings.with_what_was_admitted(),
        {key: autoscaled(workloads[key], scaled.get(key)) for key in sorted(workloads)},
        {key: each for key, each in others.items() if each.kind.name == BUDGET},
        refusals,
    )


def _beyond_quota(workload: Workload, quotas: ObjectQuotas) -> Refusal | None:
    """The object is counted, and what its controller makes on the way to a pod."""
    owner, is_new = workload.owner, workload.running is None
    counted = {owner.kind: "it"} if is_new and owner.kind != "Pod" else {}
    if owner.kind == "Deployment" and workload.is_changed and not owner.is_paused:
        counted["ReplicaSet"] = "its new ReplicaSet"
    elif owner.kind == "CronJob" and is_new and not owner.is_paused:
        counted["Job"] = "its Job"
    refusals = (quotas.admit(owner.namespace, count_of(BY_NAME[k]), w) for k, w in counted.items())
    return next(filter(None, refusals), None)


def _key(manifest: Manifest) -> Key:
    return Key(manifest.namespace, manifest.title)


def _referred(manifest: Manifest) -> Key | None:
    """The workload whose template an Argo Rollout takes."""
    kind, name = (word_at(manifest.value, "spec", "workloadRef", key) for key in ("kind", "name"))
    return (
        Key(manifest.namespace, f"{kind}/{name}")
        if manifest.kind.name == "Rollout" and name
        else None
    )


def _warn_of_new_namespaces(database: Database, manifests: Sequence[Manifest]) -> None:
    """Helm and Argo CD can create one, but it may also be a slip."""
    known = set(database.values("SELECT name FROM namespaces UNION SELECT namespace FROM pods"))
    for each in manifests if "Namespace" in database.snapshot.info.kinds else ():
        if each.namespace not in known:
            known.add(each.namespace)
            each.value.warn(
                f"the namespace {each.namespace} of {each.title} does not exist; "
                "it is taken to be created"
            )


class _WorkloadReader:
    def __init__(self, database: Database, running: dict[Key, Running]) -> None:
        self._database, self._interner, self._running = database, SpecInterner(), running
        classes = fetch(database, rows.PriorityClass, "FROM priority_classes")
        self._priorities = Priorities(classes, self._interner)
        self._limits = fetch(database, rows.LimitRange, "FROM limit_ranges")
        runtimes = fetch(database, rows.RuntimeClass, "FROM runtime_classes")
        self._runtimes = {each.name: each for each in runtimes}
        self.workloads: dict[Key, Workload] = {}
        self.refused: dict[Key, Finding] = {}

    def read(self, manifest: Manifest) -> None:
        key, fields, kind = _key(manifest), validated(manifest), manifest.kind.name
        if kind == "Pod":
            fields["spec"] = {"template": dict(fields)}
        elif kind == "CronJob":
            fields["spec"] = fields.get("spec", {}).get("jobTemplate", {}).get("spec", {})
        if source := _referred(manifest):
            self.workloads[key] = self._borrowing(manifest, fields, source)
        elif _is_patch(manifest):
            self.workloads[key] = self._patched(manifest, fields, self._latest(key))
        else:
            self._read_whole(manifest, fields, self._running.get(key))

    def _latest(self, key: Key) -> Workload | None:
        running = self._running.get(key)
        if key in self.workloads or not (running and running.template):
            return self.workloads.get(key)
        return Workload(running.owner, running.template, running, is_changed=False)

    def _read_whole(
        self, manifest: Manifest, fields: dict[str, Any], running: Running | None
    ) -> None:
        captured, key = self._captured(manifest, fields), _key(manifest)
        assert captured.interned is not None
        owner, stated = _as_kept(manifest, captured.row, running), captured.interned.row
        if owner.kind not in SHORT_LIVED:
            self._require_own_pods(manifest, owner.selector, owner.template_labels)
        self.refused.pop(key, None)
        if running and (why := refused_update(manifest, owner, stated, running)):
            self.refused[key] = refused(manifest, why)
            if why.reason != Reason.UNKNOWN:
                self.workloads.pop(key, None)
                return
        template = self._template(captured, running)
        is_changed = _is_changed(owner, template, running)
        refusal = self._refused_by_runtime(stated, running)
        self.workloads[key] = Workload(
            owner, template, running, is_changed, manifest, None, refusal
        )

    def _borrowing(self, manifest: Manifest, fields: dict[str, Any], source: Key) -> Workload:
        lender, running = self._latest(source), self._running.get(_key(manifest))
        if lender is None:
            cause = f"neither the manifests nor the snapshot have {source.workload}"
            raise manifest.nearest("spec", "workloadRef").error(cause)
        row = rows_of(manifest, manifest.kind.name, fields, self._interner)[0].row
        owner = _as_kept(manifest, changed(row, selector=lender.owner.selector), running)
        template = lender.template.at_revision(REVISION_LABELS["Rollout"], "unknown")
        is_changed = running is None or lender.is_changed
        return Workload(owner, template, running, is_changed, manifest, None, lender.refusal)

    def _captured(self, manifest: Manifest, fields: dict[str, Any]) -> CapturedOwner:
        kind = "Job" if manifest.kind.name in SHORT_LIVED else manifest.kind.name
        captured: CapturedOwner = rows_of(manifest, kind, fields, self._interner)[0]
        if captured.interned is None:
            raise manifest.nearest("spec", "template", "spec").error("it has no containers")
        return captured

    def _template(self, captured: CapturedOwner, running: Running | None) -> Template:
        assert captured.interned is not None
        stated = captured.interned.row
        limits = tuple(each for each in self._limits if each.namespace == captured.row.namespace)
        runtime = self._runtimes.get(stated.runtime_class_name or "")
        template = admitted(captured, self._interner, self._priorities, limits, runtime)
        if not (running and running.template and running.stated):
            return template
        spec = with_webhooks(template.spec, stated, running.stated, running.template.spec)
        return replace(template, spec=spec)

    def _refused_by_runtime(self, stated: rows.PodSpec, running: Running | None) -> Refusal | None:
        """A class that is missing is a row of `pod_refusals`."""
        name = stated.runtime_class_name
        if runtime := self._runtimes.get(name or ""):
            for key, value in runtime.node_selector.items():
                if (own := stated.node_selector.get(key, value)) != value:
                    message = f"it selects {key}={own}, and its RuntimeClass {name} {key}={value}"
                    return Refusal(Reason.NO_PLACE, message, f"take {key} out of its nodeSelector")
        is_captured = "RuntimeClass" in self._database.snapshot.info.kinds
        is_shown = running and running.stated and running.stated.runtime_class_name == name
        if name and not (runtime or is_captured or is_shown):
            message = f"the snapshot does not show what the RuntimeClass {name} adds to it"
            return Refusal(Reason.UNKNOWN, message, "export the cluster with its RuntimeClasses")
        return None

    def _require_own_pods(
        self, manifest: Manifest, selector: Selector | None, labels: dict[str, str]
    ) -> None:
        written = manifest.nearest("spec", "selector")
        if not selector:
            raise written.error(
                "it needs a selector; if this is a patch, give the output of `kustomize build`"
            )
        asked = list(msgspec.to_builtins(selector))
        if not self._database.values(_SELECTS, asked, list(labels), list(labels.values()))[0]:
            own = ",".join(f"{key}={value}" for key, value in labels.items()) or "none"
            cause = f"{format_selector(selector)} does not match the labels of the template: {own}"
            raise written.error(cause)

    def _patched(
        self, manifest: Manifest, fields: dict[str, Any], base: Workload | None
    ) -> Workload:
        """As Kustomize merges spread constraints: by their key and their strictness."""
        if base is None:
            raise manifest.value.error(
                f"this is a patch, and the snapshot has no {manifest.namespace}/{manifest.title}"
            )
        stated = fields.get("spec", {}).get("template", {}).get("spec", {}).get(_SPREADS, [])
        whole = {"spec": {"template": {"spec": {"containers": [{}], _SPREADS: stated}}}}
        interned = self._captured(manifest, whole).interned
        assert interned is not None
        spec = base.template.spec
        merged = {(c.topology_key, c.when_unsatisfiable): c for c in spec.spread_constraints}
        for written, new in zip(stated, interned.row.spread_constraints, strict=True):
            key = new.topology_key, new.when_unsatisfiable
            names = [name for spelt, name in _SPREAD_FIELDS.items() if spelt in written]
            merged[key] = changed(merged.get(key, new), **{n: getattr(new, n) for n in names})
        made = edited(spec, spread_constraints=tuple(merged.values()))
        notes = base.owner.annotations | fields["metadata"].get("annotations", {})
        replicas = fields.get("spec", {}).get("replicas", base.owner.replicas)
        return replace(
            base,
            owner=changed(base.owner, replicas=replicas, annotations=notes),
            template=replace(base.template, spec=made),
            is_changed=base.is_changed or made != spec,
            manifest=manifest,
        )


def _as_kept(manifest: Manifest, given: rows.Owner, running: Running | None) -> rows.Owner:
    """An apply leaves alone the replicas that a manifest does not state."""
    kept = {name: getattr(running.owner, name) for name in _KEPT} if running else {}
    if running and given.replicas is not None and not manifest.at("spec", "replicas"):
        kept["replicas"] = running.owner.replicas
    return changed(given, kind=manifest.kind.name, **kept)


def _is_patch(manifest: Manifest) -> bool:
    """Whether it sets nothing but what `advise` and scaling do."""
    return manifest.kind.name not in SHORT_LIVED and all(
        key in allowed
        for path, allowed in _PATCHED
        if (value := manifest.at(*path))
        for key, _ in value.children()
    )


def _is_changed(owner: rows.Owner, template: Template, running: Running | None) -> bool:
    if running is None or running.template is None:
        return True
    before = running.owner.template_spec_id, running.owner.template_labels
    has_other_claims = bool(running.pods) and template.claims != running.template.claims
    return (owner.template_spec_id, owner.template_labels) != before or has_other_claims
