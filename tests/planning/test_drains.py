"""What a drain says of its nodes, and how one that is approved until they are empty plans again."""

import pytest

from resettle.errors import InputError
from resettle.plan.recheck import replan
from resettle.planfile.folder import manifest_path
from resettle.planfile.verify import Reviewed, review
from resettle.policy.load import from_document
from resettle.records.holds import Hold
from tests.builders import TAKEN_AT, find, manifest, manifests, snapshot_of
from tests.planning.plans import BY_ZONE, evicted, make_plan

NODES = {"a1": {"labels": {"pool": "old"}}, "a2": {}, "b1": {}}
WEB = {"kind": "Deployment", "hashed": True, "pods": {"a1": 1, "a2": 1}}
PRIMARY = {"cnpg.io/instanceRole": "primary"}


def policy(**settings):
    return from_document({"resettle": {"extends": "recommended"} | settings}, "policy.yaml")


def drained(items, what="a1", settings=None, holds=(), **options):
    snapshot = snapshot_of(items, captured="all")
    return make_plan(snapshot, policy(**settings or {}), None, holds, drain=[what], **options)


def remaining(plan):
    return {pod.pod: pod.message for cordon in plan.cordons for pod in cordon.remaining}


def again(plan, items, nodes=("a1",), vetoed=(), waits_for_jobs=False):
    deleted = {manifest_path(move) for move in plan.moves if move.pod in vetoed}
    left = review(plan, lambda path: path not in deleted)
    reviewed = Reviewed(**vars(left), policy=from_document(plan.policy, "plan"), digest="")
    snapshot = snapshot_of(items, captured="all")
    return replan(snapshot, reviewed, plan.cordons, nodes, waits_for_jobs=waits_for_jobs)


def test_every_pod_that_keeps_a_node_is_named_and_none_breaks_a_rule():
    bank = WEB | {"namespace": "bank"}
    items = manifests(NODES, {"web": WEB, "bank": bank, "old": {"pods": {"a1": 2}}})
    find(items, "Pod", "old-0")["metadata"]["deletionTimestamp"] = "2026-01-01T12:00:00Z"
    find(items, "Pod", "old-1")["metadata"]["deletionTimestamp"] = "2026-01-02T00:00:20Z"
    plan = drained(items, namespaces=["shop"])
    assert "web-0" in evicted(plan)
    assert remaining(plan) == {
        "bank-0": "this plan leaves its namespace out",
        "old-0": "it is stuck Terminating",
    }
    assert "broken hard rules" not in [gain.what for gain in plan.gains]


def test_a_mistyped_selector_is_warned_of_and_may_not_close_the_cluster():
    items, warnings = manifests(NODES, {"web": WEB}), []
    with pytest.raises(InputError, match="would leave no node open"):
        drained(items, "pol!=new", warn=warnings.append)
    assert warnings == ["--drain: no node has the label 'pol'; did you mean pool?"]
    plan = drained(items, "pool!=new", {"surge": {"when": "needed", "waitForNode": "10m"}})
    assert [(move.action, move.waits_for_node) for move in plan.moves] == [("surge", True)] * 2
    assert "shop/Deployment/web is cordoned" in plan.risks[0]


@pytest.mark.parametrize(("taints", "moves"), [("Honor", 1), ("Ignore", 0)])
def test_a_planned_cordon_is_a_taint(taints, moves):
    web = WEB | {"pods": {"a1": 1, "b1": 1}, "spread": [BY_ZONE[0] | {"nodeTaintsPolicy": taints}]}
    assert len(drained(manifests({"a1": {}, "b1": {}}, {"web": web})).moves) == moves


def test_a_drain_names_the_zone_whose_loss_it_makes_worse():
    plan = drained(manifests(NODES, {"web": WEB | {"pods": {"a1": 1, "b1": 1}, "cpu": 3}}))
    assert plan.risks == ()
    plan = drained(manifests(NODES, {"web": WEB | {"pods": {"a1": 1, "b1": 1}, "cpu": 5}}))
    (risk,) = plan.risks
    assert "losing zone b could leave pods of shop/Deployment/web Pending" in risk


