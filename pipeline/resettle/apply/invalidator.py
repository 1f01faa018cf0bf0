"""Which changes in the cluster bear on a verdict.

Nothing here lets a move go: it only sends one back to the recheck. So it may err towards "it
bears", but not so far that the churn of a busy cluster stops every move.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import pyarrow.compute as pc

from resettle.apply.executors import Attempt
from resettle.apply.objects import RELEASED, Json, Metadata
from resettle.export.kinds import BY_NAME
from resettle.export.objects import nodes, pods
from resettle.export.objects.base import decode
from resettle.export.objects.interning import SpecInterner
from resettle.selectors import Selector, SpreadConstraint
from resettle.snapshot import rows
from resettle.snapshot.folder import Snapshot, in_memory


class _Other(msgspec.Struct):
    """Any object but a pod or a node. Its status follows from those."""

    metadata: Metadata
    spec: msgspec.Raw = msgspec.Raw(b"{}")


class _Watched(NamedTuple):
    attempt: Attempt
    pod: rows.Pod
    spec: rows.PodSpec  # of its replacement
    services: list[Selector]  # of those that select it


class Invalidator:
    """Marks a round's attempts as outdated."""

    def __init__(self) -> None:
        self._interner = SpecInterner()
        self._nodes: dict[str, rows.Node] = {}  # by name
        self._digests: dict[str, int] = {}  # of the other objects, by UID
        self.clear()

    def clear(self) -> None:
        self._watched: list[_Watched] = []
        self._pods: dict[str, rows.Pod] = {}  # by UID
        # For each expected node: its pods by UID, and the replacements that are booked there.
        self._residents: dict[str | None, dict[str, rows.Pod]] = defaultdict(dict)

    def watch(
        self, attempts: Sequence[Attempt], snapshot: Snapshot, seen: Iterable[rows.Pod]
    ) -> None:
        """The attempts were judged on this snapshot, whose pods are `seen`."""
        self.clear()
        self._pods = {pod.uid: pod for pod in seen}
        own = [self._pods[attempt.move.uid] for attempt in attempts]
        specs = _specs(snapshot, {pod.replacement_spec_id for pod in own}) if own else {}
        services = _services(snapshot, {pod.namespace for pod in own}) if own else {}
        for attempt, pod in zip(attempts, own, strict=True):
            selectors = [s for s in services.get(pod.namespace, ()) if _may_select(s, pod.labels)]
            self._watched.append(_Watched(attempt, pod, specs[pod.replacement_spec_id], selectors))
            if attempt.predicted_node:
                self._residents[attempt.predicted_node][f"for {pod.uid}"] = pod
        for pod in self._pods.values():
            self._add_pod(pod)

    def note(self, kind: str, raw: Json, is_deleted: bool) -> None:
        if kind == "Node":
            self._note_node(nodes.node_row(decode(raw, nodes.Node)), is_deleted)
        elif kind != "Pod":
            self._note_other(kind, msgspec.json.decode(raw, type=_Other), is_deleted)
        elif self._watched:
            pod = pods.capture_pod(decode(raw, pods.Pod), self._interner)
            self._note_pod(pod.row, pod.interned.row, is_deleted)

    def _outdate(self, what: str, bears_on: Callable[[_Watched], object]) -> None:
        for watched in self._watched:
            if not watched.attempt.outdated_by and bears_on(watched):
                watched.attempt.outdated_by = what

    def _note_node(self, node: rows.Node, is_deleted: bool) -> None:
        node.images = ()  # they only sway scores
        before = self._nodes.pop(node.name, None)
        if not is_deleted:
            self._nodes[node.name] = node
            if node == before:
                return
        old, new = before.labels if before else {}, {} if is_deleted else node.labels

        def bears_on(watched: _Watched) -> bool:
            keys = (each.topology_key for each in watched.spec.spread_constraints if _is_hard(each))
            is_on_its_way = node.name in (watched.pod.node_name, watched.attempt.predicted_node)
            return is_on_its_way or any(old.get(key) != new.get(key) for key in keys)

        self._outdate(f"Node {node.name}", bears_on)

    def _note_other(self, kind: str, item: _Other, is_deleted: bool) -> None:
        meta = item.metadata
        notes = msgspec.json.encode([meta.labels, meta.annotations, meta.deletion_timestamp])
        before = self._digests.pop(meta.uid, None)
        if not is_deleted:
            self._digests[meta.uid] = digest = hash((notes, bytes(item.spec)))
            if digest == before:
                return

        def bears_on(watched: _Watched) -> object:
            move, node = watched.attempt.move, watched.attempt.predicted_node
            if BY_NAME[kind].table == "owners":
                is_topmost = (meta.namespace, f"{kind}/{meta.name}") == move.workload_key
                return is_topmost or meta.uid == move.owner_uid
            match kind:
                case "Namespace":
                    return meta.name == move.namespace
                case "PersistentVolumeClaim":
                    return meta.namespace == move.namespace and meta.name in watched.pod.claims
                case "CSINode":
                    return watched.pod.claims and meta.name == node
                case "VolumeAttachment":
                    return watched.pod.claims and msgspec.json.encode(node) in bytes(item.spec)
                case "PersistentVolume":  # where one can be used never changes
                    return False
                case "NodeClaim":  # they come and go all day, and their nodes are watched
                    return False
            return meta.namespace in ("", move.namespace)

        self._outdate(f"{kind} {meta.name}", bears_on)

    def _note_pod(self, pod: rows.Pod, spec: rows.PodSpec, is_deleted: bool) -> None:
        before = self._pods.pop(pod.uid, None)
        if before is None and self._is_replacement(pod):
            return
        if before:
            self._residents.get(_node_of(before), {}).pop(pod.uid, None)
        if not is_deleted:
            self._add_pod(pod)
        after = None if is_deleted or not _is_live(pod) else pod
        if self._is_started(pod) and (after is None or RELEASED in pod.labels):
            return  # that is the move itself
        what = f"Pod {pod.namespace}/{pod.name}"
        has_moved = _place(before) != _place(after)
        if has_moved or _is_ready(before) != _is_ready(after):
            self._outdate(what, lambda watched: watched.pod.uid == pod.uid)
        if pod.owner_uid and _is_ready(before) and not _is_ready(after):
            self._outdate(what, lambda watched: watched.pod.owner_uid == pod.owner_uid)
        if before and _is_ready(before) and (has_moved or not _is_ready(after)):
            self._outdate(what, lambda watched: _share_a_service(watched, before))
        if has_moved:
            self._outdate(what, lambda watched: _share_a_rule(watched, spec, pod, before))
            self._outdate(what, lambda watched: after and self._takes_room(watched, spec, pod))

    def _add_pod(self, pod: rows.Pod) -> None:
        self._pods[pod.uid] = pod
        if _node_of(pod) in self._residents:
            self._residents[_node_of(pod)][pod.uid] = pod

    def _is_started(self, pod: rows.Pod) -> bool:
        return any(each.attempt.is_started and each.pod.uid == pod.uid for each in self._watched)

    def _takes_room(self, watched: _Watched, spec: rows.PodSpec, pod: rows.Pod) -> bool:
        node = watched.attempt.predicted_node
        if node is None or node != _node_of(pod):
            return False
        return self._is_overfull(node) or _compete(spec, watched.spec)

    def _is_replacement(self, pod: rows.Pod) -> bool:
        """The recheck has allowed for those, wherever they land."""
        return any(
            attempt.is_started and not attempt.outdated_by and own.owner_uid == pod.owner_uid
            for attempt, own, *_ in self._watched
            if own.owner_uid
        )

    def _is_overfull(self, name: str) -> bool:
        residents, node = self._residents[name].values(), self._nodes.get(name)
        asked = {
            "cpu": sum(pod.cpu_millicores for pod in residents),
            "memory": sum(pod.memory_bytes for pod in residents),
            "pods": len(residents),
        }
        return not node or any(asked[each] > node.allocatable.get(each, 0) for each in asked)


