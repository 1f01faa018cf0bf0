"""No move deploys an image or leaves a hostPath behind, unless a drain's review has shown it."""

from resettle.plan.recheck import recheck
from resettle.policy.scheduler.model import SchedulerConfig
from tests.builders import find, manifest, manifests, snapshot_of
from tests.planning.plans import RETIRING, TAINTS, blocked, evicted, plan_of, reasons, verdicts
from tests.planning.test_drains import NODES, again, drained, policy

TAINTED = {"a1": RETIRING, "b1": {}}
PAIR = {"pods": {"a1": 1, "b1": 1}}
DB = PAIR | {"kind": "StatefulSet"}
DEPLOYED = PAIR | {"kind": "Deployment", "hashed": True}
NEXT = "example.test/app:2"


def set_image(items, kind, name):
    spec = find(items, kind, name)["spec"]
    spec.get("template", {"spec": spec})["spec"]["containers"][0]["image"] = NEXT
    return items


def test_a_mend_leaves_a_pod_whose_controller_has_another_image_in_store():
    updated = {"labels": {"controller-revision-hash": "2"}, "ownerStatus": {"updateRevision": "2"}}
    parked = {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 2}}}
    workloads = {
        "db": DB,
        "bare": PAIR,
        "paused": DEPLOYED | {"ownerSpec": {"paused": True}},
        "idle": DEPLOYED | {"ownerSpec": {"paused": True}},
        "parked": DB | {"ownerSpec": parked},
        "canary": DB | updated | {"ownerSpec": parked},
        "mirrored": DEPLOYED,
        "pinned": DB | updated,
    }
    items = manifests(TAINTED, workloads)
    for name in ("db", "parked", "canary"):
        set_image(items, "StatefulSet", name)
    set_image(set_image(items, "ReplicaSet", "bare"), "Deployment", "paused")
    for pod in ("canary-0", "mirrored-0", "pinned-0"):
        set_image(items, "Pod", pod)
    find(items, "Pod", "canary-1")["metadata"]["labels"]["controller-revision-hash"] = "1"
    plan = plan_of(items, TAINTS)

    assert evicted(plan) == ["idle-0", "mirrored-0", "parked-0", "pinned-0"]
    held = dict.fromkeys(["db-0", "bare-0", "canary-0"], "protected")
    assert reasons(plan) == held | {"paused-0": "rollout"}
    assert NEXT in blocked(plan, "db-0").message
    assert "app:1" in blocked(plan, "canary-0").message


def test_a_daemon_pod_is_not_restarted_into_another_image():
    items = manifests({"a1": {}, "b1": {}}, {"agent": PAIR | {"kind": "DaemonSet"}})
    plugins = {"PodLifeTime": {"maxPodLifeTimeSeconds": 60}}
    plugins["DefaultEvictor"] = {"evictDaemonSetPods": True}
    moves = plan_of(items, plugins).moves

    assert len(moves) == 2
    assert evicted(plan_of(set_image(items, "DaemonSet", "agent"), plugins)) == []
    assert set(verdicts(items, plugins, moves).values()) == {"protected"}


def test_a_drain_deploys_an_image_only_if_its_review_showed_that():
    items = manifests(NODES, {"db": DB, "paused": DEPLOYED | {"ownerSpec": {"paused": True}}})
    listed, open_ended = drained(items), drained(items, until_empty=True)
    set_image(set_image(items, "StatefulSet", "db"), "Deployment", "paused")

    def judged(plan):
        rules = snapshot_of(items), policy(), SchedulerConfig()
        found = (recheck(*rules, [move], (), plan.cordons)[0] for move in plan.moves)
        return {each.move.pod: each.reason or each.action for each in found}

    # A paused Deployment's pod is made again by its own ReplicaSet, as it was.
    assert [m.pod for m in drained(items).moves if "new-image" in m.risks] == ["db-0"]
    assert judged(drained(items)) == {"db-0": "go", "paused-0": "go"}
    assert judged(listed) == {"db-0": "protected", "paused-0": "go"}
    assert evicted(again(open_ended, items)) == ["paused-0"]


def test_a_claim_on_a_host_path_does_not_follow_its_pod():
    volume = {"hostPath": {"path": "/mnt/db"}, "claimRef": {"namespace": "shop", "name": "data"}}
    claim = {"accessModes": ["ReadWriteMany"], "volumeName": "folder"}
    objects = [
        manifest("v1", "PersistentVolume", "folder", spec=volume),
        manifest(
            "v1", "PersistentVolumeClaim", "data", "shop", spec=claim, status={"phase": "Bound"}
        ),
    ]
    uses = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    items = manifests(NODES | TAINTED, {"db": DEPLOYED | {"spec": uses}}, objects)
    plan = drained(items, settings={"drainPolicy": "maintenance"})

    assert evicted(plan) == []
    assert "the hostPath of the claim data" in plan.cordons[0].remaining[0].message
    (move,) = plan_of(items, TAINTS | {"DefaultEvictor": {"evictLocalStoragePods": True}}).moves
    assert {"loses-data", "disk"} & {*move.risks} == {"loses-data"}


def test_a_real_paused_deployment_replaces_a_pod_with_its_old_image(cluster):
    cluster.load(manifests(NODES, {"web": DEPLOYED | {"ownerSpec": {"paused": True}}}))
    template = {"spec": {"containers": [{"name": "app", "image": NEXT}]}}
    cluster.patch("Deployment", "shop", "web", {"spec": {"template": template}})
    cluster.evict("shop", "web-0")
    cluster.settle()

    pods = {pod["metadata"]["name"]: pod["spec"]["containers"] for pod in cluster.items("Pod")}
    assert "web-0" not in pods
    assert [app["image"] for (app,) in pods.values()] == ["example.test/app:1"] * 2
