"""Waiting for an evicted pod to go, and for its replacement to arrive."""

import time
from collections.abc import Container, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

from resettle.apply.executors import Attempt
from resettle.apply.lister import Lister
from resettle.apply.objects import Object
from resettle.planfile.document import Move
from resettle.sql.connection import holds

# The replacement of an unready pod may never be Ready. It gets this long to take its place, so
# that the next recheck counts it there.
PLACEMENT_SECONDS = 10.0
NO_NODE = "no-node"


class Result(NamedTuple):
    is_success: bool
    reason: str
    message: str
    replacement: Object | None = None


class _Progress(IntEnum):
    CRASHED = 0
    UNBOUND = 1
    STARTING = 2
    READY = 3


@dataclass
class Expectation:
    move: Move
    since: float  # when the wait began, on the monotonic clock
    patience: float  # seconds for the pod to go, past its grace period; then for the replacement
    earlier_pods: frozenset[str]  # UIDs that cannot be the replacement
    awaits_replacement: bool
    awaits_ready: bool = True
    mending_nodes: Sequence[Container[str]] = ()  # one must hold the node, if any are given
    shuns_spot: bool = False
    is_ours: bool = True  # False: the pod left, and no receipt says that we evicted it
    earlier_shortfall: int = 0
    node_seconds: int | None = None  # for which a move that waits for a node may do so
    gone_at: float | None = None
    unbound_since: float | None = None

    @classmethod
    def of(
        cls, attempt: Attempt, patience: float, node_seconds: int | None, awaits_ready: bool = True
    ) -> Self:
        return cls(
            attempt.move,
            since=time.monotonic(),
            patience=patience,
            earlier_pods=attempt.earlier_pods,
            awaits_replacement=attempt.awaits_replacement,
            awaits_ready=awaits_ready,
            mending_nodes=attempt.mending_nodes,
            shuns_spot=attempt.shuns_spot,
            earlier_shortfall=attempt.earlier_shortfall,
            node_seconds=node_seconds,
        )

    def look(self, lister: Lister, taken: set[str], now: float) -> Result | None:
        """The result, or None to go on waiting. Adds the replacement's UID to `taken`."""
        if old := lister.pod(self.move.uid):
            if now - self.since < old.metadata.deletion_grace_period_seconds + self.patience:
                return None
            return Result(False, "still-terminating", "the evicted pod has not gone away")
        if self.gone_at is None:
            self.gone_at = now
        if not self.awaits_replacement:
            return Result(True, "not-awaited", _NOT_AWAITED[self.move.replacement])
        return self.look_for_replacement(lister, taken, now)

    def is_overdue(self, now: float) -> bool:
        return now - (self.gone_at or now) >= self.patience

    def look_for_replacement(self, lister: Lister, taken: set[str], now: float) -> Result | None:
        shortfall = lister.shortfall(self.move.owner_uid)
        pod = self.choose(lister, taken)
        if (
            pod
            and _kind_of_owner(pod) != "StatefulSet"
            and (shortfall or 0) > self.earlier_shortfall
        ):
            pod = None  # one is still owed, so this one may have been made for a scale-up
        if pod:
            taken.add(pod.metadata.uid)
        elif shortfall == 0:
            return Result(True, "not-due", "its owner wants no replacement any more")
        if pod and not pod.spec.node_name and self.move.waits_for_node and self.node_seconds:
            self.gone_at = now  # the wait for readiness begins with a node
            self.unbound_since = self.unbound_since or now
            if now - self.unbound_since < self.node_seconds:
                return None
            group = f" of {self.move.node_group}" if self.move.node_group else ""
            message = f"no node{group} came for its replacement in {self.node_seconds} s"
            return Result(False, NO_NODE, message, pod)
        if self.awaits_ready:
            if pod and self.shuns_spot and _is_ready_on_spot(pod, lister):
                where = f"{pod.metadata.name} landed on the spot node {pod.spec.node_name}"
                message = f"{where}, in place of its workload's last pod off spot"
                return Result(False, "not-mended", message, pod)
            return self._judge(pod, self.is_overdue(now))
        is_placed = pod is not None and bool(pod.spec.node_name)
        if is_placed or now - (self.gone_at or now) >= min(self.patience, PLACEMENT_SECONDS):
            return Result(True, "not-awaited", "it was not Ready itself", pod)
        return None

    def choose(self, lister: Lister, taken: set[str]) -> Object | None:
        """Nothing tells a replacement from a pod of a scale-up, so the worst newcomer is it."""
        newcomers = [
            pod
            for pod in lister.pods_of(self.move.owner_uid)
            if not (pod.metadata.uid in self.earlier_pods or pod.metadata.uid in taken)
            and not pod.is_leaving
            and self._can_replace(pod)
        ]
        newcomers.sort(key=lambda pod: str(pod.metadata.creation_timestamp), reverse=True)
        alive = [pod for pod in newcomers if pod.status.phase != "Failed"]
        return min(alive or newcomers, key=_progress, default=None)

    def _can_replace(self, pod: Object) -> bool:
        kind = _kind_of_owner(pod)
        if kind == "StatefulSet":
            return pod.metadata.name == self.move.pod
        return kind != "DaemonSet" or pod.spec.node_name in ("", self.move.node)

    def _judge(self, pod: Object | None, is_overdue: bool) -> Result | None:
        if pod is None:
            missing = Result(False, "replacement-missing", "no replacement appeared")
            return missing if is_overdue else None
        name, node, progress = pod.metadata.name, pod.spec.node_name, _progress(pod)
        if progress == _Progress.READY:
            if self.mending_nodes and not any(node in nodes for nodes in self.mending_nodes):
                message = f"{name} landed on {node}, where it mends nothing"
                return Result(False, "not-mended", message, pod)
            return Result(True, "ready", f"{name} is Ready on {node}", pod)
        has_restarted = any(container.restart_count for container in pod.containers)
        if progress == _Progress.CRASHED or (is_overdue and has_restarted):
            return Result(False, "replacement-crashed", f"{name} crashes on {node}", pod)
        if not is_overdue:
            return None
        if pod.status.phase == "Pending":
            scheduled = pod.condition("PodScheduled")
            causes = [scheduled.message if scheduled else "", *_waiting_reasons(pod)]
            cause = "".join(f": {text}" for text in causes if text)
            return Result(False, "replacement-pending", f"{name} stays Pending{cause}", pod)
        return Result(False, "replacement-unready", f"{name} on {node} is not Ready", pod)


_NOT_AWAITED = {
    "none": "no replacement is due",
    "pending": "its replacement is expected to stay Pending",
    "scheduled": "nothing waits on its replacement",
}


def _kind_of_owner(pod: Object) -> str | None:
    return pod.owner.kind if pod.owner else None


def _waiting_reasons(pod: Object) -> list[str]:
    return [each.state.waiting.reason for each in pod.containers if each.state.waiting]


def _is_ready_on_spot(pod: Object, lister: Lister) -> bool:
    nodes = (node.metadata for node in lister.nodes.values())
    labels = (each for n in nodes if n.name == pod.spec.node_name for each in n.labels.items())
    return _progress(pod) == _Progress.READY and any(holds("marks_spot", *each) for each in labels)


def _progress(pod: Object) -> _Progress:
    if pod.is_true("Ready") or pod.status.phase == "Succeeded":
        return _Progress.READY
    if pod.status.phase == "Failed" or "CrashLoopBackOff" in _waiting_reasons(pod):
        return _Progress.CRASHED
    return _Progress.STARTING if pod.spec.node_name else _Progress.UNBOUND
