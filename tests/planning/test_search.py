"""Which pods move, and in what order."""

import pytest

from resettle.errors import InputError
from tests.builders import PREFERRED, ZONE, find, manifest, manifests
from tests.planning.plans import (
    AFFINITY,
    APART,
    BY_HOST,
    BY_ZONE,
    HARD_RULES,
    RETIRING,
    SOFT_SPREAD,
    SPREAD,
    TAINTS,
    blocked,
    evicted,
    plan_for,
    plan_of,
    priority_class,
    reasons,
)

SSD = {"labels": {"disk": "ssd"}}
PREFER_SSD = {
    "affinity": {
        "nodeAffinity": {
            PREFERRED: [
                {
                    "weight": 50,
                    "preference": {
                        "matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]
                    },
                }
            ]
        }
    }
}
PREFERENCE = {"RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [PREFERRED]}}


def waves(plan):
    return {move.pod: move.wave for move in plan.moves}


def test_a_pod_that_must_leave_anyway_mends_the_skew_too():
    nodes = {"a1": {}, "a2": RETIRING, "b1": {}}
    workloads = {"web": {"pods": {"a1": 2, "a2": 1, "b1": 1}, "spread": BY_ZONE}}
    (move,) = plan_for(nodes, workloads, HARD_RULES).moves

    assert (move.node, move.predicted_node, move.certainty) == ("a2", "b1", "certain")
    assert [mend.rule for mend in move.mends] == [*TAINTS, *SPREAD]
    assert (move.mends[1].counts.before, move.mends[1].counts.after) == (
        {"a": 3, "b": 1},
        {"a": 2, "b": 2},
    )


def test_independent_moves_share_a_wave_and_a_budget_of_one_does_not():
    nodes = {"a1": RETIRING, "b1": {}, "c1": {}}
    workloads = {
        "free": {"pods": {"a1": 2}},
        "held": {"pods": {"a1": 3}, "budget": {"maxUnavailable": 1}},
    }
    plan = plan_for(nodes, workloads, TAINTS)
    assert waves(plan) == {"free-0": 1, "free-1": 1, "held-0": 1, "held-1": 2, "held-2": 3}
    assert all(move.after == () for move in plan.moves)


def test_a_flexible_pod_waits_for_a_picky_one():
    nodes = {"a1": RETIRING, "b1": SSD | {"cpu": 4}, "c1": {"cpu": 2}}
    workloads = {
        "easy": {"pods": {"a1": 1}, "cpu": 2},
        "picky": {"pods": {"a1": 1}, "cpu": 3, "require": {"disk": ["ssd"]}},
    }
    assert waves(plan_for(nodes, workloads, TAINTS)) == {"picky-0": 1, "easy-0": 2}


def test_moves_that_could_bar_each_other_by_port_take_turns():
    nodes = {"a1": RETIRING, "a2": RETIRING, "b1": SSD, "c1": {}}
    port = {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}
    workloads = {
        "easy": port | {"pods": {"a1": 1}},
        "picky": port | {"pods": {"a2": 1}, "require": {"disk": ["ssd"]}},
    }
    assert waves(plan_for(nodes, workloads, TAINTS)) == {"picky-0": 1, "easy-0": 2}


def test_one_move_frees_room_for_the_next():
    nodes = {"a1": SSD | {"cpu": 2}, "b1": {"cpu": 2}, "c1": {"labels": {"gpu": "yes"}}}
    workloads = {
        "db": {"pods": {"b1": 1}, "cpu": 2, "require": {"disk": ["ssd"]}},
        "trainer": {"pods": {"a1": 1}, "cpu": 2, "require": {"gpu": ["yes"]}},
    }
    plan = plan_for(nodes, workloads, AFFINITY)
    first, second = plan.moves
    assert plan.blocked == ()  # db needs no new node after all
    assert (first.pod, first.wave, first.after) == ("trainer-0", 1, ())
    assert (second.pod, second.wave, second.after) == ("db-0", 2, ("shop/trainer-0",))


def test_when_part_of_the_smaller_side_cannot_move_the_other_side_does():
    workloads = {
        "api": {"pods": {"a1": 3}, "avoid": [{"topologyKey": "host", "app": "noisy"}]},
        "noisy": {"pods": {"a1": 1}},
        "pinned": {"pods": {"a1": 1}, "labels": {"app": "noisy"}, "kind": "Pod"},
    }
    assert evicted(plan_for({"a1": {}, "b1": {}}, workloads, APART)) == ["api-0", "api-1", "api-2"]


def test_a_move_may_not_break_another_pods_required_affinity():
    workloads = {
        "cache": {"pods": {"a1": 1}},
        "api": {"pods": {"a2": 1}, "follow": [{"topologyKey": "zone", "app": "cache"}]},
    }
    plan = plan_for({"a1": RETIRING, "a2": {"cpu": "100m"}, "b1": {}}, workloads, TAINTS)
    assert evicted(plan) == []
    assert "makes a pod affinity" in blocked(plan, "cache-0").message


def test_evening_out_counts_as_progress_while_the_skew_stays():
    nodes = {f"{zone}1": {} for zone in "abcd"}
    plan = plan_for(nodes, {"web": {"pods": {"a1": 3, "b1": 3}, "spread": BY_ZONE}}, SPREAD)
    assert sorted(move.node for move in plan.moves) == ["a1", "b1"]
    assert plan.blocked == ()


def test_a_policy_can_ask_for_certain_moves_only():
    soft = [{"topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}]
    workloads = {
        "hard": {"pods": {"a1": 2}, "spread": BY_ZONE},
        "soft": {"pods": {"a1": 2}, "spread": soft},
    }
    nodes = {"a1": {}, "b1": {}}
    both = plan_for(nodes, workloads, SOFT_SPREAD)
    assert {move.pod: move.certainty for move in both.moves} == {
        "hard-0": "certain",
        "soft-0": "likely",
    }
    strict = plan_for(nodes, workloads, SOFT_SPREAD, resettle={"certainMovesOnly": True})
    assert (evicted(strict), reasons(strict)) == (["hard-0"], {"ReplicaSet/soft": "no-gain"})


def test_one_preferred_node_in_a_large_cluster_may_never_be_scored():
    nodes = {f"a{n}": {} for n in range(400)} | {"b1": SSD}
    plan = plan_for(nodes, {"web": {"pods": {"a1": 1}, "spec": PREFER_SSD}}, PREFERENCE)
    assert evicted(plan) == []
    assert "sample" in blocked(plan, "web-0").message


def test_two_soft_rules_do_not_pass_a_pod_back_and_forth():
    soft = [{"topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}]
    workloads = {"web": {"pods": {"a1": 1, "b1": 1}, "spread": soft, "spec": PREFER_SSD}}
    plan = plan_for({"a1": {}, "b1": SSD}, workloads, PREFERENCE | SOFT_SPREAD)
    assert (evicted(plan), reasons(plan)) == ([], {"web-0": "no-gain"})


def test_preferred_anti_affinity_is_mended_on_request():
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}}
    spec = {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 9, "podAffinityTerm": term}]}}}
    cluster = {"a1": {}, "b1": {}}, {"web": {"pods": {"a1": 4}, "spec": spec}}
    assert plan_for(*cluster, APART).findings == {}

    plan = plan_for(*cluster, {name: {"includePreferred": True} for name in APART})
    assert [move.predicted_node for move in plan.moves] == ["b1", "b1"]


