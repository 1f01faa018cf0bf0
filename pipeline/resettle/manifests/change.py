"""Manifests as rows of a snapshot, with the API server's defaults."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from msgspec.structs import replace as changed

from resettle.export.kinds import BY_NAME
from resettle.export.objects.base import decode
from resettle.export.objects.interning import SpecInterner
from resettle.export.objects.owners import CapturedOwner
from resettle.export.priorities import Priorities
from resettle.manifests.reading import Manifest
from resettle.manifests.recognition import BUDGET, WORKLOADS
from resettle.manifests.tables import with_rows
from resettle.manifests.templates import Template, admitted, edited, with_webhooks
from resettle.manifests.validation import validated
from resettle.manifests.workloads import (
    SHORT_LIVED,
    Key,
    Running,
    Workload,
    as_they_run,
    fetch,
    find_running,
)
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
    budgets: dict[Key, Manifest] = field(default_factory=dict)


def change_of(database: Database, manifests: Sequence[Manifest]) -> Change:
    """Of two manifests for one object, the later counts."""
    others = [each for each in manifests if each.kind.name not in WORKLOADS]
    surrounded = _with_surroundings(database, others)
    given = [each for each in manifests if each.kind.name in WORKLOADS]
    running = find_running(database, {Key(each.namespace, each.title) for each in given})
    _warn_of_new_namespaces(surrounded, given)
    reader = _WorkloadReader(surrounded)
    workloads: dict[Key, Workload] = {}
    for manifest in given:
        key = Key(manifest.namespace, manifest.title)
        workloads[key] = reader.read(manifest, running.get(key), workloads.get(key))
    scalers = {(m.namespace, m.name): m for m in others if m.kind.table == "autoscalers"}
    targets = {
        key: scalers[each.namespace, each.name]
        for key, each in reader.autoscalers.items()
        if (each.namespace, each.name) in scalers and key not in workloads
    }
    for key, workload in as_they_run(database, targets).items() if targets else ():
        workloads[key] = replace(workload, manifest=targets[key])
    return Change(
        surrounded,
        {key: reader.autoscaled(workloads[key]) for key in sorted(workloads)},
        {Key(each.namespace, each.title): each for each in others if each.kind.name == BUDGET},
    )


def _warn_of_new_namespaces(database: Database, manifests: Sequence[Manifest]) -> None:
    """Helm and Argo CD can create one, but it may also be a slip."""
    known = set(database.values("SELECT name FROM namespaces UNION SELECT namespace FROM pods"))
    for each in manifests if "Namespace" in database.snapshot.info.kinds else ():
        if each.namespace not in known:
            known.add(each.namespace)
            each.value.warn(
                f"the namespace {each.namespace} does not exist; it is taken to be created"
            )


def _with_surroundings(database: Database, manifests: Sequence[Manifest]) -> Database:
    tables: dict[str, dict[tuple[str, str], Sequence[Any]]] = defaultdict(dict)
    for each in manifests:
        made = _rows(each, each.kind.name, validated(each), SpecInterner())
        tables[each.kind.table][each.namespace, each.name] = made
    # A manifest does not unbind a claim, nor take away the labels that others gave a namespace.
    if claims := tables.get("claims"):
        for bound in database.values("SELECT (namespace, name) FROM claims"):
            claims.pop(bound, None)
    if namespaces := tables.get("namespaces"):
        for known in fetch(database, rows.Namespace, "FROM namespaces"):
            for row in namespaces.get(("", known.name), ()):
                row.labels, row.is_deleting = known.labels | row.labels, known.is_deleting
    listed = {name: [row for made in t.values() for row in made] for name, t in tables.items()}
    return with_rows(database, listed)


def _rows(
    manifest: Manifest, kind: str, fields: dict[str, Any], interner: SpecInterner
) -> Sequence[Any]:
    """Only the name and what people write of the metadata count, even if it came from a cluster."""
    given = fields.get("metadata", {})
    written = {key: given[key] for key in ("labels", "annotations") if key in given}
    metadata = written | {"name": manifest.name, "namespace": manifest.namespace}
    raw = msgspec.json.encode(fields | {"metadata": metadata})
    with _placing_errors(manifest):
        return BY_NAME[kind].convert(decode(raw, BY_NAME[kind].wire_type), interner)


@contextmanager
def _placing_errors(manifest: Manifest) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        cause, _, path = str(error).partition(" - at `$")
        raise manifest.nearest(*re.findall(r"[A-Za-z]+", path)).error(cause) from error


class _WorkloadReader:
    def __init__(self, database: Database) -> None:
        self._database, self._interner = database, SpecInterner()
        classes = fetch(database, rows.PriorityClass, "FROM priority_classes")
        self._priorities = Priorities(classes, self._interner)
        self._limits = fetch(database, rows.LimitRange, "FROM limit_ranges")
        self.autoscalers = {
            Key(each.namespace, f"{each.target_kind}/{each.target_name}"): each
            for each in fetch(database, rows.Autoscaler, "FROM autoscalers ORDER BY name")
        }

    def read(
        self, manifest: Manifest, running: Running | None, earlier: Workload | None
    ) -> Workload:
        fields, kind = validated(manifest), manifest.kind.name
        if kind == "Pod":
            fields["spec"] = {"template": dict(fields)}
        elif kind == "CronJob":
            fields["spec"] = fields.get("spec", {}).get("jobTemplate", {}).get("spec", {})
        if _is_patch(manifest):
            if running and running.template and not earlier:
                earlier = Workload(running.owner, running.template, running, is_changed=False)
            return self._patched(manifest, fields, earlier)
        captured = self._captured(manifest, fields)
        kept = {name: getattr(running.owner, name) for name in _KEPT} if running else {}
        owner = changed(captured.row, kind=kind, **kept)
        if kind not in SHORT_LIVED:
            self._require_own_pods(manifest, owner.selector, owner.template_labels)
        if running and owner.replicas is not None and not manifest.at("spec", "replicas"):
            owner.replicas = self._unstated_replicas(manifest, running.owner.replicas)
        template = self._template(captured, running)
        return Workload(owner, template, running, _is_changed(owner, template, running), manifest)

    def autoscaled(self, workload: Workload) -> Workload:
        """An autoscaler leaves a workload of no replicas alone."""
        scaler, count = self.autoscalers.get(workload.key), workload.owner.replicas
        if not scaler or not count:
            return workload
        count = max(scaler.min_replicas, min(count, scaler.max_replicas))
        return replace(workload, owner=changed(workload.owner, replicas=count))

    def _captured(self, manifest: Manifest, fields: dict[str, Any]) -> CapturedOwner:
        kind = "Job" if manifest.kind.name in SHORT_LIVED else manifest.kind.name
        captured: CapturedOwner = _rows(manifest, kind, fields, self._interner)[0]
        if captured.interned is None:
            raise manifest.nearest("spec", "template", "spec").error("it has no containers")
        return captured

    def _template(self, captured: CapturedOwner, running: Running | None) -> Template:
        limits = tuple(each for each in self._limits if each.namespace == captured.row.namespace)
        template = admitted(captured, self._interner, self._priorities, limits)
        if not (running and running.template and running.stated and captured.interned):
            return template
        stated, before = captured.interned.row, running.stated
        return replace(
            template, spec=with_webhooks(template.spec, stated, before, running.template.spec)
        )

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
            raise written.error("does not match the labels of the template")

    def _unstated_replicas(self, manifest: Manifest, count: int | None) -> int | None:
        is_known = "HorizontalPodAutoscaler" in self._database.snapshot.info.kinds
        if Key(manifest.namespace, manifest.title) in self.autoscalers or not is_known:
            return count
        if count != 1:
            manifest.nearest("spec").warn(
                f"has no replicas and no autoscaler, so it is judged with 1, not today's {count}"
            )
        return 1

    def _patched(
        self, manifest: Manifest, fields: dict[str, Any], base: Workload | None
    ) -> Workload:
        """As server-side apply merges spread constraints: by their key and their strictness."""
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
        owner = changed(base.owner, replicas=replicas, annotations=notes)
        template = replace(base.template, spec=made)
        return Workload(owner, template, base.running, base.is_changed or made != spec, manifest)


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
