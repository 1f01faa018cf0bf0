"""Choosing the pod that goes next for a goal."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from functools import partial

import numpy as np

from resettle.model.arrays import among
from resettle.plan import refusals
from resettle.plan.benefits import Benefits
from resettle.plan.goals import Goal
from resettle.plan.mover import Mover
from resettle.plan.ordering import Turn
from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.plan.together import Together
from resettle.refusal import Refusal

# Once this many siblings in like places have been refused, the rest are not tried.
TRIES_AMONG_SIBLINGS = 3
MOST_NEIGHBOURS = 10  # that leave a node for a pod that could go itself, if another node took it


class _Siblings:
    """The refusals of pods that fare alike."""

    def __init__(self) -> None:
        self._by_node: dict[Hashable, dict[int, Refusal]] = defaultdict(dict)

    def known(self, alike: Hashable, node: int) -> Refusal | None:
        found = self._by_node[alike]
        is_enough = len(found) >= TRIES_AMONG_SIBLINGS
        return found.get(node) or (next(reversed(found.values())) if is_enough else None)

    def add(self, alike: Hashable, node: int, refusal: Refusal) -> None:
        if not self.known(alike, node):
            self._by_node[alike][node] = refusal


class Chooser:
    def __init__(
        self, state: PlanState, mover: Mover, together: Together, turns: list[Turn]
    ) -> None:
        self._state, self._cluster = state, state.cluster
        self._mover, self._together = mover, together
        self._most_neighbours = max(MOST_NEIGHBOURS, state.database.policy.settings.move_bystanders)
        self._benefits = Benefits(state.agenda, state.cluster)
        self._open_choices = Counter(group for goal, group in turns if not goal.names_its_pod)
        self._tried: dict[Goal, dict[int, tuple[int, Refusal]]] = defaultdict(dict)

    def begin_round(self) -> None:
        """Where pods clash in pairs, one that was refused is tried again only now."""
        self._tried.clear()

    def next_steps(self, goal: Goal, group: int) -> list[Step]:
        """One, or several that help only together. With none, the goal is told why."""
        tried = self._tried[goal] if goal.has_sides and not goal.may_strand else {}
        siblings = _Siblings()
        for pod, benefit, others in self._candidates(goal, group, tried):
            if pod in tried:
                continue
            if len(companions := goal.companions(pod)) > 1:
                too_many = self._too_many(goal, pod, len(companions), tried)
                outcome = too_many or self._together.all_of(goal, companions)
            else:
                companions = np.array([pod])
                outcome = self._alone(goal, pod, siblings, (benefit, others))
            if isinstance(outcome, list):
                return outcome
            for each in companions.tolist():
                if each == pod or not goal.is_about(each):
                    tried[each], self._state.refused[each] = (benefit, outcome), outcome
        goal.refused = {pod: refusal for pod, (_, refusal) in tried.items()}
        if tried:
            goal.refusal = max(tried.values(), key=_how_telling)[1]
        elif self._state.is_evicted[goal.pods].any():
            goal.refusal = refusals.ALREADY_MOVED
        else:
            goal.refusal = self._state.scope.exclusion(goal)
        step = self._stranding_step(goal, list(goal.refused.values())) if goal.may_strand else None
        return [step] if step else []

    def _too_many(
        self, goal: Goal, pod: int, count: int, tried: dict[int, tuple[int, Refusal]]
    ) -> Refusal | None:
        """A node is not cleared of many pods for a few whose only trouble is to find another."""
        few = goal.alternatives(pod) if count > self._most_neighbours else []
        if not few or not all(each in tried and tried[each][1].may_wait_pending for each in few):
            return None
        why = f"{count} neighbours are too many to leave instead, unless resettle.moveBystanders is"
        for each in few:
            benefit, own = tried[each]
            refusal = own._replace(message=f"{own.message}, and its {why} at least that")
            tried[each], self._state.refused[each] = (benefit, refusal), refusal
        return refusal

    def _alone(
        self, goal: Goal, pod: int, siblings: _Siblings, benefits: Hashable
    ) -> list[Step] | Refusal:
        alike, node = (self._likeness(goal, pod), benefits), self._cluster.pods.node.item(pod)
        outcome = siblings.known(alike, node) or self._mover.step(goal, pod, may_wait=True)
        if isinstance(outcome, Step):
            return [outcome]
        if (refusal := self._mover.forbidden(goal, pod)) is None:
            siblings.add(alike, node, refusal := outcome)
        if refusal.may_wait_pending:
            self._state.unplaceable.add(pod)
        return refusal._replace(pod=pod)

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

    def _candidates(
        self, goal: Goal, group: int, tried: Collection[int]
    ) -> Iterator[tuple[int, int, int]]:
        """Best first: of most help to this goal, then to the group's others, then least missed."""
        state = self._state
        pods = state.scope.now(goal, goal.pods[~state.is_evicted[goal.pods]])
        if goal.names_its_pod:
            yield from ((pod, 1, 0) for pod in pods.tolist())
            return
        if tried:
            pods = pods[~among(pods, np.array(sorted(tried)))]
        own = goal.benefit(pods, partial(self._mover.movable, goal))
        pods, own = pods[own > 0], own[own > 0]
        is_alone = goal.ties_workloads and self._open_choices[group] == 1
        others = own * 0 if is_alone else self._benefits.beyond(goal.measure, pods)
        first = own + others if goal.has_sides else own
        loss, is_top = self._cluster.pods.loss_rank, first == first.max(initial=0)
        # One of the first mostly serves, so the rest are sorted only if none does.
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


def _how_telling(tried: tuple[int, Refusal]) -> tuple[int, int]:
    """Of the pods that would have helped most, the one that got furthest speaks for the goal."""
    return tried[0], refusals.PROGRESS.index(tried[1].reason)
