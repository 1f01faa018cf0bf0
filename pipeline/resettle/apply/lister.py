"""What the brake and the wait for replacements need to know, kept current change by change."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from resettle.apply.objects import RELEASED, Json, Object, decode_object
from resettle.planfile.document import Move, Plan

_OWNER_KINDS = {
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("v1", "ReplicationController"),
}
_KINDS = {"Pod", "Node", "Namespace", *(kind for _, kind in _OWNER_KINDS)}


class Lister:
    """All nodes, namespaces and unbound pods. Of the other pods only the plan's, their siblings,
    and those on nodes that it empties; and the owners of the plan's pods.

    An until-empty drain may come to move a pod of any owner, so there it holds them all.
    """

    def __init__(self, plan: Plan) -> None:
        moves, self._holds_all = plan.moves, plan.until_empty
        self.nodes: dict[str, Object] = {}  # by UID, as are namespaces and owners
        self.namespaces: dict[str, Object] = {}
        self.owners: dict[str, Object] = {}
        # Cluster Autoscaler takes any cordon off with its taint, if it gives up removing a node.
        self.opened_by_autoscaler: set[str] = set()
        self._on_node: dict[str, set[str]] = {cordon.node: set() for cordon in plan.cordons}
        self._names = {(move.namespace, move.pod) for move in moves}
        self._owner_uids = {move.owner_uid for move in moves if move.owner_uid}
        self._pods: dict[str, Object] = {}
        self._uid_by_name: dict[tuple[str, str], str] = {}
        self._children: dict[str, set[str]] = defaultdict(set)
        self._owner_by_unbound_pod: dict[str, str | None] = {}
        self._unwatched_owners: set[str] = set()
        self._uids: dict[str, set[str]] = defaultdict(set)  # by kind
        self._doubted: dict[str, set[str]] = defaultdict(set)

    def doubt(self, kind: str) -> None:
        """The kind is being listed again. Until that is done, what was known is kept."""
        self._doubted[kind] |= self._uids.pop(kind, set())

    def drop_doubted(self, kind: str) -> None:
        for uid in self._doubted.pop(kind, set()) - self._uids[kind]:
            self.remove(kind, uid)

    def add(self, kind: str, raw: Json) -> None:
        if kind not in _KINDS:
            return
        item = decode_object(raw)
        uid = item.metadata.uid
        if (before := self.nodes.get(uid)) and before.spec.unschedulable:
            is_given_up = before.is_being_scaled_down and not item.is_being_scaled_down
            is_lifted = is_given_up and not item.spec.unschedulable
            (self.opened_by_autoscaler.add if is_lifted else self.opened_by_autoscaler.discard)(uid)
        self.remove(kind, uid)
        self._uids[kind].add(uid)
        if kind == "Pod":
            self._add_pod(item)
        elif kind == "Node":
            self.nodes[uid] = item
        elif kind == "Namespace":
            self.namespaces[uid] = item
        elif self._holds_all or uid in self._owner_uids:
            self.owners[uid] = item

    def remove(self, kind: str, uid: str) -> None:
        self._uids[kind].discard(uid)
        for objects in (self.nodes, self.namespaces, self.owners):
            objects.pop(uid, None)
        self._owner_by_unbound_pod.pop(uid, None)
        if pod := self._pods.pop(uid, None):
            self._on_node.get(pod.spec.node_name, set()).discard(uid)
            self._children[pod.owner.uid if pod.owner else ""].discard(uid)

    def pod(self, uid: str) -> Object | None:
        return self._pods.get(uid)

    def has_left(self, uid: str) -> bool:
        """Whether one of the plan's pods is gone or terminating."""
        return uid not in self._pods or self._pods[uid].is_leaving

    def has_successor(self, move: Move) -> bool:
        """Whether another pod now bears the name."""
        uid = self._uid_by_name.get((move.namespace, move.pod))
        return uid != move.uid and uid in self._pods

    def pods_of(self, owner_uid: str | None) -> Iterable[Object]:
        return (self._pods[uid] for uid in self._children.get(owner_uid or "", ()))

    def pods_using(self, node: str) -> list[Object]:
        """Those that keep one of the plan's cordoned nodes from being empty."""
        return [pod for uid in self._on_node[node] if (pod := self._pods[uid]).keeps_node_in_use]

    def uids_of(self, owner_uid: str | None) -> frozenset[str]:
        return frozenset(self._children.get(owner_uid or "", ()))

    def unbound_pods(self) -> Counter[str | None]:
        """Counted by owner UID."""
        return Counter(self._owner_by_unbound_pod.values())

    def shortfall(self, owner_uid: str | None) -> int | None:
        """How many pods an owner has yet to make. None: it makes pods, but states no number."""
        if owner_uid in self._unwatched_owners:
            return None
        owner = self.owners.get(owner_uid or "")
        if owner is None or owner.is_leaving or owner.spec.suspend:
            return 0
        if owner.spec.replicas is None:
            return 0 if owner.is_true("Complete") or owner.is_true("Failed") else None
        live = sum(pod.is_live for pod in self.pods_of(owner_uid))
        return max(0, owner.spec.replicas - live)

    def _add_pod(self, pod: Object) -> None:
        meta, owner = pod.metadata, pod.owner
        if pod.is_live and not (pod.spec.node_name or pod.is_placeholder):
            self._owner_by_unbound_pod[meta.uid] = owner.uid if owner else None
        if (meta.namespace, meta.name) in self._names:
            self._pods[meta.uid] = pod
            self._uid_by_name[meta.namespace, meta.name] = meta.uid
        if pod.spec.node_name in self._on_node:
            self._pods[meta.uid] = pod
            self._on_node[pod.spec.node_name].add(meta.uid)
        is_followed = owner and (self._holds_all or owner.uid in self._owner_uids)
        if owner and is_followed and RELEASED not in meta.labels:
            self._pods[meta.uid] = pod
            self._children[owner.uid].add(meta.uid)
            if (owner.api_version, owner.kind) not in _OWNER_KINDS:
                self._unwatched_owners.add(owner.uid)
