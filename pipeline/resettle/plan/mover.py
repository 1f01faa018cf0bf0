"""Whether one pod can move for one goal, and by which action."""

from collections.abc import Iterator

from resettle.model.arrays import Ints, Mask
from resettle.plan import refusals
from resettle.plan.actions import SURGE, Action
from resettle.plan.appraisal import Appraiser
from resettle.plan.goals import Goal
from resettle.plan.rules.cordon import is_drain
from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.refusal import Reason, Refusal


class MustWaitError(Exception):
    """The goal's next move belongs in a later wave."""


class Mover:
    def __init__(self, state: PlanState) -> None:
        self._state, self.appraiser = state, Appraiser(state)
        surge = state.database.policy.settings.surge
        self._always_surges = surge.when == "always"
        self._waits_for_nodes = bool(surge.wait_for_node_seconds)

    def forbidden(self, goal: Goal, pod: int) -> Refusal | None:
        """Why the pod may not move by any action, wherever it would land."""
        found = [self._refusal(goal, pod, action) for action in self.actions(goal, pod)]
        return refusals.furthest([*filter(None, found)]) if all(found) else None

    def step(self, goal: Goal, pod: int, *, may_wait: bool = False) -> Step | Refusal:
        """With `may_wait`, raises MustWaitError where this wave has used up what the move needs."""
        found: list[Refusal] = []
        awaits_node = is_drain(goal.first) and self._waits_for_nodes
        for action in self.actions(goal, pod):
            if refusal := self._refusal(goal, pod, action):
                found.append(refusal)
                continue
            if may_wait and self.must_wait(goal, pod, action):
                raise MustWaitError
            outcome = self.appraiser.appraise(goal, pod, action)
            if isinstance(outcome, Step):
                if not (refusal := self._state.scope.refusal(outcome)):
                    return outcome
                found.append(refusal)
            elif not action.disrupts:
                could_wait = goal.may_add_node and not self._waits_for_nodes
                found.append(refusals.of_surge(outcome, could_wait))
            elif (
                outcome.lacks_room
                or outcome is refusals.ONLY_ON_SPOT
                or (awaits_node and outcome.reason == Reason.NO_PLACE)
            ):
                found.append(outcome)
            else:
                return outcome  # nothing that a surge is needed for
        return refusals.furthest(found)

    def stranding_step(self, goal: Goal, pod: int) -> Step | Refusal:
        """An eviction whose replacement will stay Pending."""
        if refusal := self._refusal(goal, pod, goal.action):
            return refusal
        if self.must_wait(goal, pod, goal.action):
            raise MustWaitError
        return self.appraiser.without_landing(goal, pod, goal.action)

    def possible(self, goal: Goal, pods: Ints) -> Ints:
        return self._state.scope.now_or_later(goal, pods[~self._state.is_evicted[pods]])

    def movable(self, goal: Goal, pods: Ints) -> Mask:
        return self._state.evictability.movable(goal.first, pods)

    def share_a_limit(self, pods: list[int]) -> bool:
        """Whether some of them have one budget or one owner, and so may have to go in turn."""
        budgets = filter(None, map(self._state.budgets.budget, pods))
        shared = [*budgets, *self._state.cluster.pods.owner[pods].tolist()]
        return len(set(shared)) < len(shared)

    def actions(self, goal: Goal, pod: int) -> tuple[Action, ...]:
        """In the order to try them."""
        state = self._state
        if goal.action.is_replaced and (is_surged := state.scope.is_surged(pod)) is not None:
            return (SURGE if is_surged else goal.action,)
        if not (goal.action.is_replaced and state.availability.can_surge(pod)):
            return (goal.action,)
        is_first = self._always_surges or state.availability.is_needed(pod)
        return (SURGE, goal.action) if is_first else (goal.action, SURGE)

    def _refusal(self, goal: Goal, pod: int, action: Action) -> Refusal | None:
        return next(self.refusals(goal, pod, action), None)

    def refusals(self, goal: Goal, pod: int, action: Action) -> Iterator[Refusal]:
        state = self._state
        yield from state.evictability.refusals(goal.first, pod, action)
        if not (action.disrupts or state.availability.can_surge(pod)):
            why = state.availability.why_no_surge(pod)
            yield Refusal(Reason.PROTECTED, f"it can no longer be surged: {why}", "plan again")
        has_budget = state.budgets.budget(pod) is not None
        yield from state.availability.refusals(
            pod,
            action,
            has_budget,
            self._may_strand(goal, pod),
            goal.allows_downtime,
            is_drain(goal.first),
        )
        yield from state.evictability.capped(goal.first, pod)
        yield from state.budgets.refusals(pod, action)

    def _may_strand(self, goal: Goal, pod: int) -> bool:
        return goal.may_strand and self._state.scope.may_strand(pod)

    def must_wait(self, goal: Goal, pod: int, action: Action) -> bool:
        state = self._state

        def is_at_limit(going: int) -> bool:
            is_hurt = state.availability.is_hurt(pod, self._may_strand(goal, pod), going)
            return state.availability.is_last(pod, going) or (
                is_hurt and not state.budgets.budget(pod)
            )

        return (
            state.scope.must_wait(pod, action, is_at_limit)
            or state.budgets.must_wait(pod, action)
            or state.availability.must_wait(pod, action)
        )
