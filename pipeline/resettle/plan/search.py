"""Filling wave after wave, until no goal can be served any further."""

from collections.abc import Iterator
from itertools import chain, count
from typing import NoReturn

import numpy as np

from resettle.plan import refusals
from resettle.plan.choice import Chooser
from resettle.plan.goals import Goal
from resettle.plan.mover import Mover, MustWaitError
from resettle.plan.ordering import Turn, in_order
from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.plan.together import Together
from resettle.refusal import Reason, Refusal

# A wave that has turned away this many more moves than it took is full.
WAVE_PATIENCE = 50
# Every move shifts the scheduler's scores a little, so of very many goals that they thwart,
# each round serves a lucky few. Those goals rest once there are this many, and ten more a move.
ROUND_PATIENCE, LEFT_A_MOVE = 200, 10


class Search:
    def __init__(self, state: PlanState) -> None:
        self.state, self.mover = state, Mover(state)
        self._together = Together(state, self.mover)
        self._turns = in_order(state.agenda.goals, state.cluster)
        self._chooser = Chooser(state, self.mover, self._together, self._turns)
        self._turned_away = 0
        self._next: dict[Goal, Step] = {}  # the move of each that a wave last turned away

    def run(self) -> "Search":
        """Refused goals are tried again whenever the waves run dry, as room may have come free."""
        resting: set[Turn] = set()
        for number in count(1):
            planned, turns = len(self.state.steps), [t for t in self._turns if t not in resting]
            self._chooser.begin_round()
            while turns:
                turns = self.fill_wave(turns)
                self.state.end_wave()
            if not (moves := len(self.state.steps) - planned) and not self._detour():
                break
            if moves and number > 1 and not resting:
                resting = self._unlucky(moves)
        for turn in self._turns:
            if turn in resting and turn.goal.refusal is not refusals.ONLY_TOGETHER:
                self._refuse_anew(*turn)
        return self

    def _unlucky(self, moves: int) -> set[Turn]:
        """The goals whose pods would land badly, if they are too many to go on trying."""
        found = {
            turn
            for turn in self._turns
            if not turn.goal.names_its_pod and turn.goal.beneficiary is None
            if turn.goal.refusal and turn.goal.refusal.reason == Reason.NO_GAIN
            if turn.goal.is_open()
        }
        return found if len(found) > ROUND_PATIENCE + LEFT_A_MOVE * moves else set()

    def _refuse_anew(self, goal: Goal, group: int) -> None:
        """Later moves may have outdated its refusal, and no finding is to be given a false one."""
        if goal.is_open() and (steps := self._chooser.next_steps(goal, group)):
            pods = [*goal.refused, *(step.pod for step in steps)]
            self.state.refused |= dict.fromkeys(pods, refusals.NOT_TRIED)
            goal.refusal, goal.refused = refusals.NOT_TRIED, {}

    def _detour(self) -> bool:
        planned = len(self.state.steps)
        for step in chain.from_iterable(self.detours()):
            self.state.take(step)
            self.state.end_wave()
        return len(self.state.steps) > planned

    def detours(self) -> Iterator[list[Step]]:
        """Moves that help only one after the other, for the hard rules that are still broken."""
        for goal, _ in self._turns:
            if goal.first.is_hard and goal.is_open() and (steps := self._together.detour(goal)):
                yield steps

    def fill_wave(self, turns: list[Turn] | None = None) -> list[Turn]:
        """Take every move that can go now, and return the goals that must wait."""
        state, self._turned_away = self.state, 0
        waiting: list[Turn] = []
        waiting_rank: dict[int, int] = {}
        rest = iter(self._turns if turns is None else turns)
        for turn in rest:
            if self._turned_away > WAVE_PATIENCE + len(state.steps) - state.wave_start:
                return [*waiting, turn, *rest]
            goal, group = turn
            is_early = goal.goes_last and bool(waiting) and not waiting[0].goal.goes_last
            if goal.follows:
                later = (int(each.goal.pods[0]) for each in waiting if each.goal.names_its_pod)
                is_early |= not {*goal.follows}.isdisjoint([*state.moving(), *later])
            if is_early or goal.rank > waiting_rank.get(group, goal.rank):
                waiting.append(turn)
                continue
            try:
                self._serve(goal, group)
            except MustWaitError:
                waiting.append(turn)
                waiting_rank.setdefault(group, goal.rank)
        return waiting

    def _serve(self, goal: Goal, group: int) -> None:
        state = self.state
        if goal.beneficiary is None:
            self._wait_for_wave(goal)
            while goal.is_open() and (steps := self._chooser.next_steps(goal, group)):
                self._take(steps)
        elif goal.is_open():
            outcome = self._together.room_for(goal, goal.beneficiary)
            if isinstance(outcome, Refusal):
                goal.refusal = outcome
                return
            self._take(outcome)
            goal.moves += len(outcome)
            if goal.is_open():  # no later move may take its room
                node = state.cluster.pods.node.item(outcome[0].pod)
                state.cluster.ledger.place(goal.beneficiary, node)

    def _wait_for_wave(self, goal: Goal) -> None:
        """A move that was turned away is not judged again while the wave would still refuse it."""
        step, state = self._next.pop(goal, None), self.state
        is_due = step and not state.is_evicted[step.pod] and goal.is_open()
        if step and is_due and not state.wave.admit(step, is_trial=True):
            self._turn_away(step)

    def _turn_away(self, step: Step) -> NoReturn:
        self._turned_away += 1
        if step.goals[0].beneficiary is None and step.action.is_replaced:
            self._next[step.goals[0]] = step
        raise MustWaitError

    def _take(self, steps: list[Step]) -> None:
        """Several are all taken, in further waves if need be. A recheck takes what goes now."""
        state = self.state
        for step in steps:
            if not self._joins_wave(step):
                if len(steps) == 1 or state.scope.is_one_wave:
                    self._turn_away(step)
                state.end_wave()
                self._joins_wave(step)
            state.take(step)

    def _joins_wave(self, step: Step) -> bool:
        state, goal = self.state, step.goals[0]
        if step.together and (
            not len(state.scope.now(goal, np.array([step.pod])))
            or self.mover.must_wait(goal, step.pod, step.action)
        ):
            return False
        return not step.action.is_replaced or state.wave.admit(step)
