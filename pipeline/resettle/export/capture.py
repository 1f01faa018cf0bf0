"""A cluster's objects, gathered one by one, and the snapshot that they make."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from sys import intern
from typing import Any

from msgspec import Struct

from resettle.errors import InputError
from resettle.export.kinds import BY_NAME, PROMETHEUS_METRICS
from resettle.export.limit_ranger import Limits
from resettle.export.objects.base import Json, decode, uid_of
from resettle.export.objects.interning import SpecInterner
from resettle.export.objects.owners import CapturedOwner
from resettle.export.objects.pods import CapturedPod
from resettle.export.objects.storage import attach_limit_rows
from resettle.export.priorities import Priorities
from resettle.export.replacement import Replacements
from resettle.snapshot import rows
from resettle.snapshot.arrow import table_of
from resettle.snapshot.folder import Snapshot

Key = tuple[str, str]  # namespace and name


class _Entry(Struct, gc=False):
    uid: str
    version: int
    parts: Sequence[Any]  # rows, or what becomes one


class Capture:
    """Keeps of each object only what its rows need. Not thread-safe."""

    def __init__(self) -> None:
        self.server_version: str | None = None
        self.lacks_pods = False
        self._entries: dict[str, dict[Key, _Entry]] = {}
        self._keys_by_uid: dict[str, dict[str, Key]] = {}  # only for kinds that had a removal
        self._prometheus: list[rows.NodeMetric] | None = None
        self._interner = SpecInterner()
        self._replacements = Replacements(self._interner)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The captured kinds."""
        extra = [] if self._prometheus is None else [PROMETHEUS_METRICS]
        return tuple(sorted([*self._entries, *extra]))

    @property
    def cluster_uid(self) -> str | None:
        entry = self._entries.get("Namespace", {}).get(("", "kube-system"))
        return (entry.parts[0].uid or None) if entry else None

    def node_names(self) -> set[str]:
        return {name for _, name in self._entries.get("Node", ())}

    def count(self, kind: str) -> int:
        return len(self._entries.get(kind, ()))

    def add(self, kind: str, raw: Json) -> None:
        """Add an object, or replace the one of its name unless that has a later resourceVersion.

        Raises ValueError if it is malformed.
        """
        about = BY_NAME[kind]
        given = decode(raw, about.wire_type)
        metadata = given.metadata
        key = (intern(metadata.namespace) if about.is_namespaced else "", metadata.name)
        version = int(metadata.resource_version) if metadata.resource_version.isdecimal() else 0
        entries = self._entries.setdefault(kind, {})
        known = entries.get(key)
        if known is None or not 0 < version < known.version:
            uid = uid_of(kind, key[0], metadata)
            entries[key] = _Entry(uid, version, about.convert(given, self._interner))
            if kind in self._keys_by_uid:
                self._keys_by_uid[kind][uid] = key

    def remove(self, kind: str, uid: str) -> None:
        """Does nothing if the object is unknown, or a successor has taken its name."""
        entries = self._entries.get(kind, {})
        if kind not in self._keys_by_uid:
            self._keys_by_uid[kind] = {entry.uid: key for key, entry in entries.items()}
        key = self._keys_by_uid[kind].pop(uid, None)
        if key in entries and entries[key].uid == uid:
            del entries[key]

    def mark_captured(self, kind: str) -> None:
        """Say that the kind was listed, even if it has no objects."""
        self._entries.setdefault(BY_NAME[kind].name, {})

    def forget(self, kind: str) -> None:
        """Drop every object of a kind. It no longer counts as captured."""
        self._entries.pop(kind, None)
        self._keys_by_uid.pop(kind, None)

    def set_prometheus_metrics(self, metrics: Sequence[rows.NodeMetric] | None) -> None:
        """None: not captured."""
        self._prometheus = None if metrics is None else list(metrics)

    def parts(self, kind: str) -> list[Any]:
        """What the kind's objects have become, in no order."""
        return [part for entry in self._entries.get(kind, {}).values() for part in entry.parts]

    def pods(self) -> list[rows.Pod]:
        """In no order, and without the columns that depend on other objects."""
        return [pod.row for pod in self.parts("Pod")]

    def snapshot(self, cluster: str, taken_at: datetime) -> Snapshot:
        """Rows are sorted, so the order in which objects came makes no difference."""
        info = rows.SnapshotInfo(
            rows.FORMAT_VERSION,
            cluster,
            self.cluster_uid,
            taken_at.astimezone(UTC),
            self.kinds,
            self.server_version,
            self.lacks_pods,
        )
        found: dict[str, list[Any]] = defaultdict(list, snapshot=[info])
        for kind, entries in sorted(self._entries.items()):
            table = found[BY_NAME[kind].table]
            for key in sorted(entries):
                table.extend(entries[key].parts)
        _refuse_shared_uids(found["pods"])
        _refuse_shared_uids(found["owners"])
        found["node_metrics"].extend(self._prometheus or ())
        priorities = Priorities(found["priority_classes"], self._interner)
        owners = {owner.row.uid: owner for owner in found["owners"]}
        found["attach_limits"] = attach_limit_rows(found["csi_nodes"])
        by_namespace = groupby(found["limit_ranges"], lambda limit: limit.namespace)
        limits = {namespace: tuple(group) for namespace, group in by_namespace}
        specs, found["limit_range_refusals"] = self._complete(
            found["pods"], owners, priorities, limits
        )
        specs.update(
            (o.interned.row.spec_id, o.interned.row) for o in found["owners"] if o.interned
        )
        found["pod_specs"] = [specs[spec_id] for spec_id in sorted(specs)]
        for name in ("pods", "owners"):
            found[name] = [each.row for each in found[name]]
        tables = {name: table_of(row, found[name]) for name, row in rows.TABLES.items()}
        return Snapshot(info, tables)

    def _complete(
        self,
        pods: list[CapturedPod],
        owners: Mapping[str, CapturedOwner],
        priorities: Priorities,
        limits: Mapping[str, Limits],
    ) -> tuple[dict[int, rows.PodSpec], list[rows.LimitRangeRefusal]]:
        """Fill in the columns that depend on other objects. Returns the rows that go with them."""
        specs, refusals = {}, []
        for pod in pods:
            row = pod.row
            owner = owners.get(row.owner_uid or "") if row.has_controller else None
            made = self._replacements.of(pod, owner, limits.get(row.namespace, ()))
            if made.refusal:
                refusals.append(rows.LimitRangeRefusal(row.uid, made.refusal))
            own = priorities.with_preemption_policy(pod.steered or pod.interned).row
            successor = priorities.with_preemption_policy(made.interned).row
            specs[own.spec_id], specs[successor.spec_id] = own, successor
            row.spec_id, row.replacement_spec_id = own.spec_id, successor.spec_id
            row.replacement_labels = made.labels
            row.replacement_pinned_node = made.pinned_node
            row.replacement_claims = made.claims
            stated = pod.stated_priority
            row.priority = priorities.value_of(pod.interned) if stated is None else stated
        return specs, refusals


def _refuse_shared_uids(objects: Sequence[CapturedPod | CapturedOwner]) -> None:
    """The rules join on UIDs, and would take one object for the other."""
    seen: dict[str, rows.Pod | rows.Owner] = {}
    for row in (each.row for each in objects):
        if (first := seen.setdefault(row.uid, row)) is not row:
            raise InputError(
                f"{first.namespace}/{first.name} and {row.namespace}/{row.name} have the same "
                f"uid, {row.uid}; dump the cluster again and leave metadata.uid as it is"
            )
