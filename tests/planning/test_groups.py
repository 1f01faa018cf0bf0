"""Plans on a cluster whose nodes and replica counts change."""

import pytest

from resettle.sql.database import Database
from tests.builders import ZONE, manifests, snapshot_of
from tests.groups import (
    EKS,
    POOL,
    hpa,
    in_group,
    in_pool,
    node_pool,
    placeholders,
    scaling_group,
    status,
    status_map,
)
from tests.planning.plans import BY_ZONE, SPREAD, plan_for, plan_of
from tests.planning.test_consolidation import closed, kept, pack
from tests.planning.test_drains import drained, policy, remaining

FOUR = ("a1", "a2", "b1", "b2")
WEB = {"pods": {"a1": 1, "b1": 1}, "cpu": 4}


def test_no_node_is_emptied_below_its_groups_minimum():
    nodes = dict.fromkeys(FOUR, in_group("web"))
    plan = plan_for(nodes, {"web": WEB}, pack(), [status({scaling_group("web"): (3, 4, 9)})])
    assert len(closed(plan)) == 1
    assert all(why.endswith("keeps at least 3 nodes") for why in kept(plan).values())


@pytest.mark.parametrize(
    ("most", "pools", "emptied"), [(4, [], 2), (6, [], 1), (9, [], 0), (9, [node_pool("main")], 3)]
)
def test_the_peak_keeps_its_room_unless_a_group_adds_it_again(most, pools, emptied):
    nodes = dict.fromkeys(FOUR, in_pool("main"))
    plan = plan_for(nodes, {"web": WEB}, pack(), [hpa("web", most, kind="ReplicaSet"), *pools])
    assert len(closed(plan)) == emptied
    assert pools or any("at its maximum" in why for why in kept(plan).values())


def test_a_placeholder_has_no_finding_and_keeps_a_node_only_under_an_autoscaler():
    spare = placeholders({"a1": 1, "a2": 2}, 4) | {"spread": BY_ZONE}
    workloads = {"web": WEB | {"pods": {"b1": 2}}, "spare": spare}
    nodes = dict.fromkeys(FOUR, in_pool("main"))
    assert plan_of(manifests(nodes, workloads), SPREAD).findings == {}
    fixed = plan_for(nodes, workloads, pack())
    assert (len(closed(fixed)), fixed.moves) == (3, ())
    assert len(closed(plan_for(nodes, workloads, pack(), [node_pool("main")]))) == 1


def test_a_placeholder_keeps_its_node_though_the_totals_leave_it_room_elsewhere():
    spare = placeholders({"a1": 1, "a2": 1}, 6) | {"require": {"zone": ["a"]}}
    nodes, web = dict.fromkeys(FOUR, in_pool("main")), WEB | {"cpu": 1}
    plan = plan_for(nodes, {"web": web, "spare": spare}, pack(), [node_pool("main")])
    assert closed(plan) == ["b1", "b2"]


def test_survival_is_not_claimed_where_the_autoscaler_would_remove_its_room():
    nodes, web = dict.fromkeys(FOUR, in_pool("main")), WEB | {"cpu": 1}
    eager = plan_for(nodes, {"web": web}, pack(survive=["zone"]), [node_pool("main")])
    assert eager.consolidation.survives == ()
    assert "Karpenter may also remove a1, b1" in eager.risks[0]
    never = node_pool("main", disruption={"consolidateAfter": "Never"})
    calm = plan_for(nodes, {"web": web}, pack(survive=["zone"]), [never])
    assert calm.consolidation.survives == ("zone",)
    assert calm.risks[0].startswith("Karpenter will not delete a2, b2")


@pytest.mark.parametrize(
    ("web", "others", "moved"),
    [
        ({}, {}, 2),
        ({"spec": {"preemptionPolicy": "Never"}}, {}, 0),
        ({}, {"batch": {"pods": {"b1": 1}, "cpu": 0, "spec": {"priority": -20}}}, 0),
        ({"pods": {"a1": 3}, "cpu": "2600m"}, {}, 3),
        ({"cpu": "4100m", "pods": {"a1": 1}, "kind": "Deployment", "hashed": True}, {}, 1),
    ],
)
def test_a_drain_takes_the_room_of_placeholders_and_of_nothing_else(web, others, moved):
    workloads = {"web": {"pods": {"a1": 2}, "cpu": 3} | web, "spare": placeholders({"b1": 2}, 4)}
    workloads["idle"] = placeholders({"a1": 1}, 0)
    plan = drained(manifests({"a1": {}, "b1": {}}, workloads | others))
    assert [move.predicted_node for move in plan.moves] == ["b1"] * moved
    assert "idle-0" not in remaining(plan)


OLD = {"a1": in_pool("old"), "b1": in_pool("old")}
BROKERS = {"kind": "StatefulSet", "pods": {"a1": 1, "b1": 1}, "zonalDisk": True}
LONE = {"kind": "Deployment", "hashed": True, "pods": {"a1": 1}}
CAPPED, WAITS = {"limits": {"cpu": "0"}}, {"surge": {"waitForNode": "10m"}}


def retiring(workloads, old=CAPPED, new=None, settings=WAITS, nodes=OLD):
    items = manifests(nodes, workloads, [node_pool("old", **old), node_pool("next", **new or {})])
    return drained(
        items, f"{POOL}=old", {"drainPolicy": "maintenance"} | settings, until_empty=True
    )