def test_a_services_pods_gather_in_one_region_only_where_they_would_land_there():
    east, west = ({"labels": {"region": name}} for name in ("east", "west"))
    nodes = {"a1": east, "b1": east, "c1": west | {"cpu": 1}}
    workloads = {
        "web": {"pods": {"a1": 2, "c1": 1}},
        "pinned": {"pods": {"a1": 2}},
        "stray": {"pods": {"c1": 1}, "labels": {"app": "pinned"}, "require": {"region": ["west"]}},
    }
    services = [
        manifest("v1", "Service", name, "shop", spec={"selector": {"app": name}})
        for name in ("web", "pinned")
    ]
    plugins = {"RemovePodsViolatingServiceAffinity": {"affinityLabels": ["region"]}}
    plan = plan_for(nodes, workloads, plugins, services)

    assert [(move.pod, move.predicted_node) for move in plan.moves] == [("web-2", "b1")]
    assert reasons(plan) == {"stray-0": "no-gain"}


def test_a_services_pods_spread_over_a_label():
    service = manifest("v1", "Service", "web", "shop", spec={"selector": {"app": "web"}})
    plugins = {"RemovePodsViolatingServiceAffinity": {"antiAffinityLabels": [ZONE]}}
    plan = plan_for({"a1": {}, "b1": {}}, {"web": {"pods": {"a1": 4}}}, plugins, [service])
    assert plan.moves[0].mends[0].counts.after == {"a": 2, "b": 2}


def critical_on_a1(cpu):
    return {
        "pending": 1,
        "cpu": cpu,
        "namespace": "kube-system",
        "annotations": {"scheduler.alpha.kubernetes.io/critical-pod": ""},
        "spec": {"nodeSelector": {"kubernetes.io/hostname": "a1"}},
    }


