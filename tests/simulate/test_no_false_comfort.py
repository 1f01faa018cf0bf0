"""Failures that look harmless, and are not."""

import json

import pytest

from resettle.policy.load import load_policy
from resettle.simulate.listing import verdict
from resettle.snapshot.folder import write_snapshot
from resettle.sql.database import Database
from tests.builders import find, manifests, snapshot_of
from tests.query.fleet import run
from tests.simulate.test_simulate import EACH, NODES, database_of, impacts_of


def after(items, **changes):
    database = Database(snapshot_of(items, captured="all"), load_policy(None, pytest.fail))
    return impacts_of(database, **changes)


def test_a_deployments_disk_stays_attached_to_the_lost_node():
    items = manifests(
        NODES | {"b2": {}}, {"db": {"kind": "Deployment", "pods": {"b1": 1}, "zonalDisk": True}}
    )
    volumes = find(items, "Pod", "db-0")["spec"]["volumes"]
    find(items, "ReplicaSet", "db")["spec"]["template"]["spec"]["volumes"] = volumes
    db = after(items, lose=["b1"])["db"]
    assert (verdict(db), db.waits_for_deletion) == ("dark until deletion", 1)
    assert "stays attached" in db.why and "second" not in db.remedy
    assert verdict(after(items, remove=["b1"])["db"]) == "goes dark"


@pytest.mark.parametrize(
    ("size", "lost", "is_stopped"),
    [(4, 2, False), (4, 3, True), (4, 4, False), (6, 3, False), (50, 28, True), (51, 29, False)],
)
def test_evictions_stop_in_a_small_zone_that_is_mostly_down(size, lost, is_stopped):
    nodes = {f"b{n}": {"labels": {"down": str(n < lost)}} for n in range(size)} | {"a1": {}}
    database = database_of(nodes, {"web": {"pods": {"a1": 1, "b0": 1}}})
    web = impacts_of(database, lose=["down=True"])["web"]
    assert (web.not_recreated, "evicts nothing" in web.why) == (is_stopped, is_stopped)


def test_they_stop_when_every_zone_is_down():
    web = impacts_of(database_of(NODES, {"web": {"pods": EACH}}), lose=list(NODES))["web"]
    assert (web.not_recreated, web.stays_dark) == (3, True)


def test_a_daemon_set_goes_dark_or_breaks_its_budget_but_a_static_pod_is_no_workload():
    workloads = {
        "gpu": {"kind": "DaemonSet", "pods": {"b1": 1}},
        "dns": {"kind": "DaemonSet", "pods": EACH, "budget": {"minAvailable": 3}},
        "logs": {"kind": "DaemonSet", "pods": EACH},
        "etcd": {
            "kind": "Pod",
            "pods": {"b1": 1},
            "annotations": {"kubernetes.io/config.mirror": "x"},
        },
    }
    found = impacts_of(database_of(NODES, workloads), lose=["b1"])
    assert {name: verdict(each) for name, each in found.items()} == {
        "gpu": "stays dark",
        "dns": "below budget",
    }


def test_a_pod_on_a_node_that_is_not_ready_is_no_survivor():
    database = database_of(NODES | {"a1": {"ready": False}}, {"web": {"pods": {"a1": 1, "b1": 1}}})
    assert impacts_of(database, lose=["b1"])["web"].goes_dark


def test_max_unavailable_counts_from_the_wanted_replicas():
    web = {"kind": "Deployment", "pods": EACH, "budget": {"maxUnavailable": 1}}
    for replicas, broken in ((3, None), (4, "web")):
        database = database_of(NODES, {"web": web | {"ownerSpec": {"replicas": replicas}}})
        assert impacts_of(database, lose=["b1"])["web"].below_budget == broken


def test_an_added_node_does_not_get_its_models_local_volume():
    nodes = {name: {"labels": {"lvm/node": f"id-{name}"}} for name in NODES}
    items = manifests(nodes, {"db": {"kind": "StatefulSet", "pods": {"b1": 1}, "zonalDisk": True}})
    assert after(items, lose=["b1"], add={"b1": 1})["db"].placed == 1
    terms = find(items, "PersistentVolume", "data-db-0")["spec"]["nodeAffinity"]["required"]
    terms["nodeSelectorTerms"][0]["matchExpressions"][0] |= {"key": "lvm/node", "values": ["id-b1"]}
    assert after(items, lose=["b1"], add={"b1": 1})["db"].pending == 1


def test_where_room_runs_out_every_rival_is_at_risk():
    nodes = {"a1": {"cpu": 4}, "b1": {"cpu": 16}}
    workloads = {name: {"pods": {"b1": 1}, "cpu": 2} for name in ("one", "two", "three")}
    found = impacts_of(database_of(nodes, workloads), lose=["b1"])
    assert sum(each.pending for each in found.values()) == 1
    assert {verdict(each) for each in found.values()} == {"may stay dark"}


def test_a_large_pod_is_at_risk_from_small_ones_that_may_come_first():
    nodes = {"a1": {"cpu": 4}, "a2": {"cpu": 4}, "b1": {"cpu": 16}}
    workloads = {"large": {"pods": {"b1": 1}, "cpu": 4}, "small": {"pods": {"b1": 2}, "cpu": 1}}
    found = impacts_of(database_of(nodes, workloads), lose=["b1"])
    assert (found["large"].pending, found["large"].at_risk, found["small"].at_risk) == (0, 1, 0)


def test_a_question_is_asked_of_the_cluster_as_a_plan_leaves_it(tmp_path):
    snapshot, plan = tmp_path / "snapshot", tmp_path / "plan"
    write_snapshot(database_of(NODES, {"web": {"pods": {"a1": 2}}}).snapshot, snapshot)
    run("plan", snapshot, "--policy", "recommended", "--out", plan)
    asked = ("simulate", snapshot, "--lose", "a1", "--format", "json")
    assert [
        json.loads(run(*asked, *more).stdout)[0]["goes_dark"] for more in ((), ("--plan", plan))
    ] == [True, False]
    write_snapshot(database_of(NODES, {}).snapshot, snapshot)
    assert "another snapshot" in run(*asked, "--plan", plan, code=2).stderr
