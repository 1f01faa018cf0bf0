"""A node is called empty only if no pod, volume or later need is lost with it."""

import pytest

from resettle.errors import InputError
from resettle.plan.recheck import unemptiable
from resettle.policy.scheduler.model import SchedulerConfig
from tests.builders import HOST, ZONE, manifest, manifests, policy_of, snapshot_of
from tests.planning.plans import plan_of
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
    items, warnings = manifests(nodes, {"web": WEB}), []

    assert closed(drained(items, "pool=old", warn=warnings.append)) == ["a1"]
    assert "leaving out a0" in warnings[0]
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