def test_the_policy_for_drains_moves_disks_and_mends_nothing_else():
    db = {"kind": "StatefulSet", "pods": {"a1": 1, "a2": 1}, "zonalDisk": True}
    scratch = {"volumes": [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]}
    workloads = {"db": db, "web": WEB | {"pods": {"a2": 3}}, "cache": WEB | {"spec": scratch}}
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    waits = {"provisioner": "disk.example.test", "volumeBindingMode": "WaitForFirstConsumer"}
    classes = [manifest("storage.k8s.io/v1", "StorageClass", "fast", meta=default, **waits)]
    items = manifests(NODES, workloads, classes)
    assert remaining(drained(items)).keys() == {"db-0", "cache-0"}
    plan = drained(items, settings={"drainPolicy": "maintenance"})
    assert (evicted(plan), remaining(plan)) == (["cache-0", "db-0"], {})
    without = drained(manifests(NODES, workloads), settings={"drainPolicy": "maintenance"})
    assert "no storage class for its ephemeral volume" in remaining(without)["cache-0"]


def test_until_empty_heeds_vetoes_but_neither_caps_nor_cooldowns():
    workloads = {"web": WEB | {"pods": {"a1": 24}}, "api": WEB}
    holds = [
        Hold("shop", "Deployment/web", None, "cooldown", "moved", TAKEN_AT),
        Hold("shop", "Deployment/api", None, "vetoed", "vetoed", TAKEN_AT),
    ]
    plan = drained(manifests(NODES, workloads), holds=holds, until_empty=True)
    assert (len(plan.moves), remaining(plan)) == (24, {"api-0": "vetoed"})
    assert (plan.expires_at - plan.taken_at).days == 7
    with pytest.raises(InputError, match="every namespace"):
        drained(manifests(NODES, workloads), until_empty=True, namespaces=["shop"])


def test_a_newcomer_goes_unless_it_is_vetoed_or_takes_a_risk_that_was_not_shown():
    settings = {"downtime": "allow"}
    plan = drained(manifests(NODES, {"web": WEB}), settings=settings, until_empty=True)
    solo = {"kind": "StatefulSet", "pods": {"a1": 1}}
    later = manifests(NODES, {"web": WEB | {"pods": {"a1": 2, "a2": 1}}, "api": WEB, "solo": solo})
    moves, left = again(plan, later)
    assert sorted(move.pod for move in moves) == ["api-0", "web-0", "web-1"]
    assert [(pod.pod, pod.reason) for pod in left["a1"]] == [("solo-0", "downtime")]
    moves, _ = again(plan, later, vetoed=["web-0"])
    assert [move.pod for move in moves] == ["api-0"]


def test_replicas_go_before_their_primary_from_whichever_node():
    nodes = NODES | {"a2": NODES["a1"], "b2": {}}
    items = manifests(nodes, {"db": {"kind": "StatefulSet", "pods": {"a1": 1, "a2": 2}}})
    find(items, "Pod", "db-0")["metadata"]["labels"] |= PRIMARY
    plan = drained(items, "pool=old", until_empty=True)
    for *replicas, primary in (plan.moves, again(plan, items).moves):
        assert (primary.pod, "primary" in primary.risks, len(replicas)) == ("db-0", True, 2)
        assert primary.wave > max(move.wave for move in replicas)


def test_a_running_job_is_waited_for_and_then_evicted_as_a_named_risk():
    job = manifest(
        "batch/v1", "Job", "etl", "shop", spec={"template": {"spec": {"containers": []}}}
    )
    items = manifests(NODES, {"etl": {"kind": "Job", "pods": {"a1": 1, "a2": 1}}}, [job])
    plan = drained(items, until_empty=True)
    assert "job" in plan.moves[0].risks
    moves, left = again(plan, items, waits_for_jobs=True)
    assert (moves, [pod.is_temporary for pod in left["a1"]]) == ((), [True])
    assert [move.pod for move in again(plan, items).moves] == ["etl-0"]


def test_other_rules_leave_the_pods_of_a_drained_node_to_the_drain():
    marked = {"unschedulable": True, "labels": {"resettle.io/cordoned": "drain"}, "taints": ["x"]}
    items = manifests(NODES | {"a1": marked}, {"web": WEB | {"pods": {"a1": 1, "b1": 1}}})
    assert evicted(make_plan(snapshot_of(items, captured="all"), policy())) == []
    assert evicted(drained(items)) == ["web-0"]