def test_pods_that_cannot_surge_wait_for_a_named_group_one_at_a_time_and_never_the_last():
    single = BROKERS | {"pods": {"a1": 1}}
    plan = retiring({"kafka": BROKERS, "zoo": BROKERS, "web": LONE, "db": single})
    assert {(move.node_group, move.waits_for_node) for move in plan.moves} == {("next", True)}
    down = [move for move in plan.moves if "down-until-node" in move.risks]
    assert sorted(move.pod for move in down) == ["kafka-0", "kafka-1", "zoo-0", "zoo-1"]
    assert sorted(move.wave for move in down) == [1, 2, 3, 4]
    assert [move.pod for move in plan.moves if move.action == "surge"] == ["web-0"]
    assert list(remaining(plan)) == ["db-0"]
    assert any("karpenter.sh/do-not-disrupt=true" in risk for risk in plan.risks)


@pytest.mark.parametrize(
    ("old", "new", "moves"),
    [({}, {}, 0), ({"weight": 9}, {}, 0), ({}, {"weight": 9}, 3), ({"taints": ["old"]}, {}, 3)],
)
def test_no_move_calls_for_a_node_of_the_drained_pool(old, new, moves):
    plan = retiring({"kafka": BROKERS, "web": LONE}, old, new)
    assert len(plan.moves) == moves
    assert all("cap NodePool old" in pod.remedy for c in plan.cordons for pod in c.remaining)


@pytest.mark.parametrize(
    ("new", "moved", "words"),
    [
        ({"limits": {"cpu": "8"}}, 1, "NodePool next stops at its limit of 8 cpu"),
        ({"zones": "a"}, 1, "no group adds a node where its volume can be used"),
        ({"types": ["m64"]}, 0, "no node shows one"),
    ],
)
def test_a_pod_is_not_evicted_for_a_node_that_may_not_come(new, moved, words):
    plan = retiring({"kafka": BROKERS}, new=new)
    assert len(plan.moves) == moved
    assert all(words in message for message in remaining(plan).values())


def test_a_drain_says_when_waiting_would_help_and_when_the_node_may_be_spot():
    plan = retiring({"kafka": BROKERS}, settings={}, nodes=OLD | {"c1": {}})
    assert "waitForNode, so that NodePool next adds one" in plan.cordons[0].remaining[0].remedy
    assert "to-spot" not in retiring({"web": LONE}).moves[0].risks
    assert "to-spot" in retiring({"web": LONE}, new={"capacity": "spot"}).moves[0].risks


def test_a_drain_by_node_class_does_not_wait_for_a_node_of_that_class():
    label, old = "karpenter.k8s.aws/ec2nodeclass", node_pool("old", weight=9)
    reference = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "al2"}
    old["spec"]["template"]["spec"]["nodeClassRef"] = reference
    nodes = dict.fromkeys(OLD, in_pool("old", labels={label: "al2"}))
    items = manifests(nodes, {"kafka": BROKERS}, [old, node_pool("next")])
    plan = drained(items, f"{label}=al2", {"drainPolicy": "maintenance"} | WAITS)
    assert plan.moves == ()
    assert "NodePool old could add one that --drain selects" in remaining(plan)["kafka-0"]


def test_a_pools_limit_counts_the_nodes_that_the_policy_puts_in_another_group():
    items = manifests(OLD, {}, [node_pool("old", limits={"cpu": "16"})])
    declared = policy(nodeGroups=[{"nodeSelector": f"{ZONE}=a", "min": 1}])
    groups = Database(snapshot_of(items), declared).mapping("SELECT name, note FROM node_groups")
    assert groups["old"] == "it is at its limit of 16 cpu"


def test_a_declared_minimum_that_holds_no_node_is_said():
    mistyped = {"nodeGroups": [{"nodeSelector": "pool=wbe", "min": 3}]}
    (note,) = plan_for(OLD, {}, SPREAD, resettle=mistyped).unverified
    assert note.startswith("The node group pool=wbe has a minimum of 3, but no node.")


def test_an_autoscaler_that_only_the_policy_or_a_label_tells_of_may_remove_nodes_too():
    web, survive = {"web": WEB | {"cpu": 1}}, pack(survive=["zone"])
    labelled = plan_for(dict.fromkeys(FOUR, in_pool("main")), web, survive, captured=())
    assert (labelled.consolidation.survives, labelled.risks[0][:13]) == ((), "Karpenter may")

    nodes = dict.fromkeys(FOUR, in_group("web"))
    for least, survives in (1, ()), (2, ("zone",)):
        declared = {"nodeGroups": [{"nodeSelector": f"{EKS}=web", "min": least, "max": 9}]}
        assert plan_for(nodes, web, survive, resettle=declared).consolidation.survives == survives
    plan = drained(manifests(nodes, {"pet": {"kind": "Pod", "pods": {"a1": 1}}}), "a1", declared)
    assert "The autoscaler may still remove a1" in "".join(plan.risks)


def test_scaled_placeholders_need_no_room_at_the_peak():
    workloads = {"web": WEB, "spare": placeholders({"a2": 1}, 6) | {"kind": "Deployment"}}
    plan = plan_for({name: {} for name in FOUR}, workloads, pack(), [hpa("spare", 9)])
    assert len(closed(plan)) == 3


@pytest.mark.parametrize(
    ("given", "survives"),
    [
        (status_map("{"), ()),
        (status({"elsewhere": (1, 4, 9)}), ()),
        (status({"elsewhere": (4, 4, 9)}), ("zone",)),
    ],
)
def test_a_status_that_names_no_node_may_still_cost_the_room_for_a_failure(given, survives):
    nodes, web = {name: {} for name in FOUR}, {"web": WEB | {"cpu": 1}}
    plan = plan_for(nodes, web, pack(survive=["zone"]), [given])
    assert plan.consolidation.survives == survives
    assert survives or plan.risks[0].startswith("Cluster Autoscaler may also remove a1, b1")