MAKE_ROOM = {"MakeRoomForCriticalPods": {}}


def test_room_is_made_with_the_fewest_then_the_least_important_victims():
    workloads = {
        "dns": critical_on_a1(3),
        "small": {"pods": {"a1": 3}, "cpu": 1},
        "large": {"pods": {"a1": 1}, "cpu": 2},
        "vital": {"pods": {"a1": 1}, "cpu": 2, "spec": {"priorityClassName": "high"}},
    }
    objects = [priority_class("high", 1000)]
    plan = plan_for({"a1": {"cpu": 7}, "b1": {"cpu": 32}}, workloads, MAKE_ROOM, objects)

    assert evicted(plan) == ["large-0", "small-0"]
    assert {move.makes_room_for for move in plan.moves} == {"kube-system/dns-0"}
    assert plan.blocked == ()


def test_room_is_made_wholly_or_not_at_all():
    workloads = {"dns": critical_on_a1(2), "web": {"pods": {"a1": 2}, "cpu": 1}}
    plan = plan_for({"a1": {"cpu": 2}, "b1": {"cpu": 1}}, workloads, MAKE_ROOM)
    assert (evicted(plan), reasons(plan)) == ([], {"dns-0": "no-place"})


def test_no_room_is_made_against_a_budget_or_where_the_scheduler_preempts():
    nodes = {"a1": {"cpu": 2}, "b1": {}}
    web = {"pods": {"a1": 2}, "cpu": 1}
    held = {"dns": critical_on_a1(1), "web": web | {"budget": {"maxUnavailable": 0}}}
    assert reasons(plan_for(nodes, held, MAKE_ROOM)) == {"dns-0": "budget"}

    items = manifests(nodes, {"dns": critical_on_a1(1), "web": web})
    find(items, "Pod", "dns-0")["status"]["nominatedNodeName"] = "a1"
    assert plan_of(items, MAKE_ROOM).findings == {}


def test_no_room_is_made_for_a_pod_whose_fit_the_model_cannot_tell():
    dns = critical_on_a1(1)
    dns["spec"]["schedulerName"] = "volcano"
    plan = plan_for({"a1": {}, "b1": {}}, {"dns": dns, "web": {"pods": {"a1": 2}}}, MAKE_ROOM)
    assert (evicted(plan), reasons(plan)) == ([], {"dns-0": "unknown"})


def test_no_room_is_made_that_a_smaller_pending_pod_would_take():
    workloads = {
        "dns": critical_on_a1(2),
        "web": {"pods": {"a1": 2}, "cpu": 1},
        "batch": {"pending": 1, "cpu": 1, "require": {"zone": ["a"]}},
    }
    plan = plan_for({"a1": {"cpu": 2}, "b1": {}}, workloads, MAKE_ROOM)
    assert (evicted(plan), reasons(plan)) == ([], {"dns-0": "no-place"})
    assert "other Pending pods" in blocked(plan, "dns-0").message


def test_no_other_move_takes_room_that_is_half_made():
    nodes = {"a1": SSD | {"cpu": 3}, "b1": {"cpu": 32}, "c1": RETIRING}
    one_by_one = {"cpu": 1, "budget": {"maxUnavailable": 1}}
    workloads = {
        "dns": critical_on_a1(3),
        "web": one_by_one | {"pods": {"a1": 3}, "templateOnly": {"nodeSelector": {ZONE: "b"}}},
        "api": one_by_one | {"pods": {"c1": 2}, "spec": PREFER_SSD},
    }
    plan = plan_for(nodes, workloads, MAKE_ROOM | TAINTS)
    assert [move.predicted_node for move in plan.moves] == ["b1"] * 5
    assert plan.blocked == ()


def test_room_is_not_begun_where_a_later_victim_would_come_back_to_it():
    pair = {"pods": {"a1": 1}, "labels": {"team": "x"}}
    budget = {"minAvailable": 0, "selector": {"matchLabels": {"team": "x"}}}  # one at a time
    workloads = {
        "dns": critical_on_a1(8),
        "filler": {"pods": {"b1": 1}, "cpu": 12},
        "large": pair | {"cpu": 4},
        "small": pair | {"cpu": 2, "budget": budget},
    }
    plan = plan_for({"a1": {}, "b1": {"cpu": 32}}, workloads, MAKE_ROOM)
    assert (evicted(plan), reasons(plan)) == ([], {"dns-0": "no-gain"})