def _specs(snapshot: Snapshot, ids: set[int]) -> dict[int, rows.PodSpec]:
    table = in_memory(snapshot.tables["pod_specs"]).filter(pc.field("spec_id").isin(list(ids)))
    specs = msgspec.convert(table.to_pylist(maps_as_pydicts="strict"), list[rows.PodSpec])
    return {spec.spec_id: spec for spec in specs}


def _services(snapshot: Snapshot, namespaces: set[str]) -> dict[str, list[Selector]]:
    table = in_memory(snapshot.tables["services"]).filter(pc.field("namespace").isin([*namespaces]))
    found = defaultdict(list)
    for service in msgspec.convert(table.to_pylist(), list[rows.Service]):
        if service.selector:
            found[service.namespace].append(service.selector)
    return found


def _node_of(pod: rows.Pod) -> str | None:
    """The node whose room it takes."""
    return None if pod.phase in ("Succeeded", "Failed") else pod.node_name or pod.nominated_node


def _is_live(pod: rows.Pod) -> bool:
    return not pod.deleted_at and pod.phase not in ("Succeeded", "Failed")


def _is_ready(pod: rows.Pod | None) -> bool:
    return pod is not None and pod.is_ready and not pod.deleted_at


def _place(pod: rows.Pod | None) -> object:
    """All that the scheduler counts of a pod that is here to stay."""
    if pod is None or pod.deleted_at or not _node_of(pod):
        return None
    return _node_of(pod), pod.labels, pod.cpu_millicores, pod.memory_bytes


def _is_hard(constraint: SpreadConstraint) -> bool:
    return constraint.when_unsatisfiable == "DoNotSchedule"


def _compete(one: rows.PodSpec, other: rows.PodSpec) -> bool:
    """Whether both want something of a node that is not added up here."""
    shared = (one.requests.keys() & other.requests.keys()) - {"cpu", "memory"}
    return bool(shared or (one.host_ports and other.host_ports))


def _share_a_service(watched: _Watched, pod: rows.Pod) -> bool:
    is_near = pod.namespace == watched.pod.namespace
    return is_near and any(_may_select(each, pod.labels) for each in watched.services)


def _share_a_rule(
    watched: _Watched, spec: rows.PodSpec, pod: rows.Pod, before: rows.Pod | None
) -> bool:
    """Whether a hard rule of either pod may select the other, as it is or as it was."""
    is_counted = any(_may_count(watched.spec, watched.pod, p) for p in (pod, before) if p)
    return is_counted or _may_count(spec, pod, watched.pod)


def _may_count(spec: rows.PodSpec, pod: rows.Pod, other: rows.Pod) -> bool:
    """False only if no hard rule of `pod` can select `other`."""
    is_near = pod.namespace == other.namespace
    selectors = [each.selector for each in spec.spread_constraints if is_near and _is_hard(each)]
    selectors += [
        term.selector
        for term in spec.pod_affinity
        if term.weight is None
        and (is_near or term.namespaces or term.namespace_selector is not None)
    ]
    return any(_may_select(each, other.labels) for each in selectors if each is not None)


def _may_select(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(labels.get(each.key) in each.values for each in selector if each.operator == "In")
