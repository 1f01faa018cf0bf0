"""What if nodes fail or go: pods are lost, controllers make new ones, the scheduler places them."""

import math
from collections import Counter
from collections.abc import Container, Hashable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import NOWHERE, Mask
from resettle.model.controllers import Controllers, Member
from resettle.model.pending import ROOM, why_pending
from resettle.model.scheduler import Scheduler
from resettle.refusal import Refusal

_NO_CONTROLLER = Refusal(
    "owner", "it has no controller to make another", "run it under a controller"
)
_NEVER_EVICTED = Refusal(
    "toleration",
    "it tolerates an unreachable node for good, so it is never replaced",
    "give its toleration a key, or tolerationSeconds",
)
_ON_LOST_NODE = Refusal(
    "toleration",
    "it tolerates an unreachable node, and is scheduled onto one",
    "narrow its tolerations",
)
_EVICTIONS_STOP = Refusal(
    "evictions-stop",
    "so many nodes are down that the node lifecycle controller evicts nothing, "
    "so it is not replaced",
    "delete the lost nodes, or taint them node.kubernetes.io/out-of-service",
)
_JOB_FAILS = Refusal(
    "job",
    "its Job fails, with more pods lost than its backoffLimit allows",
    "raise its backoffLimit, or ignore DisruptionTarget in its podFailurePolicy",
)
_HELD_BACK = Refusal(
    "ordinal",
    "its StatefulSet makes it only once the pods before it are Ready",
    "set podManagementPolicy: Parallel",
)
_LATE = Refusal(
    "deletion",
    "its replacement waits until the pod on the lost node is deleted",
    "delete the node, or taint it node.kubernetes.io/out-of-service",
)
DISK_ATTACHED = _LATE._replace(
    message="its ReadWriteOnce disk stays attached to the lost node until the old pod is deleted"
)


class State(Enum):
    PLACED = auto()
    PENDING = auto()
    NOT_MADE = auto()
    UNKNOWN = auto()
    WITH_NODE = auto()  # a daemon pod, of which no other is due


class Fate(NamedTuple):
    state: State
    refusal: Refusal | None = None  # for a placed pod, what it waits for
    is_lost: bool = False  # with its node, or to preemption
    preemptor: int | None = None
    is_at_risk: bool = False  # the order of arrival decides whether it gets a node


def play_out(
    scheduler: Scheduler,
    controllers: Controllers,
    lost: Mask,
    removed: Mask,
    waiting: Sequence[int] = (),
) -> dict[int, Fate]:
    """The fate of each pod that is lost or among the `waiting`. The model is left as it was.

    Where room runs out, it is played a second time, with the pods that have least of it last.
    """
    cluster = scheduler.cluster
    with cluster.what_if():
        cluster.nodes.change(lost=lost, removed=removed)
        with cluster.what_if():
            (first := Failure(scheduler, controllers)).play(waiting)
            fates = first.fates()
            tight, at_risk = first.contest(fates)
        if tight:
            (second := Failure(scheduler, controllers, tight)).play(waiting)
            for pod in first.rows.keys() & second.rows.keys():
                was_placed = fates[pod].state in (State.PLACED, State.UNKNOWN)
                if was_placed != (second.node_of(pod) != NOWHERE):
                    at_risk.add(pod)
    return fates | {pod: fates[pod]._replace(is_at_risk=True) for pod in at_risk}


