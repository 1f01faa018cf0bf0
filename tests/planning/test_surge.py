"""When a move is planned as a surge."""

import pytest

from tests.builders import find, manifest, manifests
from tests.planning.plans import (
    BY_ZONE,
    RETIRING,
    SPREAD,
    TAINTS,
    blocked,
    make_unready,
    plan_of,
    priority_class,
    reasons,
    verdicts,
)

NODES = {"a1": RETIRING, "b1": {}}
NEEDED, ALWAYS = {"surge": {"when": "needed"}}, {"surge": {"when": "always"}}
NO_DOWNTIME = NEEDED | {"downtime": "forbid"}
PATIENT = {"surge": {"when": "needed", "waitForNode": "10m"}}
HASH = {"pod-template-hash": "5d8f7c9b6"}


def cluster(nodes=NODES, objects=(), **web):
    return manifests(
        nodes, {"web": {"kind": "Deployment", "hashed": True, "pods": {"a1": 1}} | web}, objects
    )


def actions(items, settings, plugins=TAINTS):
    return [move.action for move in plan_of(items, plugins, resettle=settings).moves]


@pytest.mark.parametrize(
    ("web", "settings", "expected"),
    [
        ({}, {}, ["evict"]),
        ({}, NEEDED, ["surge"]),
        ({"pods": {"a1": 1, "b1": 1}}, NEEDED, ["evict"]),
        ({"pods": {"a1": 1, "b1": 1}}, ALWAYS, ["surge"]),
        ({"pods": {"a1": 2}, "budget": {"minAvailable": 2}}, NEEDED, ["surge", "surge"]),
        ({"pods": {"a1": 2}, "budget": {"minAvailable": 3}}, NEEDED, []),
        ({"kind": "StatefulSet", "hashed": False}, ALWAYS, ["evict"]),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, ALWAYS, []),
    ],
)
def test_when(web, settings, expected):
    assert actions(cluster(**web), settings) == expected


def test_a_surge_has_no_risk_but_says_that_it_passes_a_budget():
    (move,) = plan_of(cluster(budget={"maxUnavailable": 0}), TAINTS, resettle=NEEDED).moves
    assert move.risks == ("past-budget",)


@pytest.mark.parametrize(
    ("web", "objects", "cause"),
    [
        ({"ownerSpec": {"strategy": {"type": "Recreate"}}}, [], "strategy Recreate"),
        ({"ownerSpec": {"strategy": {"rollingUpdate": {"maxSurge": 0}}}}, [], "maxSurge of 0"),
        ({"hashed": False}, [], "does not select by pod-template-hash"),
        (
            {},
            [manifest("v1", "Service", "web", "shop", spec={"selector": HASH})],
            "a Service or a budget",
        ),
        (
            {"budget": {"minAvailable": 0, "selector": {"matchLabels": HASH}}},
            [],
            "a Service or a budget",
        ),
        (
            {},
            [
                manifest(
                    "v1", "ReplicationController", "old", "shop", spec={"selector": {"app": "web"}}
                )
            ],
            "would adopt it",
        ),
    ],
)
def test_what_rules_a_surge_out_is_named(web, objects, cause):
    plan = plan_of(cluster(objects=objects, **web), TAINTS, resettle=NO_DOWNTIME)
    assert reasons(plan) == {"web-0": "downtime"}
    assert cause in blocked(plan, "web-0").message


@pytest.mark.parametrize(
    ("mode", "expected"), [("ReadWriteOnce", "evict"), ("ReadWriteMany", "surge")]
)
def test_a_volume_must_take_two_writers(mode, expected):
    volume = manifest("v1", "PersistentVolume", "v", spec={}, status={"phase": "Bound"})
    claim = manifest(
        "v1",
        "PersistentVolumeClaim",
        "data",
        "shop",
        spec={"accessModes": [mode], "volumeName": "v"},
        status={"phase": "Bound"},
    )
    spec = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    assert actions(cluster(objects=[volume, claim], spec=spec), NEEDED) == [expected]


def test_the_old_pod_keeps_its_anti_affinity():
    nodes = {"a1": RETIRING, "a2": {}, "b1": {}}
    assert actions(cluster(nodes, pods={"a1": 1, "b1": 1}, avoid=BY_ZONE), ALWAYS) == ["evict"]


@pytest.mark.parametrize(("keys", "expected"), [([], "evict"), (list(HASH), "surge")])
def test_the_old_pod_counts_in_spread_unless_that_reads_the_hash(keys, expected):
    nodes = {"a1": RETIRING, "a2": {}, "b1": RETIRING}
    spread = [{"topologyKey": "zone", "matchLabelKeys": keys}]
    assert actions(cluster(nodes, spread=spread), ALWAYS) == [expected]


def test_a_quota_must_hold_both():
    quota = manifest(
        "v1",
        "ResourceQuota",
        "q",
        "shop",
        spec={"hard": {"pods": "1"}},
        status={"hard": {"pods": "1"}, "used": {"pods": "1"}},
    )
    assert reasons(plan_of(cluster(objects=[quota]), TAINTS, resettle=ALWAYS)) == {
        "web-0": "no-place"
    }


def test_a_critical_pod_moves_by_surge_alone_and_only_on_request():
    items = cluster(
        pods={"a1": 1, "b1": 1},
        spec={"priorityClassName": "system-cluster-critical"},
        objects=[priority_class("system-cluster-critical", 2_000_000_000)],
    )
    assert actions(items, ALWAYS) == []
    assert actions(items, {"surge": {"when": "needed", "criticalPods": True}}) == ["surge"]


def test_a_hurt_workload_is_not_surged():
    items = cluster(pods={"a1": 1, "b1": 1})
    make_unready(items, "web-1")
    assert actions(items, ALWAYS) == []


def test_it_waits_for_a_node_only_where_room_is_all_that_is_lacking():
    full = cluster({"a1": RETIRING, "b1": {"cpu": 1}}, pods={"a1": 2}, cpu=2)
    assert actions(full, NEEDED) == []
    plan = plan_of(full, TAINTS, resettle=PATIENT)
    assert [(move.action, move.waits_for_node) for move in plan.moves] == [("surge", True)] * 2
    assert plan.blocked == ()
    assert actions(cluster({"a1": RETIRING}, cpu=2), PATIENT) == []


def test_no_more_pods_wait_for_a_node_than_a_spread_needs():
    items = cluster({"a1": {}, "b1": {"cpu": 1}}, pods={"a1": 4}, cpu=2, spread=BY_ZONE)
    assert actions(items, PATIENT, SPREAD) == ["surge", "surge"]


def test_the_recheck_never_turns_a_surge_into_an_eviction():
    moves = plan_of(cluster(), TAINTS, resettle=NEEDED).moves
    changed = cluster(ownerSpec={"strategy": {"type": "Recreate"}})
    assert verdicts(changed, TAINTS, moves, resettle=NEEDED) == {"web-0": "protected"}


def test_siblings_are_surged_one_at_a_time():
    settings = ALWAYS | {"evictionsPerWorkload": {"atATime": 2}}
    items = cluster(pods={"a1": 2, "b1": 2})
    moves = plan_of(items, TAINTS, resettle=settings).moves
    assert sorted(verdicts(items, TAINTS, moves, resettle=settings).values()) == ["go", "wait"]


def test_a_released_pod_is_a_finding_under_any_policy():
    items = cluster(pods={"b1": 1})
    find(items, "Pod", "web-0")["metadata"]["labels"]["resettle.io/released"] = "true"
    assert blocked(plan_of(items, {}), "web-0").rule == "ReleasedPod"
