"""A remedy names all that stands in the way, so following it unblocks the finding."""

import pytest

from tests.builders import find, manifests
from tests.planning.plans import (
    BY_ZONE,
    RETIRING,
    SPREAD,
    TAINTS,
    blocked,
    evicted,
    make_unready,
    plan_of,
)

NODES = {"a1": RETIRING, "a2": {}}
SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
CRITICAL = {"priorityClassName": "system-cluster-critical"}
WITH_CLAIMS = {"DefaultEvictor": {"podProtections": {"extraEnabled": ["PodsWithPVC"]}}}


def lifting(*protections):
    return {"DefaultEvictor": {"podProtections": {"defaultDisabled": list(protections)}}}


@pytest.mark.parametrize(
    ("web", "before", "keys", "after"),
    [
        (
            {"spec": SCRATCH},
            {},
            ["resettle.disposableVolumes"],
            {"resettle": {"disposableVolumes": {"names": ["tmp"]}}},
        ),
        (
            {"spec": {"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]} | CRITICAL},
            {},
            ["PodsWithLocalStorage to podProtections.defaultDisabled", "SystemCriticalPods to"],
            {"plugins": lifting("PodsWithLocalStorage", "SystemCriticalPods")},
        ),
        (
            {"kind": "StatefulSet", "zonalDisk": True},
            {"plugins": WITH_CLAIMS},
            ["podProtections.extraEnabled"],
            {},
        ),
        (
            {"spec": SCRATCH},
            {"resettle": {"downtime": "forbid"}, "maxNoOfPodsToEvictTotal": 0},
            ["disposableVolumes.names", "resettle.downtime to allow", "maxNoOfPodsToEvictTotal"],
            {"resettle": {"disposableVolumes": {"names": ["tmp"]}}, "maxNoOfPodsToEvictTotal": 1},
        ),
        (
            {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
            {},
            ["resettle.ignoredOptOuts"],
            {"resettle": {"ignoredOptOuts": ["karpenter.sh/do-not-disrupt"]}},
        ),
    ],
)
def test_following_the_remedy_unblocks(web, before, keys, after):
    def planned(plugins=None, **top_level):
        return plan_of(
            manifests(NODES, {"web": {"pods": {"a1": 1}} | web}),
            TAINTS | (plugins or {}),
            **top_level,
        )

    remedy = blocked(planned(**before), "web-0").remedy
    assert [key for key in keys if key not in remedy] == []
    assert remedy.count("; and ") == len(keys) - 1
    assert evicted(planned(**after)) == ["web-0"]


def test_a_protection_is_not_the_whole_remedy_where_a_disk_pins_the_pod():
    db = {"kind": "StatefulSet", "pods": {"a1": 2}, "zonalDisk": True, "spread": BY_ZONE}
    plan = plan_of(manifests({"a1": {}, "b1": {}}, {"db": db}), SPREAD | WITH_CLAIMS)
    (left,) = plan.blocked
    assert left.reason == "protected"
    assert "VolumeBinding" in left.filters and "; and " in left.remedy


def test_a_hurt_workload_moves_at_a_higher_pace():
    items = manifests(NODES, {"web": {"pods": {"a1": 1, "a2": 2}}})
    make_unready(items, "web-2")
    assert "evictionsPerWorkload.atATime" in blocked(plan_of(items, TAINTS), "web-0").remedy
    assert evicted(plan_of(items, TAINTS, resettle={"evictionsPerWorkload": {"atATime": 2}}))


FORBID, SURGE = {"downtime": "forbid"}, {"surge": {"when": "needed"}}
LONE = {"kind": "Deployment", "hashed": True}
SHUT = {"budget": {"maxUnavailable": 0}}


def remedy_of(web, nodes=NODES, others=None, **settings):
    """None, if the pod moves."""
    items = manifests(nodes, {"web": {"pods": {"a1": 1}} | web} | (others or {}))
    plan = plan_of(items, TAINTS, resettle=settings)
    return None if "web-0" in evicted(plan) else blocked(plan, "web-0").remedy


@pytest.mark.parametrize(
    ("web", "before", "words", "after"),
    [
        (LONE, FORBID, "resettle.surge: {when: needed}", FORBID | SURGE),
        (LONE | SHUT, {}, "resettle.surge: {when: needed}", SURGE),
        (
            LONE | {"spec": CRITICAL},
            SURGE,
            "resettle.surge: {criticalPods: true}",
            {"surge": {"when": "needed", "criticalPods": True}},
        ),
        (
            {"kind": "Cluster", "apiVersion": "example.test/v1"},
            {},
            "resettle.controllers: [Cluster]",
            {"controllers": ["Cluster"]},
        ),
        (
            {"spec": {"schedulerName": "mine"}},
            {},
            "resettle.schedulers: {mine: default-scheduler}",
            {"schedulers": {"mine": "default-scheduler"}},
        ),
    ],
)
def test_a_setting_that_a_remedy_names_works(web, before, words, after):
    assert words in remedy_of(web, **before)
    assert remedy_of(web, **after) is None


@pytest.mark.parametrize(
    ("web", "settings", "words"),
    [
        ({"spec": {"volumes": [{"name": "logs", "hostPath": {"path": "/"}}]}}, {}, "disposable"),
        ({"kind": "Pod"}, FORBID, "replica"),
        (SHUT, {}, "replica"),
        (SHUT, {}, "surge"),
        ({"spec": CRITICAL}, {}, "surge"),
        (LONE | SHUT | {"spec": SCRATCH}, SURGE, "when: needed"),
        (LONE | {"cpu": 9}, {"surge": {"when": "needed", "waitForNode": "1m"}}, "waitForNode lets"),
    ],
)
def test_a_remedy_that_could_not_work_is_not_given(web, settings, words):
    nodes = NODES | ({"a2": {"taints": ["full"]}} if "cpu" in web else {})
    assert words not in remedy_of(web, nodes, **settings)


def test_a_crashing_pod_under_a_budget_is_let_go_by_its_eviction_policy():
    for extra, pods in (({}, []), ({"unhealthyPodEvictionPolicy": "AlwaysAllow"}, ["web-0"])):
        items = manifests(
            NODES, {"web": {"pods": {"a1": 1}, "budget": {"minAvailable": 1} | extra}}
        )
        make_unready(items, "web-0")
        find(items, "PodDisruptionBudget", "web")["status"]["currentHealthy"] = 0
        plan = plan_of(items, TAINTS)
        assert evicted(plan) == pods
        assert pods or "unhealthyPodEvictionPolicy to AlwaysAllow" in blocked(plan, "web-0").remedy


def test_the_toleration_and_the_pods_that_hold_the_room_are_named():
    others = {"batch": {"pods": {"a2": 2}, "cpu": 4}}
    remedy = remedy_of({"cpu": 3, "spec": {"priority": 9}}, others=others)
    assert "have it tolerate retiring:NoSchedule, so that it can run on a1" in remedy
    assert "lower priority that hold its room on a2: shop/batch-" in remedy


@pytest.mark.parametrize(
    ("modes", "action"),
    [
        (["ReadWriteOnce", "ReadOnlyMany"], "evict"),
        (["ReadOnlyMany"], "surge"),
        (["ReadWriteOnce", "ReadWriteMany"], "surge"),
    ],
)
def test_no_surge_gives_a_single_writers_disk_two_pods(modes, action):
    items = manifests(NODES, {"web": LONE | {"pods": {"a1": 1}, "zonalDisk": True}})
    find(items, "PersistentVolumeClaim", "data-web-0")["spec"]["accessModes"] = modes
    volumes = find(items, "Pod", "web-0")["spec"]["volumes"]
    find(items, "ReplicaSet", "web")["spec"]["template"]["spec"]["volumes"] = volumes
    assert plan_of(items, TAINTS, resettle=SURGE).moves[0].action == action
