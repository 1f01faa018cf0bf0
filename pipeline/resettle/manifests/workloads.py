"""A workload as it is asked for, and as the snapshot has it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace as changed

from resettle.export.objects.base import OwnerReference, uid_of
from resettle.manifests.reading import Manifest
from resettle.manifests.tables import fetch
from resettle.manifests.templates import Template
from resettle.refusal import Refusal
from resettle.snapshot import rows
from resettle.sql.database import Database

_Row = TypeVar("_Row")

# Their pods come and go, so they hold no room for long and have no rollout.
SHORT_LIVED = ("Job", "CronJob", "Pod")

_MOST_AT_PEAK = 10_000  # of a maximum that stands for "no limit"

# The pods of an operator's Deployment are named after the operator, so owners are followed too.
_MEMBERS = """
    WITH named AS (
        SELECT uid, namespace, workload FROM pod_facts
        UNION
        SELECT pod_facts.uid, namespace, ancestor_kind || '/' || ancestor_name
        FROM pod_facts JOIN owner_chains ON owner_chains.uid = pod_facts.owner_uid
    )
    SELECT (namespace, workload), list(uid ORDER BY created_at DESC, name DESC)
    FROM named
    SEMI JOIN (SELECT unnest($1::VARCHAR[]) AS namespace, unnest($2::VARCHAR[]) AS workload)
        USING (namespace, workload)
    JOIN pods USING (namespace, uid)
    WHERE deleted_at IS NULL AND phase NOT IN ('Succeeded', 'Failed')
    GROUP BY ALL
