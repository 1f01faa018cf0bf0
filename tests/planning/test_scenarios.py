"""Hard cases that a reader can check by hand, planned without a cluster."""

from collections import Counter

import pytest

from resettle.model import changes
from resettle.sql.database import Database
from tests.builders import policy_of, snapshot_of
from tests.planning.plans import (
    HARD_RULES,
    SCENARIOS,
    make_plan,
    scenario_manifests,
    scenario_policy,
)

# Without a controller, nothing makes the daemon pod that this one is about.
NEEDS_CONTROLLERS = {"fit-room-for-a-critical-daemon"}


def violations_after(plan, snapshot):
    """The hard rules that pods break once each replacement has landed as predicted."""
    database = Database(
        snapshot, policy_of(HARD_RULES | {"RemovePodsViolatingInterPodAffinity": {}})
    )
    targets = {m.uid: m.predicted_node for m in plan.moves if m.replacement != "none"}
    gone = [move.uid for move in plan.moves if move.replacement == "none"]
    after = database.over(changes.moved(database, targets, gone))
    return after.values("SELECT count(*) FROM findings WHERE is_hard AND action = 'move'")[0]


@pytest.mark.parametrize("name", sorted(SCENARIOS.keys() - NEEDS_CONTROLLERS))
def test_scenario(name):
    scenario = SCENARIOS[name]
    expect = scenario["expect"]
    snapshot = snapshot_of(scenario_manifests(scenario), captured="all")

    plan = make_plan(snapshot, scenario_policy(scenario))

    assert len(plan.moves) == expect["evictions"]
    assert sum(move.replacement == "pending" for move in plan.moves) == expect.get("pending", 0)
    assert not {move.workload.partition("/")[2] for move in plan.moves} & {*expect.get("spare", ())}
    assert violations_after(plan, snapshot) == expect.get("violations", 0)
    assert plan.blocked or not expect.get("violations")
    if "blocked" in expect:
        assert expect["blocked"] in {each.reason for each in plan.blocked}
    for workload, counts in expect.get("zones", {}).items():
        zones = Counter()
        for node, count in scenario["workloads"][workload]["pods"].items():
            zones[node[0]] += count
        for move in plan.moves:
            zones.update({move.node[0]: -1})
            zones.update({move.predicted_node[0]: 1})
        assert sorted(zones.values()) == counts
