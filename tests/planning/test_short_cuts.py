"""What makes a large search fast must give what the slow way does, or stop where it says."""

import random
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.shapes import SHAPES
from resettle.plan.appraisal import Appraiser
from resettle.plan.benefits import Benefits
from resettle.plan.refusals import NOT_TRIED
from resettle.plan.rules.spread import _skew_changes, _skew_cost
from resettle.plan.search import Search
from tests.builders import manifests
from tests.planning.plans import (
    AFFINITY,
    HARD_RULES,
    RETIRING,
    SOFT_SPREAD,
    TAINTS,
    plan_for,
    plan_of,
)
from tests.planning.test_rules import EVERY_MEASURE, random_cluster, state_of


def test_the_change_of_a_skew_is_the_difference_of_two_costs():
    dice = random.Random(1)
    for _ in range(2000):
        counts = np.array([dice.randint(0, 5) for _ in range(dice.randint(0, 5))], np.int64)
        outside = len(counts)
        source = dice.choice([*np.flatnonzero(counts).tolist(), outside])
        is_counted, limits = dice.random() < 0.8, (dice.randint(1, 3), dice.choice([1, 2, 4, 9]))
        expected = []
        for target in range(outside + 1):
            after = np.append(counts, 0)
            after[source] -= 1
            after[target] += is_counted
            expected.append(_skew_cost(after[:-1], *limits) - _skew_cost(counts, *limits))
        assert _skew_changes(counts.tobytes(), source, is_counted, *limits).tolist() == expected


@pytest.mark.parametrize("seed", range(3))
def test_the_running_total_of_benefits_is_their_sum_at_every_choice(seed, monkeypatch):
    beyond, totals = Benefits.beyond, []

    def checked(self, measure, pods):
        others = (each.benefit(pods) for each in self._shares if each is not measure)
        found = beyond(self, measure, pods)
        assert found.tolist() == sum(others, pods * 0).tolist()
        totals.append(found.sum())
        return found

    monkeypatch.setattr(Benefits, "beyond", checked)
    assert plan_of(random_cluster(random.Random(seed)), EVERY_MEASURE).moves and any(totals)


@pytest.mark.parametrize("shape", ["tenants", "not-in-selectors"])
def test_a_selector_that_is_kept_as_a_difference_gives_the_same_plan(shape, monkeypatch):
    items = list(SHAPES[shape](12, 2).manifests())
    plain = plan_of(items, HARD_RULES)
    for module in ("tally", "constraints"):
        monkeypatch.setattr(f"resettle.model.{module}.MANY_ROWS", 1)
    assert plain.moves and plan_of(items, HARD_RULES) == plain


def test_a_move_that_waves_keep_turning_away_is_not_judged_for_each(monkeypatch):
    appraise, pods = Appraiser.appraise, []
    monkeypatch.setattr(Appraiser, "appraise", lambda *a: pods.append(a[2]) or appraise(*a))
    common = {"pods": {"a1": 1}, "labels": {"app": "all"}}
    spread = [{"topologyKey": "zone", "app": "all", "maxSkew": 20}]
    workloads = {f"w{n}": common | {"spread": spread, "cpu": f"{n + 1}m"} for n in range(8)}
    plan = plan_for({"a1": RETIRING, "b1": {}}, workloads, TAINTS)
    assert [move.wave for move in plan.moves] == list(range(1, 9))
    assert len(pods) == 8 + 7  # each once when it goes, and all but the first once before


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("resettle.plan.search.ROUND_PATIENCE", 0)
    monkeypatch.setattr("resettle.plan.search.LEFT_A_MOVE", 0)


def chain(*names):
    """Each pod needs the room of the next, so a round moves only the last that is left."""
    nodes = {name: {"cpu": 1, "labels": {"slot": name}} for name in names}
    workloads = {
        f"w{n}": {"pods": {home: 1}, "cpu": f"{900 - n}m", "require": {"slot": [wanted]}}
        for n, (home, wanted) in enumerate(pairwise(names))
    }
    return nodes, workloads


def test_goals_that_wait_for_room_never_rest(impatient):
    assert len(plan_for(*chain("a0", "a1", "a2", "a3", "a4", "a5"), AFFINITY).moves) == 5


def test_a_goal_that_rested_is_not_given_a_refusal_that_no_longer_holds(request):
    nodes, workloads = chain("b1", "a1", "a2", "a3", "a4")
    spread = [{"topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}]
    web = {"pods": {"a9": 2}, "cpu": "500m", "spread": spread}
    items = manifests(nodes | {"a9": {}}, workloads | {"web": web})
    assert len(plan_of(items, AFFINITY | SOFT_SPREAD).moves) == 5

    request.getfixturevalue("impatient")
    state = Search(state_of(items, AFFINITY | SOFT_SPREAD)).run().state
    (left,) = (goal for goal in state.agenda.goals if goal.is_open())
    assert (len(state.steps), left.refusal) == (4, NOT_TRIED)
    assert {state.refused[pod] for pod in left.pods} == {NOT_TRIED}  # as `explain` reads it
