"""The changes to an existing object that the API server refuses."""

from collections.abc import Iterator

from msgspec.structs import replace

from resettle.manifests.reading import Manifest
from resettle.manifests.recognition import word_at
from resettle.manifests.workloads import SHORT_LIVED, Running
from resettle.policy.syntax.selector_text import format_selector
from resettle.refusal import Reason, Refusal
from resettle.snapshot import rows
from resettle.sql.database import Database

_SOON = 600  # seconds
_EXPANDS = "SELECT allows_expansion FROM storage_classes WHERE name = ?"
_CLAIM_FIELDS = {
    "storage_bytes": "size",
    "storage_class": "storage class",
    "access_modes": "access modes",
    "volume_mode": "volumeMode",
    "labels": "labels",
}
_TEMPLATE_FIELDS = {
    "images": "images",
    "requests": "requests",
    "limits": "limits",
    "priority_class_name": "priorityClassName",
    "spread_constraints": "topologySpreadConstraints",
    "pod_affinity": "pod affinity",
    "scheduler_name": "schedulerName",
    "host_ports": "host ports",
    "ephemeral_volumes": "volumes",
}
# A Job that is suspended may still be told where to run.
_SCHEDULING_FIELDS = {
    "node_selector": "nodeSelector",
    "required_node_affinity": "node affinity",
    "preferred_node_affinity": "preferred node affinity",
    "tolerations": "tolerations",
}


def refused_update(
    manifest: Manifest, owner: rows.Owner, stated: rows.PodSpec, running: Running
) -> Refusal | None:
    """`stated` is the manifest's template, before admission."""
    if is_made_anew(manifest):
        return None
    change = next(_changes(owner, stated, running), None)
    if change is None:
        return None
    remedy = {
        "StatefulSet": "undo that, or delete it first with `kubectl delete --cascade=orphan`",
        "Job": "give the Job a new name, or delete it first",
    }.get(owner.kind, "undo that, or delete the workload first")
    if is_soon_deleted(manifest):
        return Refusal(Reason.UNKNOWN, f"{change}, unless the Job has gone by then", remedy)
    return Refusal(Reason.NO_PLACE, change, remedy)


def refused_claim_update(
    claim: rows.Claim, before: rows.Claim, database: Database
) -> Refusal | None:
    """A claim that names no class keeps the one that it was given."""
    remedy = "undo that, or give the claim a new name and copy the data"
    if None not in (claim.storage_class, before.storage_class) and (
        claim.storage_class != before.storage_class
    ):
        change = _fixed("its storage class", before.storage_class, claim.storage_class)
    elif claim.access_modes and claim.access_modes != before.access_modes:
        change = _fixed("its access modes", *(",".join(e.access_modes) for e in (before, claim)))
    elif 0 < (claim.storage_bytes or 0) < (before.storage_bytes or 0):
        change = "it asks for less storage than it has, and a claim cannot shrink"
    elif 0 < (before.storage_bytes or 0) < (claim.storage_bytes or 0):
        return _refused_growth(before, database, remedy)
    else:
        return None
    return Refusal(Reason.NO_PLACE, change, remedy)


def _refused_growth(claim: rows.Claim, database: Database, remedy: str) -> Refusal | None:
    name, reason = claim.storage_class, Reason.NO_PLACE
    if claim.phase != "Bound":
        why = "only a bound claim can grow"
    elif not name:
        why = "a claim with no storage class cannot grow"
    elif expands := database.values(_EXPANDS, name):
        if expands[0]:
            return None
        why = f"its storage class {name} does not allow expansion"
        remedy = "undo that, or set allowVolumeExpansion on the class"
    elif "StorageClass" in database.snapshot.info.kinds:
        why = f"its storage class {name} does not exist"
    else:
        why, reason = f"the snapshot does not show whether {name} allows expansion", Reason.UNKNOWN
        remedy = "export the cluster with its StorageClasses"
    return Refusal(reason, f"it asks for more storage than it has, and {why}", remedy)


