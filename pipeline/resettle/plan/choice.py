"""Choosing the pod that goes next for a goal."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from resettle.model.arrays import Ints
from resettle.plan import refusals
from resettle.plan.goals import Goal
from resettle.plan.measures import Measure
from resettle.plan.mover import Mover
from resettle.plan.ordering import Turn
from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.refusal import Refusal

# Once this many siblings in like places, or pods of one crowd, have found no place,
# the rest are not tried.
TRIES_AMONG_SIBLINGS = 3
# A pod in a clash that has found no node this often is left until the waves have run dry.
TRIES_IN_A_ROUND = 3


class Chooser:
    def __init__(self, state: PlanState, mover: Mover, turns: list[Turn]) -> None:
        self._state, self._cluster, self._mover = state, state.cluster, mover
        self._open_choices = Counter(group for goal, group in turns if not goal.names_its_pod)
        self._unplaced: dict[int, list[Refusal]] = defaultdict(list)

    def begin_round(self) -> None:
        self._unplaced.clear()

    def next_step(self, goal: Goal, group: int, failed: dict[int, Refusal]) -> Step | None:
        """`failed` has the pods that need no second try, and gains those that fail now."""
        tries: Counter[Hashable] = Counter()
        known: dict[Hashable, Refusal] = {}
        tried: list[tuple[int, Refusal]] = []
        staying: Counter[Hashable] = Counter()
        unplaced = self._unplaced if goal.has_sides and not goal.may_strand else defaultdict(list)
        for pod, pressure, others in self._candidates(goal, group):
            crowd = goal.crowd_of(pod)
            if crowd is not None and staying[crowd] >= TRIES_AMONG_SIBLINGS:
                continue
            if pod not in failed and len(unplaced.get(pod, ())) >= TRIES_IN_A_ROUND:
                failed[pod] = unplaced[pod][-1]
            if pod not in failed:
                alike = self._likeness(goal, pod), pressure, others
                here = (alike, self._cluster.pods.node.item(pod))
                refusal = self._mover.forbidden(goal, pod)
                if refusal is None and (here in known or tries[alike] >= TRIES_AMONG_SIBLINGS):
                    refusal = known.get(here) or known[alike]
                if refusal is None:
                    outcome = self._mover.step(goal, pod, may_wait=True)
                    if isinstance(outcome, Step):
                        return outcome
                    refusal = known[here] = known[alike] = outcome
                    tries[alike] += 1
                failed[pod] = refusal._replace(pod=pod)
                if refusal.may_wait_pending:
                    unplaced[pod].append(failed[pod])
            if crowd is not None and failed[pod].may_wait_pending:
                staying[crowd] += 1
            self._state.refused[pod] = failed[pod]
            tried.append((pressure, failed[pod]))
        goal.refusal, goal.refused = _most_telling(tried), failed
        if not tried and self._state.is_evicted[goal.pods].any():
            goal.refusal = refusals.ALREADY_MOVED
        return self._stranding_step(goal, [each for _, each in tried]) if goal.may_strand else None

    def _stranding_step(self, goal: Goal, tried: list[Refusal]) -> Step | None:
        """An eviction whose replacement will stay Pending."""
        for refusal in tried:
            pod = refusal.pod
            if pod is None or not (refusal.may_wait_pending and self._state.scope.may_strand(pod)):
                continue
            if goal.needs_pending(pod, self._state.unplaced()):
                if isinstance(outcome := self._mover.stranding_step(goal, pod), Step):
                    return outcome
                goal.refusal = outcome._replace(pod=pod)
                goal.refused[pod] = self._state.refused[pod] = goal.refusal
        return None

    def _candidates(self, goal: Goal, group: int) -> Iterator[tuple[int, int, int]]:
        """Best first: most pressed by this goal, then by the group's others, then least missed."""
        state = self._state
        pods = state.scope.now(goal, goal.suspects[~state.is_evicted[goal.suspects]])
        if goal.names_its_pod:
            yield from ((pod, 1, 0) for pod in pods.tolist())
            return
        own = goal.pressure(pods, partial(self._mover.movable, goal))
        pods, own = pods[own > 0], own[own > 0]
        others = np.zeros(len(pods), np.int64)
        for other in self._related(goal, group, pods):
            others += other.pressure(pods)
        first = own + others if goal.has_sides else own
        loss, is_top = self._cluster.pods.loss_rank, first == first.max(initial=0)
        # One of the most pressed mostly serves, so the rest are sorted only if none does.
        for tier in map(np.flatnonzero, (is_top, ~is_top)):
            for at in tier[np.lexsort((loss[pods[tier]], -others[tier], -first[tier]))].tolist():
                yield pods.item(at), own.item(at), others.item(at)

    def _likeness(self, goal: Goal, pod: int) -> Hashable:
        """Equal for siblings in like places."""
        if goal.names_its_pod:
            return None
        cluster = self._cluster
        replacement = cluster.equivalence_class(cluster.pods.replacement(pod))
        return cluster.pods.shape_id.item(pod), replacement, goal.place_of(pod)

    def _related(self, goal: Goal, group: int, pods: Ints) -> list[Measure]:
        """The measures of other goals that these pods bear on."""
        if goal.ties_workloads and self._open_choices[group] == 1:
            return []
        agenda, known = self._state.agenda, self._cluster.pods
        places = known.shape_id[pods] * (self._cluster.nodes.count + 1) + known.node[pods]
        _, examples = np.unique(places, return_index=True)
        touched = chain(*map(agenda.touched_by, pods[examples].tolist()))
        return [
            measure
            for measure in dict.fromkeys(touched)
            if measure is not goal.measure
            and any(other.ties_workloads for other in agenda.goals_of.get(measure, ()))
        ]


def _most_telling(tried: list[tuple[int, Refusal]]) -> Refusal:
    """Of the pods that would have helped most, the refusal of the one that got furthest."""
    if not tried:
        return refusals.NO_CANDIDATE
    return max(tried, key=lambda each: (each[0], refusals.PROGRESS.index(each[1].reason)))[1]