"""
_BY = "FROM {} WHERE {} IN (SELECT unnest(?))"


class Key(NamedTuple):
    namespace: str
    workload: str  # Kind/name


@dataclass(frozen=True)
class Running:
    """What the snapshot has of a workload."""

    owner: rows.Owner
    template: Template | None  # None where it is not recorded, as for a CronJob
    pods: tuple[str, ...] = ()  # their UIDs, the newest first
    newest: rows.Pod | None = None
    maker: rows.Owner | None = None  # of the newest pod
    stated: rows.PodSpec | None = None  # the newest pod's template, before admission
    template_as_stated: rows.PodSpec | None = None  # the owner's own, likewise


class Scale(NamedTuple):
    """A row of queries/relations/scaled_workloads.sql."""

    namespace: str
    target: str
    min_replicas: int
    max_replicas: int
    scaler: str


@dataclass(frozen=True)
class Workload:
    owner: rows.Owner
    template: Template
    running: Running | None
    is_changed: bool  # its template is new, as far as a snapshot shows
    manifest: Manifest | None = None
    scale: Scale | None = None
    refusal: Refusal | None = None  # of the object itself, or of all its pods

    @property
    def count(self) -> int:
        """The replicas with which it is deployed."""
        return 1 if self.owner.replicas is None else self.owner.replicas

    @property
    def least(self) -> int:
        """The fewest replicas that it will have, while it has any."""
        return max(self.scale.min_replicas, 1) if self.scale else self.count

    @property
    def most(self) -> int:
        return min(self.scale.max_replicas, _MOST_AT_PEAK) if self.scale else self.count

    @property
    def key(self) -> Key:
        return key_of(self.owner)

    @property
    def is_recreated_by_hand(self) -> bool:
        """Its pods stay as they are when its template changes."""
        return self.owner.is_paused or self.owner.update_strategy in (None, "OnDelete")

    @property
    def has_rollouts(self) -> bool:
        """Of a kind whose steps are known."""
        return self.owner.update_strategy is not None and self.owner.kind != "Rollout"

    @property
    def may_roll_out(self) -> bool:
        """A manifest may differ in what a snapshot does not hold, such as the environment."""
        is_stated = self.manifest is not None and self.manifest.title == self.key.workload
        return is_stated and not self.is_recreated_by_hand

    @property
    def rolls_out(self) -> bool:
        has_pods = self.running is not None and bool(self.running.pods)
        return self.is_changed and has_pods and not self.is_recreated_by_hand


def key_of(owner: rows.Owner) -> Key:
    return Key(owner.namespace, f"{owner.kind}/{owner.name}")


def as_they_run(database: Database, keys: Collection[Key]) -> dict[Key, Workload]:
    """The workloads that a snapshot has, each as if its own manifest were applied again."""
    return {
        key: Workload(each.owner, each.template, each, is_changed=False)
        for key, each in find_running(database, keys).items()
        if each.template
    }


def scales(database: Database) -> dict[Key, Scale]:
    return {Key(e.namespace, e.target): e for e in database.rows(Scale, "FROM scaled_workloads")}


def autoscaled(workload: Workload, scale: Scale | None) -> Workload:
    """It is deployed with the replicas that it holds now. An HPA leaves alone what has none."""
    stated, running = workload.owner.replicas, workload.running
    if scale is None or stated is None or not (stated or scale.scaler.startswith("ScaledObject/")):
        return workload
    held = (running and running.owner.replicas) or stated
    owner = changed(workload.owner, replicas=max(scale.min_replicas, min(held, scale.max_replicas)))
    return replace(workload, owner=owner, scale=scale)


def find_running(database: Database, keys: Collection[Key]) -> dict[Key, Running]:
    def by(kind: type[_Row], table: str, column: str, values: list[Any]) -> list[_Row]:
        return fetch(database, kind, _BY.format(table, column), values) if values else []

    members = database.mapping(_MEMBERS, [k.namespace for k in keys], [k.workload for k in keys])
    newest = {p.uid: p for p in by(rows.Pod, "pods", "uid", [uids[0] for uids in members.values()])}
    titles = ["/".join(key) for key in keys]
    found = by(rows.Owner, "owners", "concat_ws('/', namespace, kind, name)", titles)
    owners = {key_of(each): each for each in found}
    makers = by(rows.Owner, "owners", "uid", [p.owner_uid for p in newest.values() if p.owner_uid])
    maker_of = {each.uid: each for each in makers}
    ids = [each.template_spec_id for each in (*found, *makers) if each.template_spec_id]
    ids += [pod.replacement_spec_id for pod in newest.values()]
    specs = {each.spec_id: each for each in by(rows.PodSpec, "pod_specs", "spec_id", ids)}

    running = {}
    for key in keys:
        owner, pods = owners.get(key), tuple(members.get(key, ()))
        own = specs.get(owner.template_spec_id or 0) if owner else None
        if pods:
            pod = newest[pods[0]]
            maker = maker_of.get(pod.owner_uid or "")
            is_current = maker and (
                maker.kind == "ReplicaSet" or maker.update_revision == pod.revision
            )
            stated = specs.get(maker.template_spec_id or 0) if maker and is_current else None
            template = _template_of(pod, specs[pod.replacement_spec_id])
            owner = owner or _guessed_owner(key, pod, len(pods))
            running[key] = Running(owner, template, pods, pod, maker, stated, own)
        elif owner:
            names = tuple(each.name for each in owner.claim_templates or ())
            stored = (
                Template(own, owner.template_labels, None, owner.template_claims, names)
                if own
                else None
            )
            running[key] = Running(owner, stored, template_as_stated=own)
    return running


def _template_of(pod: rows.Pod, spec: rows.PodSpec) -> Template:
    suffix = f"-{pod.name}"
    own = [claim for claim in pod.replacement_claims if claim.endswith(suffix)]
    return Template(
        spec,
        pod.replacement_labels or pod.labels,
        pod.priority,
        tuple(claim for claim in pod.replacement_claims if claim not in own),
        tuple(claim.removesuffix(suffix) for claim in own),
    )


def _guessed_owner(key: Key, pod: rows.Pod, count: int) -> rows.Owner:
    """For a kind that was not captured."""
    kind, _, name = key.workload.partition("/")
    own = pod.owner_uid if pod.owner_kind == kind else None
    uid = own or uid_of(kind, key.namespace, OwnerReference(kind, name))
    return rows.Owner(kind, key.namespace, name, uid, replicas=count)
