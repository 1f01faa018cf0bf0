"""Which nodes are spared: by price, by what must be survived, and never some."""

import pytest

from resettle.errors import InputError
from resettle.plan.explain import explain
from resettle.plan.planner import plan_in_full
from resettle.policy.load import from_document
from resettle.records.holds import Hold
from tests.builders import (
    HOST,
    TAKEN_AT,
    ZONE,
    find,
    manifests,
    policy_document,
    policy_of,
    snapshot_of,
)
from tests.planning.plans import BY_HOST, BY_ZONE, SPREAD, evicted, make_plan, plan_for, plan_of

SIX = {name: {} for name in ("a1", "a2", "b1", "b2", "c1", "c2")}
EVERYWHERE = {"web": {"pods": dict.fromkeys(SIX, 2), "cpu": 2}}
PAIR = {"a1": {}, "a2": {"labels": {"pool": "batch"}}}
ON_A1 = {"web": {"pods": {"a1": 2}}}


def pack(**arguments):
    return {"ConsolidateNodes": {"headroomPercent": 0} | arguments}


def closed(plan):
    return [cordon.node for cordon in plan.cordons]


def kept(plan):
    return {each.node: each.message for each in plan.consolidation.kept}


def test_a_zone_is_survived_on_request_and_otherwise_named_as_a_risk():
    plan = plan_for(SIX, EVERYWHERE, pack(survive=["zone"]))
    assert (len(plan.cordons), plan.risks, plan.consolidation.survives) == (1, (), ("zone",))
    assert (plan.consolidation.nodes_without_surviving, plan.consolidation.open_nodes) == (3, 5)
    assert all("could leave pods of shop/ReplicaSet/web" in why for why in kept(plan).values())
    reckless = plan_for(SIX, EVERYWHERE, pack())
    assert len(reckless.cordons) == 3
    assert "Set survive: [zone]" in reckless.risks[0]
    assert len(plan_for(SIX, EVERYWHERE, pack(survive=["node"])).cordons) == 2


def test_a_failure_that_cannot_be_checked_is_not_called_survived():
    plan = plan_for(PAIR, ON_A1, pack(survive=["zone"]))
    assert (plan.consolidation.survives, "fewer than two" in plan.risks[0]) == ((), True)
    with pytest.raises(InputError, match="did you mean pool"):
        plan_for(PAIR, ON_A1, pack(survive=["pol"]))


def test_the_most_money_is_freed():
    nodes = {"a1": {"labels": {"tier": "dear"}}, "a2": {}, "a3": {}}
    prices = [{"nodeSelector": "tier=dear", "hourly": 0.5}, {"hourly": 0.1}]
    web = {"web": {"pods": {"a1": 5, "a2": 3, "a3": 3}, "cpu": 1}}
    plan = plan_for(nodes, web, pack(), resettle={"prices": prices})
    assert [(each.node, each.hourly) for each in plan.cordons] == [("a1", 0.5)]
    assert plan.consolidation.most_hourly == pytest.approx(0.5 + 0.1 * 5 / 8)


def test_mends_come_first_and_keep_the_zones_that_came_back():
    nodes = {"a1": {}, "a2": {}, "b1": {}, "c1": {}}
    plan = plan_for(nodes, {"web": {"pods": {"a1": 3}, "spread": BY_ZONE}}, SPREAD | pack())
    assert (closed(plan), len(plan.moves), plan.blocked) == (["a2"], 2, ())
    assert "the last open node of b" in kept(plan)["b1"]


def test_hard_spread_over_nodes_keeps_a_place_for_the_next_pod():
    web = {"web": {"pods": {"a1": 1, "a2": 1}, "spread": BY_HOST}}
    assert len(plan_for(PAIR | {"a3": {}, "a4": {}}, web, pack()).cordons) == 1


def test_a_cordoned_node_is_no_domain_of_a_spread_that_honours_taints():
    nodes = PAIR | {"a3": {}}
    spread = [BY_HOST[0] | {"nodeTaintsPolicy": "Honor", "minDomains": 2}]
    web = {"web": {"pods": dict.fromkeys(nodes, 1), "spread": spread}}
    assert len(plan_for(nodes, web, pack()).cordons) == 1


def test_surviving_keeps_the_node_whose_pod_would_join_its_only_sibling():
    nodes = PAIR | {"b1": {}, "b2": {}}
    prefers_b = {"key": ZONE, "operator": "In", "values": ["b"]}
    term = {"weight": 100, "preference": {"matchExpressions": [prefers_b]}}
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}
    workloads = {"web": {"pods": {"a2": 1, "b1": 1}, "spec": {"affinity": affinity}}}
    reckless = plan_for(nodes, workloads, pack(nodeSelector="pool=batch"))
    assert closed(reckless) == ["a2"]
    assert "zone b could leave shop/ReplicaSet/web with no Ready pod" in reckless.risks[0]
    careful = plan_for(nodes, workloads, pack(nodeSelector="pool=batch", survive=["zone"]))
    assert closed(careful) == []
    assert "shop/ReplicaSet/web with no Ready pod" in kept(careful)["a2"]