def is_soon_deleted(manifest: Manifest) -> bool:
    """Whether it is a Job whose time to live is too short to stand in anyone's way."""
    job = ("spec", "jobTemplate", "spec") if manifest.kind.name == "CronJob" else ("spec",)
    seconds = manifest.at(*job, "ttlSecondsAfterFinished")
    return bool(seconds and isinstance(given := seconds.node.scalar, int) and given <= _SOON)


def is_made_anew(manifest: Manifest) -> bool:
    """Whether what deploys it deletes the object first, or gives it another name each time."""

    def note(key: str) -> str:
        return word_at(manifest.value, "metadata", "annotations", key).lower()

    return (
        not manifest.at("metadata", "name")
        or bool(note("helm.sh/hook") or note("argocd.argoproj.io/hook"))
        or "force=true" in note("argocd.argoproj.io/sync-options")
        or note("kustomize.toolkit.fluxcd.io/force") == "enabled"
    )


def _fixed(what: str, before: object, now: object) -> str:
    return f"{what} cannot be changed, from {before or 'none'} to {now or 'none'}"


def _changes(owner: rows.Owner, stated: rows.PodSpec, running: Running) -> Iterator[str]:
    before = running.owner
    is_reselected = before.selector and before.selector != owner.selector
    if is_reselected and owner.kind not in (*SHORT_LIVED, "ReplicationController"):
        yield _fixed("its selector", *(format_selector(e.selector or ()) for e in (before, owner)))
    if owner.kind == "StatefulSet" and before.selector:
        yield from _changes_of_set(owner, before)
    if owner.kind == "Job" and running.template_as_stated:
        yield from _changes_of_job(owner, before, stated, running.template_as_stated)


def _changes_of_set(owner: rows.Owner, before: rows.Owner) -> Iterator[str]:
    if owner.is_ordered != before.is_ordered:
        policies = ("OrderedReady" if e.is_ordered else "Parallel" for e in (before, owner))
        yield _fixed("its podManagementPolicy", *policies)
    if before.service_name not in (None, owner.service_name):
        yield _fixed("its serviceName", before.service_name, owner.service_name)
    if before.claim_templates is None or owner.claim_templates is None:
        return
    names = [", ".join(each.name for each in e.claim_templates or ()) for e in (before, owner)]
    if names[0] != names[1]:
        yield _fixed("its volumeClaimTemplates", *names)
    for old, new in zip(before.claim_templates, owner.claim_templates, strict=False):
        for name, words in _CLAIM_FIELDS.items():
            if getattr(old, name) != getattr(new, name):
                yield f"volumeClaimTemplates cannot be changed, and {new.name} differs in {words}"


def _changes_of_job(
    owner: rows.Owner, before: rows.Owner, stated: rows.PodSpec, old: rows.PodSpec
) -> Iterator[str]:
    if any(each.storage_bytes is None for each in old.ephemeral_volumes):  # not recorded
        unsized = tuple(replace(each, storage_bytes=None) for each in stated.ephemeral_volumes)
        stated = replace(stated, ephemeral_volumes=unsized)
    for name, words in (
        _TEMPLATE_FIELDS | ({} if before.is_paused else _SCHEDULING_FIELDS)
    ).items():
        if getattr(stated, name) != getattr(old, name):
            yield f"the template of a Job cannot be changed, and it differs in its {words}"
    is_recorded = before.completion_mode is not None
    if is_recorded and owner.template_claims != before.template_claims:
        yield "the template of a Job cannot be changed, and it differs in its claims"
    if not (before.is_paused or owner.template_labels.items() <= before.template_labels.items()):
        yield "the template of a Job cannot be changed, and it differs in its labels"
    if before.completion_mode not in (None, owner.completion_mode):
        yield _fixed("its completionMode", before.completion_mode, owner.completion_mode)
    is_fixed = before.completion_mode == "NonIndexed"
    if is_fixed and owner.completions not in (None, before.completions or 1):
        yield _fixed("its completions", before.completions, owner.completions)
