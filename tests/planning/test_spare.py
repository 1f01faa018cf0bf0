"""Whether the live cluster can still do without the nodes that a plan closes."""

import pytest

from resettle.plan.recheck import shuts_out, unemptiable
from resettle.policy.scheduler.model import SchedulerConfig
from tests.builders import manifests, policy_of, snapshot_of
from tests.planning.plans import make_plan

NODES = {"a1": {}, "b1": {}, "a2": {"labels": {"pool": "old"}}, "b2": {"labels": {"pool": "old"}}}
WORKLOADS = {
    "web": {"pods": {"a1": 1, "b1": 1}, "cpu": 2},
    "small": {"pods": {"a2": 1, "b2": 1}, "spread": [{"topologyKey": "zone"}]},
}
CLOSED = {"unschedulable": True}


def world(nodes=(), **workloads):
    return snapshot_of(manifests(NODES | dict(nodes), WORKLOADS | workloads))


def big(each):
    return {"pods": {"a1": each, "b1": each}, "cpu": 1}


@pytest.fixture(scope="module")
def kept():
    arguments = {"nodeSelector": "pool=old", "survive": ["zone"], "headroomPercent": 20}
    policy = policy_of({"ConsolidateNodes": arguments})
    plan = make_plan(world(), policy)
    assert [cordon.node for cordon in plan.cordons] == ["a2", "b2"]

    def ask(snapshot, moves=plan.moves):
        found = unemptiable(snapshot, policy, SchedulerConfig(), plan.cordons, moves)
        return {node: refusal.message for node, refusal in found.items()}

    return ask


def test_what_has_not_changed_enough_is_still_spared(kept):
    assert kept(world(big=big(1))) == {}


def test_a_scale_up_keeps_the_nodes_that_a_failure_or_the_headroom_needs(kept):
    found = kept(world(big=big(5)))
    assert "could leave pods of" in found["a2"]
    assert "less than 20% free" in found["b2"]


def test_the_last_open_nodes_stay(kept):
    assert kept(world({"a1": CLOSED, "b1": CLOSED})).keys() == {"a2", "b2"}


def test_nodes_that_are_cordoned_and_empty_are_asked_about_as_if_open(kept):
    closed = {name: NODES[name] | CLOSED for name in ("a2", "b2")}
    moved = WORKLOADS["small"] | {"pods": {"a1": 1, "b1": 1}}
    assert kept(world(closed, small=moved, late={"pending": 1}), ()) == {}
    found = kept(world(closed, small=moved, late={"pending": 1, "cpu": 7}), ())
    assert "a Pending pod is about to take it" in found["a2"]


def test_a_drain_needs_another_node_that_suits_what_it_moves():
    policy = policy_of({})
    plan = make_plan(world(), policy, drain=["pool=old"])

    def why(nodes):
        return shuts_out(world(nodes), policy, SchedulerConfig(), plan.cordons, plan.moves)

    assert why({"a1": CLOSED}) is None
    assert why({"a1": CLOSED, "b1": {"ready": False}}) == "no other node is open"
    tainted = {"a1": CLOSED, "b1": {"taints": ["system"]}}
    assert why(tainted) == "no other open node suits shop/ReplicaSet/small"
