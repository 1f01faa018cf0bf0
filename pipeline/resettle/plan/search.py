"""Filling wave after wave, until no goal can be served any further."""

from collections.abc import Iterator

from resettle.plan.choice import Chooser
from resettle.plan.detours import Detours
from resettle.plan.goals import Goal
from resettle.plan.mover import Mover, MustWaitError
from resettle.plan.ordering import Turn, in_order
from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.refusal import Refusal

# A wave that has turned away this many more moves than it took is full.
WAVE_PATIENCE = 50


class Search:
    def __init__(self, state: PlanState) -> None:
        self.state, self.mover = state, Mover(state)
        self._turns = in_order(state.agenda.goals, state.cluster)
        self._chooser = Chooser(state, self.mover, self._turns)
        self._turned_away = 0

    def run(self) -> PlanState:
        """Refused goals are tried again whenever the waves run dry, as room may have come free."""
        while True:
            planned, turns = len(self.state.steps), self._turns
            self._chooser.begin_round()
            while turns:
                turns = self.fill_wave(turns)
                self.state.end_wave()
            if len(self.state.steps) == planned:
                for steps in self.detours():
                    for step in steps:
                        self.state.take(step)
                        self.state.end_wave()
            if len(self.state.steps) == planned:
                return self.state

    def detours(self) -> Iterator[list[Step]]:
        """Moves that help only one after the other, for the hard rules that are still broken."""
        detours = Detours(self.state, self.mover)
        for goal, _ in self._turns:
            if goal.first.is_hard and goal.is_open() and (steps := detours.find(goal)):
                yield steps

    def fill_wave(self, turns: list[Turn] | None = None) -> list[Turn]:
        """Take every move that can go now, and return the goals that must wait."""
        state, self._turned_away = self.state, 0
        waiting: list[Turn] = []
        waiting_rank: dict[int, int] = {}
        for turn in self._turns if turns is None else turns:
            goal, group = turn
            is_full = self._turned_away > WAVE_PATIENCE + len(state.steps) - state.wave_start
            is_early = goal.goes_last and bool(waiting) and not waiting[0].goal.goes_last
            if is_full or is_early or goal.rank > waiting_rank.get(group, goal.rank):
                waiting.append(turn)
                continue
            try:
                self._serve(goal, group)
            except MustWaitError:
                waiting.append(turn)
                waiting_rank.setdefault(group, goal.rank)
        return waiting

    def _serve(self, goal: Goal, group: int) -> None:
        if not goal.prepare(self.mover):
            return
        failed: dict[int, Refusal] = {}
        while goal.is_open() and (step := self._chooser.next_step(goal, group, failed)):
            if step.action.is_replaced and not self.state.wave.admit(step):
                self._turned_away += 1
                raise MustWaitError
            self.state.take(step)
            if not goal.has_sides:  # a move changes the counts that refused the others
                failed.clear()
