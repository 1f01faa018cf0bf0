"""A Service keeps a Ready pod as a workload does, and a new pod counts only once it has settled."""

from datetime import timedelta

from resettle.plan.recheck import recheck
from resettle.policy.scheduler.model import SchedulerConfig
from tests.builders import TAKEN_AT, find, manifests, policy_of, service, snapshot_of
from tests.planning.plans import RETIRING, TAINTS, blocked, evicted, plan_of, reasons, verdicts
from tests.planning.test_drains import NODES, WEB, again, drained

TAINTED = {"a1": RETIRING, "b1": {}}
CAREFUL = {"downtime": "forbid", "surge": {"when": "needed"}}
POD_NAME = "statefulset.kubernetes.io/pod-name"
DEPLOYED = {"kind": "Deployment", "hashed": True}


def label(items, role, *pods):
    for pod in pods:
        find(items, "Pod", pod)["metadata"]["labels"]["role"] = role
    return items


def risky(plan):
    return [move.pod for move in plan.moves if "last-of-service" in move.risks]


def test_a_mend_leaves_each_service_a_ready_pod():
    workloads = {
        "api": DEPLOYED | {"pods": {"a1": 2}},
        "broker": {"kind": "StatefulSet", "pods": {"a1": 2}},
        "db": {"kind": "StatefulSet", "pods": {"a1": 2, "b1": 1}},
        "lone": DEPLOYED | {"pods": {"a1": 1}},
        "marked": DEPLOYED | {"pods": {"a1": 1}},
    }
    services = [
        service("api", {"app": "api", "role": "leader"}),
        service("broker-0", {POD_NAME: "broker-0"}),
        service("alias", {POD_NAME: "broker-1"}, type="ExternalName"),
        service("db-read", {"app": "db", "role": "replica"}),
        service("lone", {"app": "lone"}),
        service("marked", {"app": "marked", "role": "leader"}),
    ]
    items = label(manifests(TAINTED, workloads, services), "leader", "api-0", "marked-0")
    plan = plan_of(label(items, "replica", "db-0", "db-1"), TAINTS, resettle=CAREFUL)

    # No template has the label `role`, so neither a replacement nor a surge is sure to bring it.
    assert evicted(plan) == ["api-1", "broker-1", "db-0", "lone-0"]
    assert reasons(plan) == dict.fromkeys(["api-0", "broker-0", "db-1", "marked-0"], "downtime")
    assert blocked(plan, "api-0").message == "the Service api would be left with no Ready pod"
    assert risky(plan) == []
    assert sorted(risky(plan_of(items, TAINTS))) == ["api-0", "broker-0", "db-1", "marked-0"]


def test_where_downtime_is_allowed_a_pod_that_is_no_services_last_still_goes_first():
    items = manifests(NODES, {"api": {"pods": {"a1": 2}}}, [service("api", {"role": "leader"})])
    assert evicted(plan_of(label(items, "leader", "api-0"), {"RemoveDuplicates": {}})) == ["api-1"]


def test_the_workloads_of_one_service_take_turns():
    workloads = {name: {"pods": {"a1": 1}, "labels": {"tier": "web"}} for name in ("blue", "green")}
    items = manifests(TAINTED, workloads, [service("web", {"tier": "web"})])
    plan = plan_of(items, TAINTS)

    assert ([move.wave for move in plan.moves], risky(plan)) == ([1, 2], [])
    assert verdicts(items, TAINTS, plan.moves) == {"blue-0": "go", "green-0": "wait"}
    find(items, "Pod", "green-0")["status"]["conditions"][0]["status"] = "False"
    assert verdicts(items, TAINTS, plan.moves[:1]) == {"blue-0": "downtime"}


def test_a_drain_moves_a_services_last_pod_after_the_others_and_only_as_reviewed():
    workloads = {"api": DEPLOYED | {"pods": {"a1": 2, "a2": 1}}}
    items = manifests(NODES, workloads, [service("api", {"role": "leader"})])
    elsewhere = drained(label(items, "leader", "api-2"), until_empty=True)
    label(label(items, "follower", "api-2"), "leader", "api-0")
    plan = drained(items, until_empty=True)

    assert [(move.pod, move.wave) for move in plan.moves] == [("api-1", 1), ("api-0", 2)]
    assert (risky(plan), risky(elsewhere)) == (["api-0"], [])
    assert evicted(again(plan, items)) == ["api-0", "api-1"]
    (left,) = again(elsewhere, items).remaining["a1"]
    assert (left.pod, left.reason) == ("api-0", "downtime")


def test_a_listed_pod_that_has_become_the_last_is_surged():
    plan = drained(manifests(NODES, {"web": WEB}), until_empty=True)
    scaled_down = manifests(NODES, {"web": WEB | {"pods": {"a1": 1}}})

    assert [move.action for move in plan.moves] == ["evict"]
    assert [move.action for move in again(plan, scaled_down).moves] == ["surge"]


def test_an_eviction_waits_for_a_new_sibling_to_be_available_and_taken_up():
    pair = {"kind": "Deployment", "pods": {"a1": 1, "b1": 1}}
    slow = pair | {"ownerSpec": {"minReadySeconds": 30}}
    gated = pair | {"spec": {"readinessGates": [{"conditionType": "example.test/taken-up"}]}}
    workloads = {"plain": pair, "slow": slow, "old": slow, "edge": pair, "gated": gated}
    services = [service(name, {"app": name}, type="LoadBalancer") for name in ("edge", "gated")]
    items = manifests(TAINTED, workloads, services)
    for name in workloads.keys() - {"old"}:
        (ready,) = find(items, "Pod", f"{name}-1")["status"]["conditions"]
        ready["lastTransitionTime"] = (TAKEN_AT - timedelta(seconds=10)).isoformat()
    moves = plan_of(items, TAINTS).moves
    judged = recheck(snapshot_of(items), policy_of(TAINTS), SchedulerConfig(), moves)

    assert {each.move.pod: each.settling_seconds for each in judged} == {
        **{"plain-0": 0, "old-0": 0, "gated-0": 0},
        **{"slow-0": 30 - 10 + 1, "edge-0": 180 - 10 + 1},
    }
