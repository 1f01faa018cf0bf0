"""Which moves a search may make. A plan may make any, and a recheck only the approved ones."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from resettle.model.arrays import Ints, among
from resettle.plan import refusals
from resettle.plan.actions import Action
from resettle.plan.goals import Goal
from resettle.plan.step import Step
from resettle.planfile.document import Risk
from resettle.refusal import Refusal
from resettle.selectors import Selector
from resettle.sql.database import Database


class Scope:
    waits_for_budgets = False  # whether a budget that is used up may be expected to recover
    minds_outages = has_caps = True
    is_one_wave = False
    drained: Sequence[Selector] = ()  # no move may call for a new node that one of these matches

    def now(self, goal: Goal, pods: Ints) -> Ints:
        """Those of these pods that may be evicted for the goal."""
        return pods

    def now_or_later(self, goal: Goal, pods: Ints) -> Ints:
        """Those whose leaving may be counted on."""
        return self.now(goal, pods)

    def exclusion(self, goal: Goal) -> Refusal:
        """Why a goal has no pod to try."""
        return refusals.NO_CANDIDATE

    def refusal(self, step: Step) -> Refusal | None:
        """Why a move that is fit to be made may not be."""
        return None

    def is_surged(self, pod: int) -> bool | None:
        """None where there is a choice."""
        return None

    def may_risk(self, pod: int, risk: Risk) -> bool:
        """Whether a harm that the policy allows needs no further review."""
        return True

    def may_wait_for_node(self, pod: int) -> bool:
        return True

    def may_strand(self, pod: int) -> bool:
        return True

    def must_wait(self, pod: int, action: Action, is_at_limit: Callable[[int], bool]) -> bool:
        """`is_at_limit` says whether it is one too many, given how many siblings are going."""
        return False

    def took(self, step: Step) -> None:
        step.wanted = None  # a mask per move adds up on a large cluster


class Namespaces(Scope):
    def __init__(self, database: Database, names: Collection[str]) -> None:
        query = "SELECT pod_id FROM pod_facts WHERE namespace IN (SELECT unnest(?)) ORDER BY pod_id"
        self._pods: Ints = np.array(database.values(query, sorted(names)), np.int64)

    def now(self, goal: Goal, pods: Ints) -> Ints:
        return pods[among(pods, self._pods)]

    def exclusion(self, goal: Goal) -> Refusal:
        is_left_out = len(goal.pods) and not len(self.now(goal, goal.pods))
        return refusals.LEFT_OUT if is_left_out else super().exclusion(goal)
