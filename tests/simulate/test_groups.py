"""Node groups add nodes for what fits nowhere."""

from resettle.simulate.run import Question, simulate
from tests.builders import ZONE, manifest
from tests.groups import (
    POOL,
    hpa,
    in_group,
    in_pool,
    node_pool,
    placeholders,
    requirement,
    scaling_group,
    status,
)
from tests.simulate.test_simulate import database_of, fields, impacts_of

FATE = "placed", "waits_for_node", "pending", "unknown"
POOLED = {"a1": in_pool("main"), "b1": in_pool("main")}
FULL = {"pods": {"a1": 2, "b1": 2}, "cpu": 4}
LOSE_A = [f"{ZONE}=a"]


def test_a_pool_replaces_a_lost_zone_but_not_in_that_zone():
    workloads = {
        "web": FULL,
        "zonal": {"pods": {"a1": 1}, "cpu": 0, "require": {"zone": ["a"]}},
        "spread": {"pods": {"a1": 2, "b1": 1}, "cpu": 0, "spread": [{"topologyKey": "zone"}]},
    }
    database = database_of(POOLED, workloads, [node_pool("main")])
    found = impacts_of(database, lose=LOSE_A)
    assert fields(found["web"], *FATE, "node_group", "is_finding") == (2, 2, 0, 0, "main", False)
    assert fields(found["zonal"], *FATE) == (0, 0, 1, 0)
    assert "NodePool main adds no node" in found["zonal"].why
    assert fields(found["spread"], *FATE, "limit") == (0, 0, 2, 0, None)
    assert fields(impacts_of(database, lose=["a1"])["zonal"], *FATE) == (1, 1, 0, 0)
    assert fields(impacts_of(database, lose=LOSE_A, no_new_nodes=True)["web"], *FATE) == (
        0,
        0,
        2,
        0,
    )
    each = simulate(database, Question(lose_each="zone"))
    assert {o.failure: (o.total("waits_for_node"), o.total("pending")) for o in each} == {
        "a": (2, 3),
        "b": (2, 1),
    }


def test_a_lost_node_counts_against_the_limit_and_a_removed_one_does_not():
    database = database_of(POOLED, {"web": FULL}, [node_pool("main", limits={"cpu": "16"})])
    lost = impacts_of(database, lose=["a1"])["web"]
    assert fields(lost, *FATE, "limit") == (
        0,
        0,
        2,
        0,
        "NodePool main stops at its limit of 16 cpu",
    )
    assert fields(impacts_of(database, remove=["a1"])["web"], *FATE) == (2, 2, 0, 0)


def test_nodes_are_no_larger_than_needed_and_daemons_take_their_share():
    nodes = {"a1": in_pool("main", 16), "b1": in_pool("main", 4)}
    workloads = {
        "agent": {"kind": "DaemonSet", "pods": {"a1": 1, "b1": 1}, "cpu": 1},
        "apart": {"pods": {"a1": 1, "b1": 1}, "cpu": 3, "avoid": [{"topologyKey": "host"}]},
        "large": {"pods": {"a1": 1}, "cpu": 12},
        "whole": {"pending": 1, "cpu": 16},
    }
    pool = node_pool("main", types=["m4", "m16"], limits={"cpu": "40"})
    database = database_of(nodes, workloads, [pool])
    assert fields(impacts_of(database, scale={"shop/apart": 9})["apart"], *FATE) == (5, 5, 2, 0)
    found = impacts_of(database, scale={"shop/whole": 2})
    assert "every size of NodePool main is too small" in found["whole"].why


def test_a_size_that_no_node_shows_is_unknown_unless_the_requirements_bound_it():
    cpus = requirement("karpenter.k8s.aws/instance-cpu", "33", operator="Lt")
    workloads = {name: {"pending": 1, "cpu": cpu} for name, cpu in (("mid", 20), ("huge", 40))}
    database = database_of(POOLED, workloads | {"web": FULL}, [node_pool("main", "ab", (), [cpus])])
    found = impacts_of(database, scale={"shop/web": 6, "shop/huge": 2})
    assert fields(found["web"], *FATE) == (2, 2, 0, 0)
    assert fields(found["mid"], *FATE) == (0, 0, 0, 1)
    assert fields(found["huge"], *FATE) == (0, 0, 2, 0)


