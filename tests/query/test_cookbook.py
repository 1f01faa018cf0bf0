"""Each recipe has a test of its name, with an answer worked out from the cluster's description."""

import pytest

from resettle import api
from resettle.query.cookbook import recipes
from resettle.records.documents import FORMAT_VERSION, Entry, Receipt
from resettle.records.folder import add_record
from resettle.snapshot.folder import write_snapshot
from tests.builders import HOST, ZONE, find, manifests, snapshot_of
from tests.query.fleet import ARN, day, query, rows, run

GIB, MIB = 2**30, 2**20
TAINTS = "RemovePodsViolatingNodeTaints"


def test_every_recipe_has_a_test_and_asks_a_question():
    assert len(recipes()) >= 12
    for name, recipe in recipes().items():
        assert f"test_{name.replace('-', '_')}" in globals()
        assert recipe.question.endswith("?")


def test_zone_failure(shop):
    in_b = ("b", "bank", "ReplicaSet/db", 2)
    assert rows(shop.recipe("zone-failure")) == [("a", "shop", "ReplicaSet/cart", 2), in_b]
    assert rows(shop.recipe("zone-failure", zone="b")) == [in_b]


def test_node_failure(shop):
    assert rows(shop.recipe("node-failure")) == [("b1", "bank", "ReplicaSet/db", 2)]
    assert rows(shop.recipe("node-failure", node="a*")) == []


@pytest.mark.parametrize(
    ("recipe", "pair", "message"),
    [
        ("zone-failure", "zone=b", "zone=b matches no zone; did you mean eu-west-1b?"),
        ("node-failure", "node=b2*", "did you mean b1?"),
        ("skew-history", "namespace=shp", "did you mean shop?"),
        ("skew-history", "cluster=tset", "did you mean test?"),
    ],
)
def test_a_parameter_that_matches_nothing_is_an_error(folder_of, recipe, pair, message):
    folder = folder_of({"a1": {"zone": "eu-west-1a"}, "b1": {"zone": "eu-west-1b"}}, {"web": {}})
    assert message in run("query", folder, "-r", recipe, "-p", pair, code=2).stderr


def test_a_caveat_goes_with_the_answer(shop_folder):
    asked = ("query", shop_folder, "--recipe", "zone-headroom")
    assert "only compares totals" in run(*asked).stdout
    for_programs = run(*asked, "--format", "csv")
    assert "only compares totals" in for_programs.stderr
    assert "totals" not in for_programs.stdout


def test_a_replica_that_is_not_ready_is_no_survivor(tmp_path):
    items = manifests({"a1": {}, "b1": {}}, {"web": {"pods": {"a1": 1, "b1": 1}}})
    find(items, "Pod", "web-1")["status"]["conditions"][0]["status"] = "False"
    write_snapshot(snapshot_of(items), tmp_path)
    assert rows(api.open(tmp_path).recipe("zone-failure")) == [("a", "shop", "ReplicaSet/web", 1)]
    assert rows(api.open(tmp_path).recipe("node-failure")) == [("a1", "shop", "ReplicaSet/web", 1)]


def test_zone_headroom(folder_of):
    nodes = {
        "a1": {"memory": "1Gi"},
        "b1": {"cpu": 2, "memory": "1Gi"},
        "c1": {"unschedulable": True},
    }
    workloads = {
        "web": {"pods": {"a1": 2, "b1": 1}, "cpu": 1},
        "logs": {"kind": "DaemonSet", "pods": {"a1": 1}},
    }
    simulate = "resettle simulate --lose-each zone"
    assert rows(api.open(folder_of(nodes, workloads)).recipe("zone-headroom")) == [
        ("a", 2000, 1000, 256 * MIB, GIB - 128 * MIB, False, None),
        ("b", 1000, 5900, 128 * MIB, GIB - 384 * MIB, True, simulate),
        ("c", 0, 6900, 0, 2 * GIB - 512 * MIB, True, simulate),
    ]


def test_blocking_budgets(shop):
    assert rows(shop.recipe("blocking-budgets")) == [
        ("bank", "db", "overlaps another budget", 2, 1),
        ("bank", "db-again", "overlaps another budget", 2, 1),
        ("shop", "cart", "never allows a disruption", 2, 2),
    ]


def test_unbudgeted_workloads(shop):
    assert rows(shop.recipe("unbudgeted-workloads")) == [
        ("shop", "Deployment/web", 4, 0),
        ("shop", "ReplicaSet/huge", 2, 0),
    ]


def test_impossible_constraints(folder_of):
    both, three_zones = {"a1": 1, "b1": 1}, [{"topologyKey": "zone", "minDomains": 3}]
    workloads = {
        "crowd": {"pods": both, "pending": 1, "avoid": [{"topologyKey": "host"}]},
        "friendless": {"pending": 1, "follow": [{"topologyKey": "zone", "app": "nobody"}]},
        "nowhere": {"pending": 1, "require": {"zone": ["z"]}},
        "racks": {"pending": 1, "spread": [{"topologyKey": "rack"}]},
        "wide": {"pods": both, "pending": 1, "spread": three_zones},
        # These can be met, some only just.
        "pair": {"pods": {"a1": 2}, "avoid": [{"topologyKey": "host"}]},
        "narrow": {"pods": both, "spread": three_zones},
        "unlabelled": {"pods": {"a1": 3}, "avoid": [{"topologyKey": "rack"}]},
        "flock": {"pending": 1, "follow": [{"topologyKey": "zone"}]},
    }
    answer = api.open(folder_of({"a1": {}, "b1": {}}, workloads)).recipe("impossible-constraints")
    assert answer.select("workload", "why").rows() == [
        ("ReplicaSet/crowd", f"3 pods each need their own {HOST}, and there are 2"),
        ("ReplicaSet/friendless", "no pod matches app=nobody"),
        ("ReplicaSet/nowhere", "no node matches its nodeSelector and node affinity"),
        ("ReplicaSet/racks", "no node that counts has the label rack"),
        ("ReplicaSet/wide", f"minDomains is 3 and {ZONE} has 2, which hold 2 of its 3 pods"),
    ]