class Failure:
    """It changes the ledger, so it belongs inside a what-if. Its records are by pod."""

    def __init__(
        self, scheduler: Scheduler, controllers: Controllers, last: Container[Hashable] = ()
    ) -> None:
        """Of one priority, the equivalence classes in `last` arrive after all others."""
        self._scheduler, self._cluster = scheduler, scheduler.cluster
        self._controllers, self._last = controllers, last
        self.rows: dict[int, int] = {}  # the row that is to be scheduled for each
        self.lost: dict[int, int | None] = {}  # and the pod that preempted each, if one did
        self.refused: dict[int, Refusal | None] = {}  # no pod is made in their place
        self._late: dict[int, Refusal] = {}
        self._charged: Counter[int] = Counter()  # the Ready pods that each budget has lost
        self._failures: Counter[str | None] = Counter()
        self._undeleted: set[int] = set()

    def play(self, waiting: Sequence[int] = ()) -> None:
        """The pods of a node that does not answer are evicted, but only someone else ends them.

        Until then they hold their affinity and their disks, and a StatefulSet waits for them.
        """
        ledger, changes = self._cluster.ledger, self._cluster.nodes.changes
        for pod in waiting:
            if self._controllers.members[pod].is_new and pod in self._controllers.refusals:
                self.refused[pod] = self._controllers.refusals[pod]
            else:
                self.rows[pod] = pod
        unevicted = self._controllers.evictions_stop(changes.lost, changes.removed)
        for row in ledger.rows_on(changes.lost | changes.removed):
            self._displace(row, unevicted)
        self.schedule()
        if left := set(self._unplaced()):
            while self._undeleted:
                ledger.delete(self._undeleted.pop())
            self.schedule()
            self._late = dict.fromkeys(left.difference(self._unplaced()), _LATE) | self._late

    def schedule(self) -> None:
        """Place what waits in `rows`, preempting as the scheduler does."""
        self._scheduler.queue.schedule(self._due, self._preempt)

    def node_of(self, pod: int) -> int:
        """Where the pod's row was placed."""
        return self._cluster.ledger.bound_node.item(self.rows[pod]) if pod in self.rows else NOWHERE

    def fates(self) -> dict[int, Fate]:
        known: dict[Hashable, Refusal] = {}
        return {
            pod: Fate(*self._fate(pod, known), pod in self.lost, self.lost.get(pod))
            for pod in sorted({*self.rows, *self.refused})
        }

    def contest(self, fates: dict[int, Fate]) -> tuple[set[Hashable], set[int]]:
        """The classes with no room for one more pod, and the pods that compete for the last."""
        cluster, filters = self._cluster, self._scheduler.filters
        classes: dict[Hashable, list[int]] = {}
        for pod, row in self.rows.items():
            classes.setdefault(cluster.equivalence_class(row), []).append(pod)
        placed, starved = dict[Hashable, list[int]](), list[tuple[list[int], Mask]]()
        for alike, pods in classes.items():
            row = self.rows[pods[0]]
            roomy, suitable = filters.roomy(row), filters.suitable(row)
            if 2 * np.count_nonzero(roomy) > np.count_nonzero(suitable):
                continue
            if (allowed := filters.but_for_room(row)).any() and not (allowed & roomy).any():
                if own := [pod for pod in pods if self.node_of(pod) != NOWHERE]:
                    placed[alike] = own
                if own := [p for p in pods if (r := fates[p].refusal) and r.reason == ROOM]:
                    starved.append((own, allowed))
        at_risk, priority = set[int](), cluster.pods.priority
        for pods, allowed in starved:
            row = self.rows[pods[0]]
            for alike, others in placed.items():
                is_rival = priority[self.rows[others[0]]] == priority[row]
                if is_rival and alike != cluster.equivalence_class(row):
                    rivals = [pod for pod in others if allowed[self.node_of(pod)]]
                    if rivals and self._would_fit(row, rivals):
                        at_risk.update(pods, rivals)
        return set(placed) if len(classes) > 1 else set(), at_risk

    def _would_fit(self, row: int, rivals: list[int]) -> bool:
        """Whether it would have a place, had it come before all that now share a rival's node."""
        nodes = {self.node_of(pod) for pod in rivals}
        with self._cluster.ledger.what_if():
            for pod in [pod for pod in self.rows if self.node_of(pod) in nodes]:
                self._cluster.ledger.delete(self.rows[pod])
            return bool(self._scheduler.filters.roomy(row)[list(nodes)].any())

    def _displace(self, row: int, unevicted: Mask) -> None:
        cluster, ledger = self._cluster, self._cluster.ledger
        node, member = ledger.bound_node.item(row), self._member(row)
        is_removed = cluster.nodes.changes.removed[node]
        if member is None or member.belongs_to_node:
            if is_removed:
                ledger.delete(row)
            if member and member.is_daemon:
                self.lost[member.pod_id], self.refused[member.pod_id] = None, None
        elif not is_removed and (member.is_never_evicted or unevicted[node]):
            self._lose(member, refusal=_EVICTIONS_STOP if unevicted[node] else _NEVER_EVICTED)
        else:
            self._lose(member)
            if is_removed or row == self.rows.get(member.pod_id):  # a plan's own replacement
                ledger.delete(row)
            else:
                ledger.terminate(row)
                self._undeleted.add(row)
            if member.has_attached_disk and not (
                is_removed or cluster.pods.waits_for_old[member.pod_id]
            ):
                self._late[member.pod_id] = DISK_ATTACHED

    def _member(self, row: int) -> Member | None:
        return self._controllers.members.get(self._cluster.pods.pod_of(row))

    def _lose(
        self, member: Member, preemptor: int | None = None, refusal: Refusal | None = None
    ) -> None:
        pod = member.pod_id
        self.lost[pod] = preemptor
        if member.is_ready:
            self._charged.update(self._controllers.budgets_of.get(pod, ()))
        if member.job_failures_left is not None:
            self._failures[member.owner_uid] += 1
            if self._failures[member.owner_uid] > member.job_failures_left:
                refusal = refusal or _JOB_FAILS
        if not member.has_controller:
            refusal = _NO_CONTROLLER
        if refusal := refusal or self._controllers.refusals.get(pod):
            self.refused[pod] = refusal
            self.rows.pop(pod, None)
        else:
            self.rows[pod] = self._cluster.pods.replacement(pod)

    def _unplaced(self) -> list[int]:
        """By priority. Controllers work side by side, so among equals they take turns."""
        pods, members = self._cluster.pods, self._controllers.members
        turns: Counter[int] = Counter()
        order = {}
        for pod in sorted(self.rows, key=lambda pod: (members[pod].ordinal or 0, pod)):
            if self.node_of(pod) == NOWHERE:
                row, owner = self.rows[pod], pods.owner.item(pod)
                turns[owner] += 1
                is_last = bool(self._last) and self._cluster.equivalence_class(row) in self._last
                is_later = members[pod].is_new or row != pod
                order[pod] = -pods.priority.item(row), is_later, is_last, turns[owner]
        return sorted(order, key=order.__getitem__)

    def _due(self) -> Iterator[list[int]]:
        for pod in self._unplaced():
            waits = pod in self._undeleted and self._cluster.pods.waits_for_old[pod]
            if pod in self.rows and not (waits or self._is_held_back(pod)):
                yield [self.rows[pod]]

    def _is_held_back(self, pod: int) -> bool:
        """Whether an OrderedReady StatefulSet has yet to make it."""
        member = self._controllers.members[pod]
        is_to_be_made = member.is_new or pod in self.lost
        return is_to_be_made and not all(map(self._runs, self._controllers.predecessors(member)))

    def _runs(self, member: Member) -> bool:
        if member.pod_id in self.lost or member.node_name is None:
            node = self.node_of(member.pod_id)
            return node != NOWHERE and not self._cluster.nodes.changes.lost[node]
        return member.is_ready

    def _preempt(self, row: int) -> int:
        victims = self._scheduler.preemption.by_scheduler(row, self._started, self._beyond_budget)
        for victim in victims.rows if victims else ():
            self._cluster.ledger.delete(victim)
            member = self._member(victim)
            if member and member.node_name is not None and member.pod_id not in self.lost:
                self._lose(member, self._cluster.pods.pod_of(row))
        return victims.node if victims else NOWHERE

    def _started(self, row: int) -> float:
        member = self._controllers.members.get(row)  # a replacement has only just started
        return member.started if member else math.inf

    def _beyond_budget(self, ranked: list[int]) -> set[int]:
        taken, beyond = Counter[int](), set()
        for row in ranked:
            for budget in self._controllers.budgets_of.get(self._cluster.pods.pod_of(row), ()):
                taken[budget] += 1
                if taken[budget] + self._charged[budget] > self._controllers.budgets[budget].spare:
                    beyond.add(row)
        return beyond

    def _fate(self, pod: int, known: dict[Hashable, Refusal]) -> tuple[State, Refusal | None]:
        if pod in self.refused:
            return State.NOT_MADE if self.refused[pod] else State.WITH_NODE, self.refused[pod]
        node, doubt = self.node_of(pod), self._controllers.doubts.get(pod)
        if node != NOWHERE and self._cluster.nodes.changes.lost[node]:
            return State.PENDING, _ON_LOST_NODE
        if doubt and (node != NOWHERE or doubt.reason == "claim"):
            return State.UNKNOWN, doubt
        if node != NOWHERE:
            return State.PLACED, self._late.get(pod)
        if self._is_held_back(pod):
            return State.NOT_MADE, _HELD_BACK
        alike = self._cluster.equivalence_class(self.rows[pod])
        if alike not in known:
            known[alike] = why_pending(self._scheduler, self.rows[pod])
        return State.PENDING, known[alike]
