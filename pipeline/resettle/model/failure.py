"""What if nodes fail or go: pods are lost, controllers make new ones, the scheduler places them."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import NOWHERE, Mask, has_any
from resettle.model.controllers import Controllers, Member
from resettle.model.parked import Parked
from resettle.model.pending import ROOM, why_pending
from resettle.model.playout import Playout
from resettle.model.queue import ChoiceMattersError
from resettle.model.scheduler import Scheduler
from resettle.refusal import Refusal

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


class State(IntEnum):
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
    group: str | None = None  # which adds the node that it waits for


def play_out(
    scheduler: Scheduler,
    controllers: Controllers,
    lost: Mask,
    removed: Mask,
    waiting: Sequence[int] = (),
) -> Iterator[dict[int, Fate]]:
    """The fate of each pod that is lost or among the `waiting`. The model is left as it was.

    Where room runs out, it is played a second time, with the pods that have least of it last.
    The fates are then given again, with any further pods at risk.
    """
    cluster, tight = scheduler.cluster, set[Hashable]()
    with cluster.what_if():
        cluster.nodes.change(lost=lost, removed=removed)
        changes, fates = cluster.nodes.changes, None
        with cluster.what_if(), suppress(ChoiceMattersError):
            fates = Failure(scheduler, controllers).play_unscored(waiting)
        if fates is None:
            (first := Failure(scheduler, controllers)).play(waiting)
            tight, at_risk = first.contest(fates := first.fates())
            fates = _with_risk(fates, at_risk)
    yield fates
    if tight:
        with cluster.what_if():
            cluster.nodes.changes = changes
            (second := Failure(scheduler, controllers, tight)).play(waiting)
            at_risk = {
                pod
                for pod in first.rows.keys() & second.rows.keys()
                if (fates[pod].state in (State.PLACED, State.UNKNOWN))
                != (second.node_of(pod) != NOWHERE)
            }
        yield _with_risk(fates, at_risk)


def _with_risk(fates: dict[int, Fate], pods: set[int]) -> dict[int, Fate]:
    new = [pod for pod in pods if not fates[pod].is_at_risk]
    return fates | {pod: fates[pod]._replace(is_at_risk=True) for pod in new}


class Failure(Playout):
    """It belongs inside a what-if of the cluster."""

    def __init__(
        self, scheduler: Scheduler, controllers: Controllers, last: Container[Hashable] = ()
    ) -> None:
        """Of one priority, the equivalence classes in `last` arrive after all others."""
        super().__init__(scheduler, controllers)
        self._last = last
        self._late: dict[int, Refusal] = {}
        self._undeleted: set[int] = set()
        self._is_parked: Callable[[int], bool] = Parked(scheduler).has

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

    def play_unscored(self, waiting: Sequence[int]) -> dict[int, Fate] | None:
        """The fates of a few rows on a large cluster, where any node will do for each."""
        cluster, changes = self._cluster, self._cluster.nodes.changes
        gone = cluster.ledger.rows_on(changes.lost | changes.removed)
        rows = [*waiting, *(cluster.pods.replacement(cluster.pods.pod_of(row)) for row in gone)]
        if 2 * len(rows) > cluster.nodes.listed or cluster.nominated or self._interact(rows):
            return None
        self._is_parked = lambda row: False  # so few are soon tried
        with self._scheduler.queue.unscored(len(rows)):
            self.play(waiting)
        return self.fates()

    def _interact(self, rows: list[int]) -> bool:
        """Whether one's landing could bear on another's places, on other nodes than its own."""
        cluster, constraints = self._cluster, self._cluster.constraints
        minding: dict[int | None, set[int]] = defaultdict(set)  # by selector
        for row in rows:
            for each in constraints.spreads(
                row, cluster.specs[row], cluster.profile(row), hard=True
            ):
                minding[each.selector_id].add(row)
            for term in constraints.terms_of(row):
                is_local = term.is_anti and cluster.nodes.topology(term.topology_key).widest == 1
                if term.weight is None and not is_local:
                    minding[term.incoming_selector_id].add(row)
        return None in minding or any(
            minding[selector] != {row}
            for row in rows
            for selector in cluster.pods.selectors(row).intersection(minding)
        )

    def fates(self) -> dict[int, Fate]:
        known: dict[Hashable, Refusal] = {}
        return {
            pod: Fate(
                *self._fate(pod, known),
                pod in self.lost,
                self.lost.get(pod),
                group=self.supplier(pod),
            )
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
            if has_any(allowed := filters.but_for_room(row)) and not has_any(allowed & roomy):
                if own := [pod for pod in pods if self.node_of(pod) != NOWHERE]:
                    placed[alike] = own
                if own := [p for p in pods if (r := fates[p].refusal) and r.reason == ROOM]:
                    starved.append((own, allowed))
        tight = set(placed) if len(classes) > 1 else set()
        return tight, self._rivalry(placed, starved) if placed and starved else set()

    def _rivalry(
        self, placed: dict[Hashable, list[int]], starved: list[tuple[list[int], Mask]]
    ) -> set[int]:
        """The starved pods that would have had a place had they come first, and who took it."""
        cluster, ledger = self._cluster, self._cluster.ledger
        kinds = {alike: kind for kind, alike in enumerate(placed)}
        pods = np.concatenate(list(placed.values()))
        kind = np.repeat(np.arange(len(placed)), [len(own) for own in placed.values()])
        rows = np.array([self.rows[pod] for pod in pods.tolist()])
        nodes, priority = ledger.bound_node[rows], cluster.pods.priority[rows]
        at_risk, is_rival = set[int](), np.zeros(len(pods), np.bool_)
        with ledger.what_if():
            for row in self.rows.values():
                ledger.delete(row)
            for own, allowed in starved:
                row = self.rows[own[0]]
                may_be = allowed[nodes] & (priority == cluster.pods.priority[row])
                may_be &= kind != kinds.get(cluster.equivalence_class(row), -1)
                in_the_way = np.zeros(len(placed), np.bool_)
                in_the_way[kind[may_be & self._scheduler.filters.roomy(row)[nodes]]] = True
                if in_the_way.any():
                    at_risk.update(own)
                    is_rival |= may_be & in_the_way[kind]
        return at_risk.union(pods[is_rival].tolist())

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

    def _unplaced(self) -> list[int]:
        """By priority. Controllers work side by side, so among equals they take turns."""
        cluster, controllers = self._cluster, self._controllers
        pods, rows = np.array([list(self.rows), list(self.rows.values())], np.int64)
        is_unplaced = cluster.ledger.bound_node[rows] == NOWHERE
        pods, rows = pods[is_unplaced], rows[is_unplaced]
        if len(pods) < 2:
            return [*pods.tolist()]
        ordinal, owner = controllers.ordinals[pods], cluster.pods.owner[pods]
        by_owner, turn = np.lexsort((pods, ordinal, owner)), np.empty(len(pods), np.int64)
        turn[by_owner] = np.arange(len(pods)) - owner[by_owner].searchsorted(owner[by_owner])
        is_last = np.zeros(len(pods), np.bool_)
        if self._last:
            is_last[:] = [cluster.equivalence_class(row) in self._last for row in rows.tolist()]
        is_later = (rows != pods) | controllers.is_new[pods]
        order = np.lexsort((pods, ordinal, turn, is_last, is_later, -cluster.pods.priority[rows]))
        return [*pods[order].tolist()]

    def _due(self) -> Iterator[list[int]]:
        waits_for_old = self._cluster.pods.waits_for_old.item
        for pod in self._unplaced():
            waits = pod in self._undeleted and waits_for_old(pod)
            is_made = pod in self.rows and not (waits or self._is_held_back(pod))
            if is_made and not self._is_parked(row := self.rows[pod]):
                yield [row]

    def _is_held_back(self, pod: int) -> bool:
        """Whether an OrderedReady StatefulSet has yet to make it."""
        member = self._controllers.members[pod]
        is_to_be_made = member.ordinal is not None and (member.is_new or pod in self.lost)
        return is_to_be_made and not all(map(self._runs, self._controllers.predecessors(member)))

    def _runs(self, member: Member) -> bool:
        if member.pod_id in self.lost or member.node_name is None:
            node = self.node_of(member.pod_id)
            return node != NOWHERE and not self._cluster.nodes.changes.lost[node]
        return member.is_ready

    def _preempted(self, member: Member, preemptor: int) -> None:
        """A row that was only placed in this failure just waits again."""
        if member.node_name is not None and member.pod_id not in self.lost:
            self._lose(member, preemptor)

    def _fate(self, pod: int, known: dict[Hashable, Refusal]) -> tuple[State, Refusal | None]:
        if pod in self.refused:
            return State.NOT_MADE if self.refused[pod] else State.WITH_NODE, self.refused[pod]
        node, doubt = self.node_of(pod), self._controllers.doubts.get(pod)
        if node != NOWHERE and self._cluster.nodes.changes.lost[node]:
            return State.PENDING, _ON_LOST_NODE
        if growth := self._scheduler.growth:
            doubt = doubt or growth.doubt(self.rows[pod])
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
