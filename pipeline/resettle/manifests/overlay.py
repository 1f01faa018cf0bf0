"""Adding to a snapshot every pod that the controllers of some workloads may come to make.

They are Pending, and are left out of the scheduler's queue until a controller makes them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec.structs import replace

from resettle.errors import InputError
from resettle.manifests.tables import with_rows
from resettle.manifests.templates import REVISION_LABELS, Template
from resettle.manifests.workloads import SHORT_LIVED, Key, Workload
from resettle.model.changes import MOST_PODS
from resettle.selectors import Requirement
from resettle.snapshot import rows
from resettle.sql.database import Database

UNMADE = "manifests/"  # starts the UID of each added pod


class Revision(StrEnum):
    OLD = "old"  # a Deployment scales its old ReplicaSet up before it starts on a new one
    THIS = "this"
    NEXT = "next"


Batches = dict[tuple[Key, Revision], list[rows.Pod]]


class Overlay(NamedTuple):
    database: Database
    batches: Batches  # the pods that were added
    claims: list[rows.Claim]  # that were added, for the pods of StatefulSets
    chosen_by: dict[str, int]  # by UID, the spec that chooses a daemon pod's node, if not its own


def overlay(database: Database, workloads: Sequence[Workload]) -> Overlay:
    if sum(max(each.count, each.most) for each in workloads) > MOST_PODS:
        raise InputError(f"the manifests ask for more than the limit of {MOST_PODS:,} pods")
    nodes: list[str] = database.values("SELECT name FROM nodes ORDER BY name")
    known = set(database.values("SELECT (namespace, name) FROM claims"))
    tables: dict[str, list[Any]] = defaultdict(list)
    batches: Batches = {}
    specs: dict[int, rows.PodSpec] = {}
    owners, chosen_by = {}, dict[str, int]()
    for workload in workloads:
        owners[workload.owner.uid] = _controller(workload.owner)
        for revision, count, template, owner in _revisions(workload):
            pods = list(_pods(workload, revision, count, template, owner, nodes))
            batches[workload.key, revision] = pods
            specs |= {e.spec_id: e for e in (template.spec, template.without_runtime) if e}
            owners[owner.uid] = _controller(owner)
            if template.without_runtime:
                chosen_by |= {pod.uid: template.without_runtime.spec_id for pod in pods}
            for pod in pods:
                for claim in _claims(pod, workload.owner):
                    if (claim.namespace, claim.name) not in known:
                        known.add((claim.namespace, claim.name))
                        tables["claims"].append(claim)
                # One that the snapshot cannot show is taken to be usable wherever its pod lands.
                claims = tuple(claim for claim in pod.claims if (pod.namespace, claim) in known)
                tables["pods"].append(replace(pod, claims=claims, replacement_claims=claims))
                if template.refusal:
                    tables["limit_range_refusals"].append(
                        rows.LimitRangeRefusal(pod.uid, template.refusal)
                    )
    tables |= {"pod_specs": list(specs.values()), "owners": list(owners.values())}
    return Overlay(with_rows(database, tables), batches, tables["claims"], chosen_by)


def _claims(pod: rows.Pod, owner: rows.Owner) -> Iterator[rows.Claim]:
    for each in owner.claim_templates or ():
        yield rows.Claim(
            pod.namespace,
            f"{each.name}-{pod.name}",
            storage_class=each.storage_class,
            access_modes=each.access_modes,
            storage_bytes=each.storage_bytes,
        )


def _controller(owner: rows.Owner) -> rows.Owner:
    """It has no count, or it would seem to be scaling down from all the pods that it may make."""
    kind = "Job" if owner.kind == "Pod" else owner.kind
    return replace(owner, kind=kind, replicas=None, template_spec_id=None)


def _revisions(workload: Workload) -> Iterator[tuple[Revision, int, Template, rows.Owner]]:
    """How many pods of which template each may need, and the owner that would make them."""
    owner, running = workload.owner, workload.running
    count, most = workload.count, max(workload.count, workload.most)
    newest = running.newest if running else None
    if owner.kind in SHORT_LIVED:
        yield Revision.THIS, 1, workload.template, _child(owner, "Job", "this")
        return
    label = REVISION_LABELS.get(owner.kind)

    def at(revision: str, template: Template) -> tuple[Template, rows.Owner]:
        made = template.at_revision(label, revision) if label else template
        has_sets = owner.kind in ("Deployment", "Rollout")
        return made, _child(owner, "ReplicaSet", revision) if has_sets else owner

    if running and running.template and newest and owner.kind == "Deployment":
        present = running.maker or replace(
            _child(owner, "ReplicaSet", newest.revision or "old"), uid=newest.owner_uid
        )
        missing = max(count - len(running.pods), 0)
        if workload.rolls_out:
            yield Revision.OLD, missing, running.template, present
            yield Revision.THIS, most, *at("this", workload.template)
        else:
            template = running.template if workload.is_changed else workload.template
            missing += most - count
            yield Revision.THIS, missing, at(newest.revision or "this", template)[0], present
    else:
        kept = newest.revision if newest and not workload.is_changed else None
        yield Revision.THIS, most, *at(kept or "this", workload.template)
    yield Revision.NEXT, max(count, workload.least), *at("next", workload.template)


def _child(owner: rows.Owner, kind: str, revision: str) -> rows.Owner:
    own = Requirement(REVISION_LABELS.get(owner.kind, ""), "In", (revision,))
    return rows.Owner(
        kind,
        owner.namespace,
        f"{owner.name}-{revision}",
        f"{UNMADE}{owner.uid}/{revision}",
        owner.kind,
        owner.name,
        owner.uid,
        selector=(*(owner.selector or ()), own) if kind == "ReplicaSet" else None,
        owner_group="apps" if kind == "ReplicaSet" else "batch",
    )


def _pods(
    workload: Workload,
    revision: Revision,
    count: int,
    template: Template,
    owner: rows.Owner,
    nodes: Sequence[str],
) -> Iterator[rows.Pod]:
    kind, spec = owner.kind, template.spec
    for index in range(len(nodes) if kind == "DaemonSet" else count):
        ordinal = owner.first_ordinal + index
        name, labels, claims = f"{owner.name}-{ordinal}", dict(template.labels), template.claims
        if kind == "StatefulSet":
            labels["statefulset.kubernetes.io/pod-name"] = name
            labels["apps.kubernetes.io/pod-index"] = str(ordinal)
            claims += tuple(f"{each}-{name}" for each in template.claim_templates)
        pin = nodes[index] if kind == "DaemonSet" else workload.owner.template_node_name
        yield rows.Pod(
            owner.namespace,
            name,
            f"{UNMADE}{workload.owner.uid}/{revision}/{index}",
            spec.spec_id,
            spec.spec_id,
            labels=labels,
            priority=template.priority,
            cpu_millicores=spec.requests.get("cpu", 0),
            memory_bytes=spec.requests.get("memory", 0),
            pinned_node=pin,
            claims=claims,
            owner_group={"Job": "batch", "ReplicationController": ""}.get(kind, "apps"),
            owner_kind=kind,
            owner_name=owner.name,
            owner_uid=owner.uid,
            has_controller=True,
            owner_kinds=(kind,),
            revision=labels.get(REVISION_LABELS.get(workload.owner.kind, "")),
            replacement_pinned_node=pin,
            replacement_claims=claims,
        )
