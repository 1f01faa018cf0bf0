"""Hard cases that a reader can check by hand, planned without a cluster."""

from collections import Counter

import pytest

from resettle.plan.planner import make_plan
from tests.builders import snapshot_of
from tests.planning.plans import SCENARIOS, scenario_manifests, scenario_policy

# Without a controller, nothing makes the daemon pod that this one is about.
NEEDS_CONTROLLERS = {"fit-room-for-a-critical-daemon"}


@pytest.mark.parametrize("name", sorted(SCENARIOS.keys() - NEEDS_CONTROLLERS))
def test_scenario(name):
    scenario = SCENARIOS[name]
    expect = scenario["expect"]
    snapshot = snapshot_of(scenario_manifests(scenario), captured="all")

    plan = make_plan(snapshot, scenario_policy(scenario))

    assert len(plan.moves) == expect["evictions"]
    assert sum(move.replacement == "pending" for move in plan.moves) == expect.get("pending", 0)
    assert not {move.workload.partition("/")[2] for move in plan.moves} & {*expect.get("spare", ())}
    if expect.get("violations"):
        assert plan.blocked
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