def test_why_pending(shop):
    assert shop.recipe("why-pending").drop("message").rows() == [
        ("shop", day(2), "shop", "ReplicaSet/gpu", "node-selection", 1, 86400),
        ("shop", day(2), "shop", "ReplicaSet/huge", "room", 2, 86400),
    ]


def test_stuck_findings(shop):
    assert rows(shop.recipe("stuck-findings")) == [
        ("shop", "cart-0", TAINTS, "the budget cart never allows a disruption")
    ]


def test_fullest_nodes(shop):
    assert rows(shop.recipe("fullest-nodes")) == [("b1", "b", 95.0, 0.6, 2.7)]
    assert shop.recipe("fullest-nodes", percent=5)["node_name"].to_list() == ["b1", "a2"]


def test_fleet_summary(fleet_store):
    assert api.open(fleet_store).recipe("fleet-summary").rows() == [
        (ARN, day(3), 3, 4, 1.7, 0, 0),
        ("prod", day(5), 4, 9, 2.8, 2, 2),
    ]


def test_skew_history(fleet_store):
    fleet = api.open(fleet_store)
    assert fleet.recipe("skew-history").rows() == [
        (ARN, "shop", day(3), 0, 0),
        ("prod", "shop", day(2), 4, 1),
        ("prod", "shop", day(3), 0, 0),
        ("prod", "shop", day(4), 3, 1),
        ("prod", "shop", day(5), 5, 1),
    ]
    assert len(fleet.recipe("skew-history", cluster="arn:*")) == 1


def test_skewed_since(fleet_store):
    assert api.open(fleet_store).recipe("skewed-since").rows() == [
        ("prod", "shop", "Deployment/web", ZONE, 5, day(4), 2)
    ]
    assert api.open(fleet_store, clusters=[ARN]).recipe("skewed-since").is_empty()


def test_moving_workloads(fleet_store):
    fleet = api.open(fleet_store)
    assert fleet.recipe("moving-workloads", at_least=1).rows() == [
        ("prod", "shop", "Deployment/web", 3, 5, day(5))
    ]
    assert fleet.recipe("moving-workloads", at_least=4).is_empty()


def test_what_changed(fleet_store):
    assert query(fleet_store, "--recipe", "what-changed") == [
        ("prod", "Node/b1", "label tier", None, "old"),
        ("prod", "Node/b1", "taints", None, "retiring:NoSchedule"),
        ("prod", "Node/c2", "state", None, "Ready"),
        ("prod", "shop/Deployment/web", f"findings of {TAINTS}", None, "1"),
        ("prod", "shop/Deployment/web", "pods on a1", "4", "5"),
        ("prod", "shop/Deployment/web", "pods on c1", "1", None),
    ]


def test_what_changed_starts_with_a_summary_for_people(fleet_store):
    found = query(fleet_store, "--recipe", "what-changed", "--param", "summary=true")
    assert [row[1:] for row in found[:-6]] == [
        ("(total)", "findings", "1", "2"),
        ("(total)", "findings of hard rules", "1", "2"),
        ("(total)", "nodes", "3", "4"),
        ("(total)", "nodes not ready or cordoned", "0", "0"),
        ("(total)", "pods", "9", "9"),
        ("(total)", "pods unscheduled", "0", "0"),
        ("(total)", "workloads", "2", "2"),
        ("(changed)", "nodes added", None, "1"),
        ("(changed)", "nodes with other labels or taints", None, "1"),
        ("(changed)", "objects with other findings", None, "1"),
        ("(changed)", "workloads with other pods or nodes", None, "1"),
    ]
    assert "(total)" in run("query", fleet_store, "-r", "what-changed").stdout.splitlines()[2]


def test_what_changed_between_two_folders(folder_of):
    before = folder_of({"a1": {}}, name="before", taken_at=day(2))
    after = folder_of({"a1": {"unschedulable": True}}, name="after", taken_at=day(3))
    assert query(after, "--with", before, "--recipe", "what-changed") == [
        ("test", "Node/a1", "state", "Ready", "Ready, cordoned")
    ]


def receipt(cluster, finished_day, landings):
    entries = tuple(
        Entry(
            namespace="shop",
            pod=f"web-{number}",
            uid=f"uid-{number}",
            workload="Deployment/web",
            rule=TAINTS,
            outcome="evicted" if actual else "pending",
            predicted_node="a1",
            actual_node=actual,
        )
        for number, actual in enumerate(landings)
    )
    return Receipt(
        format_version=FORMAT_VERSION,
        cluster=cluster,
        plan_digest="sha256:1",
        status="applied",
        started_at=day(2),
        finished_at=day(finished_day),
        evictions=entries,
    )


def test_prediction_accuracy(fleet_store, tmp_path):
    add_record(receipt("prod", 2, ["a1", None, None, None]), tmp_path)  # then resumed
    add_record(receipt("prod", 3, ["a1", "a1", "b1", None]), tmp_path)
    add_record(receipt(ARN, 3, ["b1"]), tmp_path)
    asked = (fleet_store, "--recipe", "prediction-accuracy")
    in_prod = ("prod", TAINTS, 3, 2, 66.7)
    assert query(*asked, "--records", tmp_path) == [(ARN, TAINTS, 1, 0, 0.0), in_prod]
    assert query(*asked, "--records", tmp_path, "--cluster", "prod") == [in_prod]
    assert "give it with --records" in run("query", *asked, code=2).stderr
