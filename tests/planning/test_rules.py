"""The families of plan/rules/, against the SQL that finds what they mend."""

import random
import re

import pytest

from resettle.check.findings import read_findings
from resettle.errors import ResettleError
from resettle.plan.rules import FAMILIES
from resettle.plan.scope import Scope
from resettle.plan.state import PlanState
from resettle.sql import catalog
from resettle.sql.database import Database
from tests.builders import HOST, PREFERRED, manifests, policy_of, snapshot_of
from tests.planning.plans import RETIRING, SOFT_SPREAD, TAINTS

EVERY_MEASURE = SOFT_SPREAD | {
    "RemovePodsViolatingNodeTaints": {"includePreferNoSchedule": True},
    "RemovePodsViolatingNodeAffinity": {
        "nodeAffinityType": [PREFERRED, PREFERRED.replace("preferred", "required")]
    },
    "RemovePodsViolatingInterPodAntiAffinity": {},
    "RemovePodsViolatingInterPodAffinity": {},
    "RemoveDuplicates": {},
    "LowNodeUtilization": {"thresholds": {"cpu": 25}, "targetThresholds": {"cpu": 45}},
    "HighNodeUtilization": {"thresholds": {"cpu": 15}},
}


def state_of(items, plugins):
    database = Database(snapshot_of(items, captured="all"), policy_of(plugins))
    return PlanState(database, read_findings(database), Scope())


def random_cluster(dice):
    names = [f"{zone}{n}" for zone in "abc" for n in range(4)]
    nodes = {
        name: {"cpu": dice.choice([8, 16, 32]), "taints": ["x"] * (dice.random() < 0.15)}
        for name in names
    }
    workloads = {}
    for index in range(24):
        term = {
            "topologyKey": dice.choice(["zone", "host"]),
            "app": f"w{dice.choice([index, dice.randrange(24)])}",
        }
        liked = {
            "weight": 1,
            "preference": {
                "matchExpressions": [{"key": HOST, "operator": "In", "values": names[:6]}]
            },
        }
        rule = dice.choice(
            [
                {"spread": [term | {"maxSkew": dice.randint(1, 2)}]},
                {"spread": [term | {"whenUnsatisfiable": "ScheduleAnyway"}]},
                {"avoid": [term]},
                {"follow": [term]},
                {"require": {"zone": ["a", "b"]}},
                {"spec": {"affinity": {"nodeAffinity": {PREFERRED: [liked]}}}},
            ]
        )
        homes = {name: dice.choice([1, 1, 2]) for name in dice.sample(names, dice.randint(1, 3))}
        workloads[f"w{index}"] = {"pods": homes, "cpu": "700m"} | rule
    return manifests(nodes, workloads)


@pytest.mark.parametrize("seed", range(6))
def test_a_measure_has_a_cost_exactly_where_sql_has_a_finding(seed):
    state = state_of(random_cluster(random.Random(seed)), EVERY_MEASURE)
    agenda = state.agenda
    assert len({goal.first.kind for goal in agenda.goals}) >= 7
    for goal in agenda.goals:
        assert goal.is_open() and goal.left() == goal.findings, goal.first
        if goal.has_sides:  # and it is broken for no other pod
            carriers = goal.measure.declaring[goal.measure.declaring < state.cluster.pods.count]
            assert {*carriers[goal.measure.breaking(carriers)]} == {f.pod_id for f in goal.findings}
    kept = {each for pod in range(state.cluster.pods.count) for each in agenda.touched_by(pod)}
    unbroken = [measure for measure in kept if not agenda.goals_of.get(measure)]
    assert unbroken and [measure.name for measure in unbroken if measure.cost()] == []


def test_every_kind_of_a_family_is_its_own_and_known_to_sql():
    kinds = [kind.value for family in FAMILIES for kind in family.Kind]
    sql = " ".join(view.sql for view in catalog.views().values() if view.layer == "rules")
    assert len(set(kinds)) == len(kinds)
    assert set(re.findall(r"'([a-z-]+)' AS kind", sql)) <= set(kinds)


def test_a_kind_without_a_family_is_an_error():
    state = state_of(manifests({"a1": RETIRING}, {"web": {"pods": {"a1": 1}}}), TAINTS)
    finding = state.agenda.goals[0].first._replace(kind="novel")
    with pytest.raises(ResettleError, match="novel"):
        PlanState(state.database, [finding], Scope())