def test_nodes_that_fail_only_together_are_not_each_blamed():
    web = {"web": {"pods": dict.fromkeys(["a1", "a2", "a3", "b1"], 2)}}
    plan = plan_for(PAIR | {"a3": {}, "b1": {}}, web, pack(survive=["zone"]))
    assert len(plan.cordons) == 2


def test_an_idle_pool_is_no_headroom_for_pods_that_cannot_use_it():
    web, idle = {"cpu": 4, "labels": {"pool": "web"}}, {"cpu": 64, "taints": ["db"]}
    nodes = {"a1": web, "a2": web, "a3": web, "d1": idle}
    plan = plan_for(
        nodes, {"web": {"pods": {"a1": 3, "a2": 3, "a3": 2}, "cpu": 1}}, pack(headroomPercent=30)
    )
    assert closed(plan) == []
    assert "shop/ReplicaSet/web can use would have less than 30% free" in kept(plan)["a3"]


def terminating(items):
    find(items, "Pod", "other-0")["metadata"]["deletionTimestamp"] = "2026-01-02T00:00:10Z"


def local_volume(items):
    terms = find(items, "PersistentVolume", "data-other-0")["spec"]["nodeAffinity"]["required"]
    terms["nodeSelectorTerms"][0]["matchExpressions"][0] |= {"key": HOST, "values": ["a2"]}
    items.remove(find(items, "Pod", "other-0"))


@pytest.mark.parametrize(
    ("other", "change", "arguments", "why"),
    [
        ({"pods": {"a2": 1}}, terminating, {}, "still terminating"),
        ({"kind": "StatefulSet", "pods": {"a2": 1}, "zonalDisk": True}, local_volume, {}, "volume"),
        ({"pending": 1, "cpu": 99, "require": {"pool": ["batch"]}}, None, {}, "asks for nodes"),
        ({"kind": "Deployment", "require": {"pool": ["batch"]}}, None, {}, "last open node that"),
        ({"kind": "Job", "pods": {"a2": 1}}, None, {"leaveRunningJobs": True}, "of a Job"),
        ({}, None, {"minNodeAge": "48h"}, "younger than minNodeAge"),
    ],
)
def test_some_nodes_are_never_spare(other, change, arguments, why):
    items = manifests(PAIR, ON_A1 | {"other": other})
    if change:
        change(items)
    plan = plan_of(items, pack(nodeSelector="pool=batch", **arguments))
    assert closed(plan) == []
    assert why in kept(plan)["a2"]


def test_nor_is_a_vetoed_one_or_the_last_of_the_cluster():
    assert closed(plan_for(PAIR, ON_A1, pack(nodeSelector="pool=batch"))) == ["a2"]
    veto = Hold("", "Node/a2", "ConsolidateNodes", "vetoed", "vetoed", TAKEN_AT)
    assert closed(plan_for(PAIR, ON_A1, pack(nodeSelector="pool=batch"), holds=[veto])) == []
    assert len(plan_for(PAIR, {}, pack()).cordons) == 1


def test_a_second_profile_is_heeded():
    documents = [policy_document(pack(nodeSelector=f"{HOST}={name}")) for name in ("a2", "b1")]
    profiles = [each["profiles"][0] | {"name": f"p{n}"} for n, each in enumerate(documents)]
    policy = from_document(documents[0] | {"profiles": profiles}, "policy.yaml")
    plan = make_plan(snapshot_of(manifests(SIX, EVERYWHERE), captured="all"), policy)
    assert [(each.node, each.profile) for each in plan.cordons] == [("a2", "p0"), ("b1", "p1")]


def test_a_cap_that_cuts_it_short_is_told():
    plan = plan_for(SIX, EVERYWHERE, pack(), maxNoOfPodsToEvictTotal=3)
    assert (len(plan.cordons), [each.reason for each in plan.blocked]) == (1, ["cap"])
    assert "maxNoOfPodsToEvictTotal" in plan.blocked[0].remedy


def test_explain_says_what_the_plan_does():
    items = manifests(PAIR, {"web": {"pods": {"a1": 2, "a2": 1}}})
    planned = plan_in_full(snapshot_of(items, captured="all"), policy_of(pack()))
    assert evicted(planned.plan) == ["web-2"]
    assert "evicts it in wave 1 for ConsolidateNodes" in explain(planned, "shop/web-2")
    assert explain(planned, "shop/web-0").endswith("leaves it")
