"""A node is called empty only if no pod, volume or later need is lost with it."""

import pytest

from resettle.errors import InputError
from resettle.plan.recheck import unemptiable
from resettle.policy.scheduler.model import SchedulerConfig
from tests.builders import HOST, ZONE, manifest, manifests, policy_of, snapshot_of, template
from tests.planning.plans import BY_HOST, plan_of
from tests.planning.test_consolidation import closed, kept, pack
from tests.planning.test_drains import NODES, WEB, again, drained, remaining

LOCAL = {"local": {"path": "/mnt/disk"}}
CSI = {"csi": {"driver": "disk.example.test", "volumeHandle": "1"}}


def volume(name, key, value, source=LOCAL, phase="Bound", **spec):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    spec |= source | {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    if phase != "Available":
        spec["claimRef"] = {"namespace": "shop", "name": name}
    return manifest("v1", "PersistentVolume", name, spec=spec, status={"phase": phase})


def test_a_drained_node_is_kept_in_use_by_the_data_that_lies_on_it():
    nodes = NODES | {"b1": {"labels": {"topology.example.test/node": "b1", "disks": "fast"}}}
    volumes = [
        volume("bound", HOST, "b1"),
        volume("by-label", "disks", "fast"),
        volume("of-a-driver", "topology.example.test/node", "b1", CSI),
        volume("retained", HOST, "b1", phase="Released", persistentVolumeReclaimPolicy="Retain"),
        volume("wiped", HOST, "b1", phase="Released", persistentVolumeReclaimPolicy="Delete"),
        volume("unclaimed", HOST, "b1", phase="Available"),
        volume("zonal", ZONE, "b", CSI),
        volume("elsewhere", HOST, "a1"),
    ]
    items = manifests(nodes, {"web": WEB}, volumes)
    plan = drained(items, "b1", until_empty=True)

    expected = ["pvc/bound", "pvc/by-label", "pvc/of-a-driver", "pvc/retained"]
    assert list(remaining(plan)) == expected
    assert [each.pod for each in again(plan, items, ["b1"]).remaining["b1"]] == expected


def test_the_control_plane_is_drained_only_by_name():
    nodes = NODES | {"a0": {"labels": {"node-role.kubernetes.io/control-plane": "", "pool": "old"}}}
    nodes["b0"] = {"labels": {"kubernetes.io/role": "master", "pool": "old"}}
    nodes["c0"] = {"labels": {"pool": "old"}, "taints": ["node-role.kubernetes.io/master"]}
    items, warnings = manifests(nodes, {"web": WEB}), []

    assert closed(drained(items, "pool=old", warn=warnings.append)) == ["a1"]
    assert "leaving out a0, b0, c0" in warnings[0]
    assert closed(drained(items, "a0")) == ["a0"]
    with pytest.raises(InputError, match="drained only by name"):
        drained(items, "node-role.kubernetes.io/control-plane")


def test_a_retained_volume_or_a_daemons_opt_out_keeps_a_node_even_if_it_came_after_the_plan():
    nodes, pet = {name: {} for name in ("a1", "a2", "a3", "a4")}, {"kind": "Pod", "pods": {"a1": 1}}
    store = {"kind": "DaemonSet", "pods": {"a2": 1}}
    store["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    before = plan_of(manifests(nodes, {"pet": pet}), pack())
    items = manifests(nodes, {"pet": pet, "store": store}, [volume("old", HOST, "a3", LOCAL)])
    plan = plan_of(items, pack())

    assert (closed(before), closed(plan)) == (["a2", "a3", "a4"], ["a4"])
    assert "shop/store-0 would be lost with it" in kept(plan)["a2"]
    assert "the volume old of the claim shop/old" in kept(plan)["a3"]
    rules = snapshot_of(items), policy_of(pack()), SchedulerConfig()
    assert unemptiable(*rules, before.cordons, ()).keys() == {"a2", "a3"}


def spared(nodes, workloads, objects=(), **options):
    return plan_of(manifests(nodes, workloads, objects), pack(survive=["zone"]), **options)


def cron_job(cpu):
    job = {"spec": {"template": template("nightly", {"cpu": cpu})}}
    return manifest("batch/v1", "CronJob", "nightly", "shop", spec={"jobTemplate": job})


def test_a_cron_job_between_runs_keeps_a_node_that_is_large_enough_and_has_the_room():
    nodes = {"a1": {}, "a2": {}, "a3": {"cpu": 64, "labels": {"size": "big"}}}
    web = {"web": {"kind": "Pod", "pods": {"a1": 1}, "cpu": 4}}
    prices = {"prices": [{"hourly": 20, "nodeSelector": "size=big"}, {"hourly": 0.2}]}
    assert closed(spared(nodes, web, resettle=prices)) == ["a2", "a3"]

    plan = spared(nodes, web, [cron_job(32)], resettle=prices)
    assert closed(plan) == ["a2"]
    assert "the next pod of shop/CronJob/nightly fits on" in kept(plan)["a3"]
    assert len(closed(spared({name: {} for name in nodes}, web, [cron_job(6)]))) == 1


def test_a_suspended_job_keeps_the_only_node_that_it_fits_on():
    job = {"suspend": True, "template": template("train", {"cpu": 20})}
    objects = [manifest("batch/v1", "Job", "train", "shop", spec=job)]
    items = manifests({"a1": {}, "a2": {"cpu": 32}}, {}, objects)
    assert "shop/Job/train" in kept(plan_of(items, pack(nodeSelector=f"{HOST}=a2")))["a2"]


def test_a_local_volume_does_not_follow_its_pod_to_another_node_that_its_affinity_admits():
    claim = manifest("v1", "PersistentVolumeClaim", "data", "shop", spec={"volumeName": "data"})
    uses = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    objects = [claim | {"status": {"phase": "Bound"}}, volume("data", ZONE, "a")]
    items = manifests(NODES, {"db": WEB | {"spec": uses}}, objects)
    plan = drained(items, settings={"drainPolicy": "maintenance"})
    assert remaining(plan) == {"db-0": "it has local storage: the local volume of the claim data"}


def test_a_rollout_that_must_begin_with_a_new_pod_keeps_a_place_for_it():
    nodes = {f"a{index}": {} for index in range(1, 6)}
    web = {"kind": "Deployment", "pods": {"a1": 1, "a2": 1, "a3": 1}, "avoid": BY_HOST}
    plan = spared(nodes, {"web": web})
    assert len(closed(plan)) == 1
    assert "the next rollout of shop/Deployment/web" in "".join(kept(plan).values())

    web["ownerSpec"] = {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}
    assert closed(spared(nodes, {"web": web})) == ["a4", "a5"]


def test_a_daemons_budget_counts_the_nodes_that_earlier_plans_emptied():
    nodes = {f"a{index}": {} for index in range(1, 6)}
    store = {"kind": "DaemonSet", "pods": dict.fromkeys(nodes, 1), "budget": {"minAvailable": 3}}
    plan = spared(nodes, {"store": store})
    assert len(closed(plan)) == 2
    assert set(kept(plan).values()) == {"the budget shop/store can spare no more daemon pods"}

    nodes |= {name: {"unschedulable": True} for name in closed(plan)}
    assert closed(spared(nodes, {"store": store})) == []


def test_each_zone_keeps_a_node_of_a_tainted_pool_and_one_for_an_idle_disk():
    reserved = {name: {"taints": ["reserved"]} for name in ("a1", "a2", "b1", "c1")}
    reserved["a2"]["taints"].append("DeletionCandidateOfClusterAutoscaler")
    claim = manifest("v1", "PersistentVolumeClaim", "data", "shop", spec={"volumeName": "data"})
    items = manifests(reserved | {"d1": {}, "d2": {}}, {}, [claim, volume("data", ZONE, "d", CSI)])
    plan = plan_of(items, pack())

    assert [name[0] for name in closed(plan)] == ["a", "d"]
    assert kept(plan)["b1"].endswith("in zone b of the pool with the taint reserved:NoSchedule")


def test_pools_that_share_a_taint_each_keep_a_node():
    nodes = {name: {"taints": ["gpu"], "labels": {"pool": name}} for name in ("a1", "a2")}
    assert closed(spared(nodes | {"a3": {}}, {})) == ["a3"]


def test_a_node_stays_if_most_of_its_pods_request_nothing():
    workloads = {
        "web": {"pods": {"a1": 1, "a2": 1, "a3": 1}},
        "vague": {"pods": {"a2": 1, "a3": 3}, "container": {"resources": {}}},
    }
    plan = spared({name: {} for name in ("a1", "a2", "a3")}, workloads)
    assert closed(plan) == ["a1", "a2"]
    assert "request no cpu or memory" in kept(plan)["a3"]


def test_the_charts_own_pod_keeps_no_node():
    own = {"kind": "Job", "pods": {"a2": 1}, "labels": {"app.kubernetes.io/name": "resettle"}}
    own["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    job = {"backoffLimit": 0, "template": template("own", own)}
    workloads = {"web": WEB | {"pods": {"a1": 1, "b1": 1}}, "own": own}
    items = manifests(NODES, workloads, [manifest("batch/v1", "Job", "own", "shop", spec=job)])
    plugins = pack(survive=["zone"], leaveRunningJobs=True)
    plan = plan_of(items, plugins)

    assert (closed(plan), plan.moves) == (["a2"], ())
    rules = snapshot_of(items), policy_of(plugins), SchedulerConfig()
    assert unemptiable(*rules, plan.cordons, ()) == {}
    assert remaining(drained(items, "a2")) == {}


def test_a_drain_names_each_node_whose_daemon_cannot_be_spared():
    nodes = {f"a{index}": {"labels": {"pool": "old"}} for index in range(1, 7)} | {"a7": {}}
    store = {"kind": "DaemonSet", "pods": dict.fromkeys(nodes, 1), "budget": {"minAvailable": 6}}
    disk = {"kind": "DaemonSet", "pods": {"a2": 1, "a7": 1}}
    disk["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    items = manifests(nodes, {"store": store, "disk": disk})

    budget, opt_out = (risk for risk in drained(items, "pool=old").risks if "daemon" in risk)
    assert "on a1, a2, a3, a4, a5, a6, and" in budget
    assert "the budget shop/store can spare no more" in budget
    assert "on a2, and" in opt_out
    assert "shop/DaemonSet/disk has opted out of eviction" in opt_out
    assert drained(items, "a1").risks == ()
