"""Draining nodes, and emptying those that the cluster can spare."""

import pytest

from resettle.errors import InputError
from resettle.plan.recheck import recheck
from tests.builders import find, manifests, policy_of, snapshot_of
from tests.planning.plans import BY_ZONE, TAINTS, evicted, make_plan, plan_for, plan_of, reasons

FOUR = {name: {} for name in ("a1", "a2", "a3", "a4")}
UNEVEN = {"web": {"pods": {"a1": 5, "a2": 4, "a3": 3, "a4": 2}, "cpu": 1}}


def pack(**arguments):
    return {"ConsolidateNodes": {"headroomPercent": 0} | arguments}


def closed(plan):
    return [cordon.node for cordon in plan.cordons]


def drained(nodes, workloads, *what, plugins=TAINTS, **top_level):
    snapshot = snapshot_of(manifests(nodes, workloads), captured="all")
    return make_plan(snapshot, policy_of(plugins, **top_level), drain=what)


def test_no_pod_lands_on_another_drained_node_and_daemons_stay():
    old = {"labels": {"pool": "old"}, "cpu": 32}
    workloads = {
        "agent": {"kind": "DaemonSet", "pods": {"a1": 1}},
        "web": {"pods": {"a1": 2, "a2": 1}},
    }
    plan = drained({"a1": old, "a2": old, "b1": {}}, workloads, "pool=old", plugins={})
    assert [(each.node, each.purpose) for each in plan.cordons] == [
        ("a1", "drain"),
        ("a2", "drain"),
    ]
    assert [move.predicted_node for move in plan.moves] == ["b1"] * 3
    assert plan.blocked == ()


def test_what_cannot_leave_a_drained_node_is_blocked():
    workloads = {
        "db": {"kind": "StatefulSet", "pods": {"a1": 1}, "zonalDisk": True},
        "pet": {"kind": "Pod", "pods": {"a1": 1}},
        "hardy": {
            "pods": {"a1": 1},
            "require": {"zone": ["a"]},
            "spec": {"tolerations": [{"operator": "Exists"}]},
        },
    }
    plan = drained({"a1": {}, "b1": {}}, workloads, "a1")
    assert closed(plan) == ["a1"]
    assert reasons(plan) == {"db-0": "no-place", "pet-0": "protected", "hardy-0": "no-gain"}


@pytest.mark.parametrize(
    ("what", "top_level", "error"),
    [("a11", {}, "did you mean a1"), ("a1", {"nodeSelector": "pool=new"}, "outside the policy")],
)
def test_a_node_that_cannot_be_meant_is_an_error(what, top_level, error):
    with pytest.raises(InputError, match=error):
        drained({"a1": {}, "b1": {}}, {}, what, **top_level)


@pytest.mark.parametrize("plugins", [TAINTS, pack()])
def test_the_recheck_moves_pods_only_from_a_node_whose_cordon_holds(plugins):
    snapshot, policy = snapshot_of(manifests(FOUR, UNEVEN), captured="all"), policy_of(plugins)
    plan = make_plan(snapshot, policy, drain=["a4"] * (plugins is TAINTS))
    for cordons, expected in ((plan.cordons, "go"), ((), "skip")):
        (verdict,) = recheck(
            snapshot, policy, plan.scheduler_config, plan.moves[:1], plan.moves, cordons
        )
        assert verdict.action == expected


@pytest.mark.parametrize(
    ("arguments", "nodes", "fewest"),
    [
        ({}, ["a3", "a4"], 2),
        ({"headroomPercent": 20}, ["a4"], 3),
        ({"maxNodes": 1}, ["a4"], 2),
        ({"nodeSelector": "kubernetes.io/hostname=a1"}, ["a1"], 2),
        ({"headroomPercent": 50}, [], 4),
    ],
)
def test_the_most_nodes_go_with_the_fewest_evictions(arguments, nodes, fewest):
    plan = plan_for(FOUR, UNEVEN, pack(**arguments))
    assert (closed(plan), plan.fewest_nodes) == (nodes, fewest)
    assert [each.reason for each in plan.blocked] == ["cap"] * ("maxNodes" in arguments)
    assert len(plan.moves) == sum(UNEVEN["web"]["pods"][node] for node in nodes)


def test_two_small_nodes_go_rather_than_one_large():
    nodes = {"a1": {}, "a2": {"cpu": 4}, "a3": {"cpu": 4}}
    assert closed(
        plan_for(nodes, {"web": {"pods": {"a1": 1, "a2": 3, "a3": 3}, "cpu": 1}}, pack())
    ) == ["a2", "a3"]


def test_a_node_is_emptied_wholly_or_not_at_all():
    workloads = {
        "pet": {"kind": "Pod", "pods": {"a1": 1, "a2": 1}},
        "web": {"pods": {"a1": 1, "a2": 1}},
    }
    plan = plan_for({"a1": {}, "a2": {}}, workloads, pack())
    assert (closed(plan), evicted(plan)) == ([], [])
    assert "no owner" in plan.blocked[0].message


def test_caps_leave_no_node_half_empty():
    plan = plan_for(FOUR, UNEVEN, pack(), maxNoOfPodsToEvictTotal=4)
    assert (closed(plan), len(plan.moves)) == (["a4"], 2)


def test_nor_does_a_cap_that_another_rule_uses_up():
    nodes = FOUR | {"b1": {"taints": ["retiring"]}}
    plan = plan_for(
        nodes, UNEVEN | {"api": {"pods": {"b1": 1}}}, TAINTS | pack(), maxNoOfPodsToEvictTotal=5
    )
    assert (closed(plan), sorted(move.node for move in plan.moves)) == (["a4"], ["a4", "a4", "b1"])


def test_a_dedicated_pool_keeps_a_node():
    nodes = {"a1": {"taints": ["system"]}, "a2": {"taints": ["system"]}, "b1": {}}
    dns = {"pods": {"a1": 2, "a2": 1}, "spec": {"tolerations": [{"operator": "Exists"}]}}
    assert closed(plan_for(nodes, {"dns": dns, "web": {"pods": {"b1": 5}}}, pack())) == ["a2"]


def test_hard_spread_keeps_a_node_in_each_zone():
    workloads = {
        "web": {"pods": {"a1": 1, "b1": 1, "c1": 1}, "spread": BY_ZONE},
        "api": {"pods": {"a1": 1, "a2": 1}},
    }
    assert closed(plan_for({"a1": {}, "a2": {}, "b1": {}, "c1": {}}, workloads, pack())) == ["a2"]


@pytest.mark.parametrize(
    "metadata",
    [
        {"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}},
        {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        {"labels": {"node-role.kubernetes.io/control-plane": ""}},
    ],
)
def test_a_node_that_is_to_be_kept_stays_though_it_is_empty(metadata):
    items = manifests({"a1": {}, "a2": {}}, {"web": {"pods": {"a1": 1}}})
    find(items, "Node", "a2")["metadata"] |= metadata
    assert closed(plan_of(items, pack())) == ["a1"]