def test_the_heaviest_pool_that_suits_a_pod_supplies_it_and_the_rest_are_explained():
    ml = {"nodeSelector": {"team": "ml"}}
    workloads = {
        "web": FULL,
        "train": {
            "pending": 1,
            "spec": ml | {"tolerations": [{"key": "ml", "operator": "Exists"}]},
        },
        "intruder": {"pending": 1, "spec": ml},
        "typo": {"pending": 1, "spec": {"nodeSelector": {"team": "lm", ZONE: "a"}}},
    }
    pools = [
        node_pool("main"),
        node_pool("cheap", weight=10),
        node_pool("ml", labels={"team": "ml"}, taints=["ml"], weight=20),
    ]
    scale = {"shop/web": 5, "shop/intruder": 2, "shop/typo": 2}
    found = impacts_of(database_of(POOLED, workloads, pools), scale=scale)
    assert (found["web"].node_group, found["train"].node_group) == ("cheap", "ml")
    assert "the taint ml:NoSchedule of NodePool ml" in found["intruder"].why
    assert found["typo"].why.endswith("no group adds a node with team=lm")


def test_cluster_autoscaler_cannot_choose_a_zone_and_ignores_low_priorities():
    nodes = {"a1": in_group("web"), "b1": in_group("web")}
    workloads = {
        "web": FULL,
        "zonal": {"pending": 1, "cpu": 5, "require": {"zone": ["a"]}},
        "batch": {"pending": 1, "cpu": 5, "spec": {"priority": -11}},
    }
    database = database_of(nodes, workloads, [status({scaling_group("web"): (1, 2, 9)})])
    found = impacts_of(database, scale={"shop/web": 6, "shop/batch": 2})
    assert fields(found["web"], *FATE) == (2, 2, 0, 0)
    assert fields(found["zonal"], *FATE) == (0, 0, 0, 1)
    assert fields(found["batch"], *FATE) == (0, 0, 2, 0)


def test_cluster_autoscaler_stops_when_half_of_the_nodes_are_lost():
    nodes = {f"{zone}{index}": in_group(zone) for zone in "ab" for index in range(4)}
    groups = status({scaling_group(zone): (1, 4, 9) for zone in "ab"})
    database = database_of(nodes, {"web": {"pods": dict.fromkeys(nodes, 1), "cpu": 8}}, [groups])
    lost = impacts_of(database, lose=LOSE_A)["web"]
    assert fields(lost, *FATE) == (0, 0, 4, 0)
    assert "45%" in lost.why
    assert fields(impacts_of(database, remove=LOSE_A)["web"], *FATE) == (4, 4, 0, 0)


def test_the_peak_wakes_what_keda_has_scaled_to_zero_and_placeholders_only_yield():
    spec = {"scaleTargetRef": {"name": "worker"}, "maxReplicaCount": 3}
    scalers = [hpa("web", 3), manifest("keda.sh/v1alpha1", "ScaledObject", "w", "shop", spec=spec)]
    workloads = {
        "web": {"kind": "Deployment", "pods": {"a1": 1}, "cpu": 4},
        "worker": {"kind": "Deployment", "cpu": 4},
        "spare": placeholders({"a1": 1, "b1": 2}, 4),
    }
    database = database_of(POOLED, workloads, [*scalers, node_pool("main")])
    found = impacts_of(database, peak=True)
    assert {name: each.placed for name, each in found.items()} == {"web": 2, "worker": 3}
    assert sum(each.waits_for_node for each in found.values()) == 2
    assert list(impacts_of(database, lose=["b1"])) == []


def test_karpenter_spreads_over_the_zones_of_all_its_pools():
    """It sizes a node for the one pod that its skew allows, and the scheduler adds a second."""
    nodes = {"a1": in_pool("main", 4, taints=["full"]), "a2": in_pool("main", 32, taints=["full"])}
    spread = {"spread": [{"topologyKey": "zone"}], "spec": {"nodeSelector": {POOL: "main"}}}
    pools = [node_pool("main", "a", ["m4", "m32"]), node_pool("other", "b", ["m4"])]
    database = database_of(nodes, {"web": spread | {"pending": 1, "cpu": 2}}, pools)
    web = impacts_of(database, scale={"shop/web": 9})["web"]
    assert fields(web, *FATE) == (2, 2, 7, 0)
    assert "the domains of all NodePools" in web.why


def test_a_spread_that_needs_a_lost_zone_out_of_the_pools_is_unknown():
    nodes = POOLED | {"c1": in_pool("main"), "c2": in_pool("main")}
    honours = [{"topologyKey": "zone", "nodeTaintsPolicy": "Honor"}]
    web = {"pods": {"a1": 2, "b1": 2, "c1": 2, "c2": 1}, "cpu": 4, "spread": honours}
    database = database_of(nodes, {"web": web}, [node_pool("main", "abc")])
    found = impacts_of(database, lose=LOSE_A)["web"]
    assert fields(found, *FATE) == (0, 0, 0, 2)  # the second fits on c2, but only after the first
    assert found.remedy == "take that domain out of every NodePool"
