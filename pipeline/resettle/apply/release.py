"""Taking a pod from its ReplicaSet, and handing it back. All that is needed stands on the pod."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from resettle.apply.eviction import interpret
from resettle.apply.objects import PLAN, RELEASED, Object, OwnerReference
from resettle.apply.patcher import Patch, Patcher, pods_in
from resettle.errors import ResettleError

HASH = "pod-template-hash"
KEPT_HASH, RELEASED_AT = "resettle.io/pod-template-hash", "resettle.io/released-at"
_COST, _LOWEST_COST = "controller.kubernetes.io/pod-deletion-cost", str(-(2**31) + 1)
SHRINK_SECONDS = 10.0  # for a ReplicaSet to delete the pod that it has too many


def release_patch(pod: Object, deployment: OwnerReference, plan: str, stamp: str) -> Patch:
    """The ReplicaSet drops its own reference. Ours is no controller's: it only has the pod
    collected with its Deployment, and keeps Argo CD from pruning it."""
    owner = {"apiVersion": deployment.api_version, "kind": deployment.kind}
    return {
        "metadata": {
            "labels": {HASH: None, RELEASED: "true"},
            "annotations": {KEPT_HASH: pod.metadata.labels[HASH], PLAN: plan, RELEASED_AT: stamp},
            "ownerReferences": [owner | {"name": deployment.name, "uid": deployment.uid}],
        }
    }


def is_released(pod: Object, stamp: str | None) -> bool:
    """By the release that bears this stamp, and not by a later one."""
    return RELEASED in pod.metadata.labels and pod.metadata.annotations.get(RELEASED_AT) == stamp


def hand_back(
    patcher: Patcher, pod: Object, check_pause: Callable[[], None], spare_uid: str | None = None
) -> bool:
    """Undo a release. False if the pod has gone instead.

    Its ReplicaSet then has one pod too many, and is told which to delete: `spare_uid`, or else
    its youngest.
    """
    if not (revision := pod.metadata.annotations.get(KEPT_HASH)):
        raise ResettleError(f"it has lost its annotation {KEPT_HASH}")
    released = _ReleasedPod(patcher, pod, revision)
    if not (now := released.rejoin(spare_uid)):
        return False
    # The marks stay until the pod is adopted: a rollout may delete the ReplicaSet before that.
    adopter = released.adopter()
    if now.is_finished or (not adopter and released.is_orphan(now)):
        check_pause()
        released.evict(now)
        return False
    if adopter and not _controller_uid(now):
        raise ResettleError(f"ReplicaSet {adopter.metadata.name} has yet to adopt it")
    return released.unmark(now)


@dataclass(frozen=True)
class _ReleasedPod:
    _patcher: Patcher
    _pod: Object  # as it was found
    _revision: str

    def adopter(self) -> Object | None:
        """The ReplicaSet that takes the pod in once it has its hash."""
        labels = self._pod.metadata.labels | {HASH: self._revision}
        found = (each for each in self._replica_sets() if _selector(each).items() <= labels.items())
        return max(found, key=self._shares_its_deployment, default=None)

    def rejoin(self, spare_uid: str | None) -> Object | None:
        """Put the hash back, if a ReplicaSet would take the pod. None if the pod has gone."""
        if self._pod.is_finished or not (adopter := self.adopter()):
            return self._pod
        if not adopter.spec.replicas and (name := self._short_deployment(self._pod, needed=1)):
            raise ResettleError(
                f"its ReplicaSet would delete it, and Deployment {name} has no available pod"
            )
        if spare := self._spare(adopter, spare_uid):
            self._set_cost(spare, _LOWEST_COST)
        deadline = time.monotonic() + SHRINK_SECONDS
        now = self._patch({"labels": {HASH: self._revision}})
        while now and (adopter := self.adopter()):
            has_shrunk = len(self._live_pods(adopter)) <= (adopter.spec.replicas or 0)
            now = self._patch(None)
            if (now and _controller_uid(now) and has_shrunk) or time.monotonic() > deadline:
                break
            time.sleep(0.1)
        if spare:  # it is still there if a worse pod went in its place
            cost = spare.metadata.annotations.get(_COST)
            self._set_cost(spare, None if cost == _LOWEST_COST else cost)
        return now

    def is_orphan(self, now: Object) -> bool:
        """Not if someone has relabelled the pod out of its ReplicaSet: then it is theirs."""
        has_replica_set = any(map(self._shares_its_deployment, self._replica_sets()))
        return bool(_deployments(now)) and not has_replica_set

    def evict(self, now: Object) -> None:
        """No ReplicaSet would take it, so its surge can only be finished."""
        if name := self._short_deployment(now):
            raise ResettleError(
                f"its ReplicaSet is gone, and it stays while Deployment {name} is short "
                "of available pods"
            )
        meta = now.metadata
        guard = {"uid": meta.uid, "resourceVersion": meta.resource_version}
        body: Patch = {"apiVersion": "policy/v1", "kind": "Eviction"}
        body |= {"metadata": {"name": meta.name}, "deleteOptions": {"preconditions": guard}}
        path = f"{pods_in(meta.namespace)}/{meta.name}/eviction"
        response = self._patcher.client.request("POST", path, body)
        if (answer := interpret(response)).kind != "evicted" and response.status != 404:
            raise ResettleError(
                f"no ReplicaSet would take it, and its eviction failed: {answer.message}"
            )

    def unmark(self, now: Object) -> bool:
        metadata: Patch = {
            "labels": {HASH: self._revision, RELEASED: None},
            "annotations": dict.fromkeys((KEPT_HASH, PLAN, RELEASED_AT)),
        }
        if owners := [{"$patch": "delete", "uid": owner.uid} for owner in _deployments(now)]:
            metadata["ownerReferences"] = owners
        return self._patch(metadata) is not None

    def _patch(self, metadata: Patch | None) -> Object | None:
        """The pod afterwards, or None if it has gone. A later release is left alone."""
        stamp = self._pod.metadata.annotations.get(RELEASED_AT)
        return self._change(self._pod, metadata, lambda now: is_released(now, stamp))

    def _set_cost(self, pod: Object, cost: str | None) -> None:
        change = {"annotations": {_COST: cost}}
        self._change(pod, change, lambda now: now.metadata.annotations.get(_COST) != cost)

    def _change(
        self, pod: Object, metadata: Patch | None, is_due: Callable[[Object], bool]
    ) -> Object | None:
        def change(now: Object) -> Patch | None:
            return (
                {"metadata": metadata} if metadata and is_due(now) and not now.is_leaving else None
            )

        meta = pod.metadata
        after = self._patcher.patch(pods_in(meta.namespace), meta.name, meta.uid, change)
        return after if after and not after.is_leaving else None

    def _spare(self, adopter: Object, uid: str | None) -> Object | None:
        others = [p for p in self._live_pods(adopter) if p.metadata.uid != self._pod.metadata.uid]
        others.sort(key=lambda p: (p.metadata.uid == uid, str(p.metadata.creation_timestamp)))
        return others[-1] if others and len(others) >= (adopter.spec.replicas or 0) else None

    def _live_pods(self, replica_set: Object) -> list[Object]:
        """Its own, and those that it is about to adopt."""
        meta, pairs = replica_set.metadata, map("=".join, _selector(replica_set).items())
        pods = self._patcher.find(pods_in(meta.namespace), labelSelector=",".join(pairs))
        return [p for p in pods if p.is_live and _controller_uid(p) in (None, meta.uid)]

    def _replica_sets(self) -> list[Object]:
        found = self._find("replicasets", labelSelector=f"{HASH}={self._revision}")
        return [each for each in found if not each.is_leaving]

    def _shares_its_deployment(self, replica_set: Object) -> bool:
        return _controller_uid(replica_set) in {owner.uid for owner in _deployments(self._pod)}

    def _short_deployment(self, now: Object, needed: float = math.inf) -> str | None:
        """The name of a serving pod's Deployment, if fewer than all, or `needed`, are available."""
        for owner in _deployments(now) if now.is_serving else ():
            for each in self._find("deployments", fieldSelector=f"metadata.name={owner.name}"):
                if each.status.available_replicas < min(each.spec.replicas or 0, needed):
                    return owner.name
        return None

    def _find(self, plural: str, **query: str) -> list[Object]:
        path = f"/apis/apps/v1/namespaces/{self._pod.metadata.namespace}/{plural}"
        return self._patcher.find(path, **query)


def _controller_uid(item: Object) -> str | None:
    return item.owner.uid if item.owner and item.owner.controller else None


def _deployments(pod: Object) -> list[OwnerReference]:
    owners = pod.metadata.owner_references
    return [owner for owner in owners if owner.kind == "Deployment" and not owner.controller]


def _selector(replica_set: Object) -> dict[str, str]:
    return dict(replica_set.spec.selector.get("matchLabels", {}))
