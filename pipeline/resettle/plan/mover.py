"""Whether one pod can move for one goal, and by which action."""

from collections.abc import Iterator

from resettle.model.arrays import Ints, Mask
from resettle.plan import refusals
from resettle.plan.actions import SURGE, Action
from resettle.plan.appraisal import Appraiser
from resettle.plan.goals import Goal
from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.refusal import Reason, Refusal


class MustWaitError(Exception):
    """The goal's next move belongs in a later wave."""


class Mover:
    def __init__(self, state: PlanState) -> None:
        self._state, self.appraiser, self.trial = state, Appraiser(state), state.trial
        self._always_surges = state.database.policy.settings.surge.when == "always"

    def forbidden(self, goal: Goal, pod: int) -> Refusal | None:
        """Why the pod may not move by any action, wherever it would land."""
        found = [self._hindrance(goal, pod, action) for action in self._actions(goal, pod)]
        return refusals.furthest([*filter(None, found)]) if all(found) else None

    def step(self, goal: Goal, pod: int, *, may_wait: bool = False) -> Step | Refusal:
        """With `may_wait`, raises MustWaitError where this wave has used up what the move needs."""
        found: list[Refusal] = []
        for action in self._actions(goal, pod):
            refusal = self._hindrance(goal, pod, action)
            if refusal is None:
                if may_wait:
                    self._wait_if_due(goal, pod, action)
                outcome = self.appraiser.appraise(goal, pod, action)
                if isinstance(outcome, Step):
                    return outcome
                refusal = outcome if action.disrupts else refusals.of_surge(outcome)
                if action.disrupts and not refusal.lacks_room:
                    return refusal  # nothing that a surge is needed for
            found.append(refusal)
        return refusals.furthest(found)

    def stranding_step(self, goal: Goal, pod: int) -> Step | Refusal:
        """An eviction whose replacement will stay Pending."""
        if refusal := self._hindrance(goal, pod, goal.action):
            return refusal
        self._wait_if_due(goal, pod, goal.action)
        return self.appraiser.without_landing(goal, pod, goal.action)

    def in_full(self, goal: Goal, refusal: Refusal) -> Refusal:
        """With all else that stands in the way of the action that is nearest to being allowed."""
        if (pod := refusal.pod) is None or self._state.is_evicted[pod]:
            return refusal
        if refusal.reason in (Reason.NO_GAIN, Reason.NO_PLACE) and not self.forbidden(goal, pod):
            return refusal
        ways = []
        for action in self._actions(goal, pod):
            found = list(self._hindrances(goal, pod, action))
            if not {Reason.CAP, Reason.UNKNOWN} & {each.reason for each in found}:
                outcome = self.appraiser.appraise(goal, pod, action)
                found += [outcome] if isinstance(outcome, Refusal) else []
            ways.append(found)
        nearest = min(ways, key=len)
        return refusals.combined(nearest)._replace(pod=pod) if nearest else refusal

    def try_move(self, goal: Goal, pod: int) -> Refusal | None:
        if isinstance(outcome := self.step(goal, pod), Refusal):
            return outcome
        self._state.apply(outcome)
        return None

    def possible(self, goal: Goal) -> Ints:
        return self._state.scope.now_or_later(goal, goal.pods[~self._state.is_evicted[goal.pods]])

    def movable(self, goal: Goal, pods: Ints) -> Mask:
        return self._state.evictability.movable(goal.first, pods)

    def unpredictable(self, pod: int) -> Refusal | None:
        return self._state.evictability.unpredictable.get(pod)

    def share_a_limit(self, pods: Ints) -> bool:
        """Whether some of them have one budget or one owner, and so may have to go in turn."""
        budgets = filter(None, map(self._state.budgets.budget, pods.tolist()))
        shared = [*budgets, *self._state.cluster.pods.owner[pods].tolist()]
        return len(set(shared)) < len(shared)

    def _actions(self, goal: Goal, pod: int) -> tuple[Action, ...]:
        """In the order to try them."""
        state = self._state
        if goal.action.is_replaced and (is_surged := state.scope.is_surged(pod)) is not None:
            return (SURGE if is_surged else goal.action,)
        if not (goal.action.is_replaced and state.availability.can_surge(pod)):
            return (goal.action,)
        is_first = self._always_surges or state.availability.is_last(pod)
        return (SURGE, goal.action) if is_first else (goal.action, SURGE)

    def _hindrance(self, goal: Goal, pod: int, action: Action) -> Refusal | None:
        return next(self._hindrances(goal, pod, action), None)

    def _hindrances(self, goal: Goal, pod: int, action: Action) -> Iterator[Refusal]:
        state = self._state
        yield from state.evictability.refusals(goal.first, pod, action)
        if not (action.disrupts or state.availability.can_surge(pod)):
            why = state.availability.why_no_surge(pod)
            yield Refusal(Reason.PROTECTED, f"it can no longer be surged: {why}", "plan again")
        has_budget = state.budgets.budget(pod) is not None
        yield from state.availability.refusals(pod, action, has_budget, self._may_strand(goal, pod))
        yield from state.evictability.capped(goal.first, pod)
        yield from state.budgets.refusals(pod, action)

    def _may_strand(self, goal: Goal, pod: int) -> bool:
        return goal.may_strand and self._state.scope.may_strand(pod)

    def _wait_if_due(self, goal: Goal, pod: int, action: Action) -> None:
        state = self._state

        def is_at_limit(going: int) -> bool:
            is_hurt = state.availability.is_hurt(pod, self._may_strand(goal, pod), going)
            return state.availability.is_last(pod, going) or (
                is_hurt and not state.budgets.budget(pod)
            )

        if state.scope.must_wait(pod, action, is_at_limit) or state.budgets.must_wait(pod, action):
            raise MustWaitError