def test_a_soft_move_does_not_push_a_node_over_a_target_that_the_next_plan_would_enforce():
    workloads = {
        "web": {"pods": {"b1": 1}, "cpu": 2, "spec": PREFER_SSD},
        "api": {"pods": {"a1": 3}, "cpu": 1},
    }
    plugins = {
        "RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [PREFERRED]},
        "LowNodeUtilization": {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}},
    }
    plan = plan_for({"a1": SSD, "b1": {}, "c1": {}}, workloads, plugins)
    assert (evicted(plan), reasons(plan)) == ([], {"web-0": "no-gain"})

    workloads["api"]["pods"] = {"a1": 3, "b1": 3}  # no node is, or becomes, underused
    assert evicted(plan_for({"a1": SSD, "b1": {}}, workloads, plugins)) == ["web-0"]


def test_a_soft_move_does_not_land_on_a_node_that_the_next_plan_would_empty():
    workloads = {
        "web": {"pods": {"b1": 1}, "spec": PREFER_SSD},
        "api": {"pods": {"b1": 4}, "cpu": 1},
    }
    plugins = {
        "RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [PREFERRED]},
        "HighNodeUtilization": {"thresholds": {"cpu": 20}},
    }
    plan = plan_for({"a1": SSD, "b1": {}}, workloads, plugins)
    assert (evicted(plan), reasons(plan)) == ([], {"web-0": "no-gain"})


def test_a_pod_whose_template_names_its_node_is_not_evicted_only_to_come_back():
    workloads = {"web": {"pods": {"a1": 1}, "spec": {"nodeName": "a1"}}}
    plugins = {"RemovePodsViolatingNodeTaints": {"enableFullEviction": True}}
    plan = plan_for({"a1": RETIRING, "b1": {}}, workloads, plugins)
    assert (evicted(plan), reasons(plan)) == ([], {"web-0": "no-gain"})


def test_a_finding_whose_pods_have_all_moved_is_not_called_protected():
    nodes = {"a1": RETIRING, "b1": {}, "c1": {"cpu": 0}}
    plan = plan_for(nodes, {"web": {"pods": {"a1": 2}}}, TAINTS | {"RemoveDuplicates": {}})
    assert (evicted(plan), reasons(plan)) == (["web-0", "web-1"], {"ReplicaSet/web": "no-gain"})


def test_two_pods_with_one_uid_are_refused():
    items = manifests({"a1": RETIRING, "b1": {}}, {"web": {"pods": {"a1": 2}}})
    for name in ("web-0", "web-1"):
        find(items, "Pod", name)["metadata"]["uid"] = "redacted"
    with pytest.raises(InputError, match="shop/web-0 and shop/web-1 have the same uid"):
        plan_of(items, TAINTS)


def test_a_busy_node_sheds_the_fewest_pods_that_bring_it_to_its_target():
    workloads = {
        "small": {"pods": {"a1": 4}, "cpu": 1},
        "large": {"pods": {"a1": 1}, "cpu": 3},
    }
    plugins = {"LowNodeUtilization": {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}}
    assert evicted(plan_for({"a1": {}, "b1": {}}, workloads, plugins)) == ["large-0"]


def test_the_oldest_pods_restart_first():
    workloads = {name: {"pods": {"a1": 1}} for name in "xyz"}
    items = manifests({"a1": {}, "b1": {}}, workloads)
    find(items, "Pod", "y-0")["metadata"]["creationTimestamp"] = "2025-01-01T00:00:00Z"
    plugins = {"PodLifeTime": {"maxPodLifeTimeSeconds": 60}}
    assert evicted(plan_of(items, plugins, maxNoOfPodsToEvictTotal=1)) == ["y-0"]


def test_a_host_skew_and_a_zone_skew_are_mended_together():
    nodes = {name: {} for name in ("a1", "a2", "a3", "b1", "b2", "b3")}
    workloads = {"web": {"pods": {"a1": 2, "a2": 2, "b1": 1}, "spread": BY_ZONE + BY_HOST}}
    plan = plan_for(nodes, workloads, SPREAD)
    assert (sorted(move.node for move in plan.moves), plan.blocked) == (["a1", "a2"], ())


def test_a_users_rule_moves_a_pod_that_would_come_back_only_if_it_says_so():
    sql = "SELECT namespace, name, 'stale' AS reason, name = 'api-0' AS may_return FROM pods"
    workloads = {name: {"pods": {"a1": 1}} for name in ("api", "web")}
    plan = plan_for({"a1": {}}, workloads, {"RemovePodsSelectedBySQL": {"name": "x", "sql": sql}})
    assert (evicted(plan), reasons(plan)) == (["api-0"], {"web-0": "no-gain"})
