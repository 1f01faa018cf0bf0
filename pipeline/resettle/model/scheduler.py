"""Where the replacement of an evicted pod will land."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import NOWHERE, Ints, Mask, has_any
from resettle.model.cluster import ClusterModel
from resettle.model.filters import Filters
from resettle.model.growing import GrowingNodes
from resettle.model.growth import Growth
from resettle.model.placeholders import Placeholders
from resettle.model.preemption import Preemption
from resettle.model.queue import Queue
from resettle.model.scores import Scores, sample_size
from resettle.refusal import Reason, Refusal

# On a large cluster the scheduler scores only a sample. A likely move may miss this often.
MISS_CHANCE = 0.05


class Target(NamedTuple):
    """Where a replacement should land."""

    wanted: Mask
    effect_at: Callable[[int], str]  # what is wrong with a landing there, to follow the word "it"
    steered: Mask | None = None  # the nodes that it is made to prefer

    @property
    def promised(self) -> Mask:
        return self.wanted if self.steered is None else self.wanted & self.steered


class Prediction(NamedTuple):
    best: Ints  # the nodes with the top score, among which the scheduler picks at random
    places: Mask  # the promised nodes that pass the filters
    is_certain: bool  # every node that passes them is a wanted one
    displaces: bool = False  # it fits nowhere until it has preempted placeholders


def no_place(filters: dict[str, int], *, may_wait_pending: bool = False) -> Refusal:
    remedy = "add a node that passes these filters, or loosen the rule behind them"
    message = "no node would take its replacement"
    refusal = Refusal(Reason.NO_PLACE, message, remedy, filters, may_wait_pending=may_wait_pending)
    if refusal.lacks_room:
        return refusal._replace(remedy="it needs a new node, or room on one that suits it")
    return refusal


class Scheduler:
    def __init__(self, cluster: ClusterModel) -> None:
        self.cluster = cluster
        self.filters, self.scores = Filters(cluster), Scores(cluster)
        self.queue = Queue(cluster, self.filters, self.scores)
        self.preemption = Preemption(cluster, self.filters)
        self.placeholders = Placeholders(cluster, self.filters)
        nodes = cluster.nodes
        self.growth = (
            Growth(cluster, nodes, self.filters) if isinstance(nodes, GrowingNodes) else None
        )

    def schedule(
        self,
        waiting: Callable[[], Iterable[Sequence[int]]],
        make_room: Callable[[int], int] = lambda row: NOWHERE,
    ) -> None:
        """As `Queue.schedule`, and then once more with the nodes that groups add for the rest."""
        self.queue.schedule(waiting, make_room)
        if self.growth:
            self.growth.supply(self.queue, waiting, make_room)

    def predict_beside(self, pod: int, find_target: Callable[[], Target]) -> Prediction | Refusal:
        """Whether the replacement of a pod that goes on running lands on a wanted node."""
        row = self.cluster.pods.replacement(pod)
        if not has_any(feasible := self.filters.feasible(row)):
            return self._displacing(row, find_target, feasible)
        target = find_target()
        best = self._unwanted(row, feasible, target) or self._best(row, feasible, target)
        if isinstance(best, Refusal):
            return best
        return Prediction(best, feasible & target.promised, bool(target.wanted[feasible].all()))

    def predict(
        self, pod: int, find_target: Callable[[], Target], *, is_prompt: bool = False
    ) -> Prediction | Refusal:
        """Whether the replacement of a terminating pod lands on a wanted node.

        Most controllers make the replacement while the old pod still holds its place, and it may
        be scheduled then or after the old pod has gone. Both times must turn out well.
        With `is_prompt`, one that has a place at the first need only have one at the second.
        `find_target` is costly, so it is not called for a replacement that plainly has no place.
        """
        row, early = self.cluster.pods.replacement(pod), None
        if not self.cluster.pods.waits_for_old[pod]:
            early = self.filters.feasible(row)
            if not has_any(early):
                early = None
                if has_any(self.filters.after_preemption(row)):
                    with self.without(pod):
                        late = self.filters.feasible(row)
                    return self._displacing(row, find_target, late)
        if early is None:
            with self.without(pod):
                if not has_any(late := self.filters.feasible(row)):
                    return self._displacing(row, find_target, late)
        target = find_target()
        with self.without(pod):
            late = self.filters.feasible(row)
            if not has_any(late):
                return self._no_place(row)
            if refusal := self._unwanted(row, late, target):
                return refusal
            either = late if early is None else late | early
            is_scored = early is None or not (is_prompt or target.promised[either].all())
            best = self._best(row, late, target) if is_scored else None
        if early is not None and not isinstance(best, Refusal):
            best = self._best(row, early, target)
        assert best is not None
        if isinstance(best, Refusal):
            return best
        return Prediction(best, late & target.promised, bool(target.wanted[either].all()))

    @contextmanager
    def without(self, pod: int) -> Iterator[None]:
        """What if the pod had gone, and Pending pods had taken its room?"""
        with self.cluster.ledger.what_if():
            self.cluster.ledger.delete(pod)
            self.queue.assume_after(pod)
            yield

    def _displacing(
        self, row: int, find_target: Callable[[], Target], others: Mask
    ) -> Prediction | Refusal:
        """No score sways where it preempts, and `others` may come free before its victims go."""
        if not has_any(hosts := self.placeholders.hosts(row)):
            return self._no_place(row)
        target = find_target()
        if has_any(unwanted := (hosts | others) & ~target.wanted):
            node = int(unwanted.argmax())
            message = "its replacement would take a placeholder's room, and may land on "
            message += f"{self.cluster.nodes.names[node]}, where it {target.effect_at(node)}"
            return Refusal(Reason.NO_GAIN, message, "add a node that suits it")
        return Prediction(np.flatnonzero(hosts), hosts | others, True, displaces=True)

    def _unwanted(self, row: int, feasible: Mask, target: Target) -> Refusal | None:
        if has_any(feasible & target.promised):
            return None
        node = int(feasible.argmax())
        effect = f"it {target.effect_at(node)}, as on {self.cluster.nodes.names[node]}"
        if filters := self.filters.rejections(row, target.promised):
            message = f"its replacement could only land where {effect}; "
            message += "the nodes that would help are ruled out"
            remedy = "make a node that would help pass these filters"
            return Refusal(Reason.NO_GAIN, message, remedy, filters)
        message = f"wherever its replacement landed, {effect}"
        return Refusal(Reason.NO_GAIN, message, "add a node, or loosen one of the rules")

    def _no_place(self, row: int) -> Refusal:
        filters = self.filters.rejections(row, self.cluster.nodes.all)
        if not has_any(self.filters.after_preemption(row)):
            return no_place(filters, may_wait_pending=True)
        message = "its replacement would preempt other pods"
        remedy = "add a node, or free room on one that suits it"
        return Refusal(Reason.NO_PLACE, message, remedy, filters)

    def _best(self, row: int, feasible: Mask, target: Target) -> Ints | Refusal:
        nodes = np.flatnonzero(feasible)
        totals = self.scores.total(row, nodes, target.steered)
        is_promised = target.promised[nodes]
        if not is_promised.all():
            rival = np.where(is_promised, -np.inf, totals).argmax()
            better = np.count_nonzero(totals > totals[rival])
            seen = sample_size(self.cluster.nodes.count, self.cluster.profile(row)) / len(nodes)
            if not better or (seen < 1 and (1 - seen) ** better > MISS_CHANCE):
                why = "scores only a sample of the nodes, and " if better else ""
                node = int(nodes[rival])
                return Refusal(
                    Reason.NO_GAIN,
                    f"the scheduler {why}may put its replacement on "
                    f"{self.cluster.nodes.names[node]}, where it {target.effect_at(node)}",
                    "give the pods a rule that draws them elsewhere, "
                    "or pass --scheduler-config if it differs",
                )
        best: Ints = nodes[totals == totals.max()]
        return best
