"""What `simulate --manifests` finds. One run judges many workloads, each on a pool of its own."""

import json

import pytest
import yaml

from resettle import api
from resettle.snapshot.folder import write_snapshot
from tests.builders import CREATED, ZONE, find, manifest, manifests, snapshot_of, template
from tests.manifests.shapes import (
    BY_HOST,
    BY_ZONE,
    as_built,
    autoscaler,
    budget,
    deployment,
    each_node,
    judged,
    on,
    pool,
    rolling,
    snapshot_in,
    storage_class,
    workload,
    written,
)
from tests.query.fleet import run

NEW_IMAGE = {"image": "example.test/app:2"}
HOST_PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}
HIGH = manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=100)


def messages(found):
    return {key: row["message"] for key, row in found.items()}


def test_admission(tmp_path):
    guarded = {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}
    quota = {"spec": {"hard": {"pods": "3"}}, "status": {"used": {"pods": "2"}}}
    objects = [
        manifest("v1", "Namespace", "guarded", meta=guarded),
        manifest("v1", "ResourceQuota", "few", "counted", **quota),
    ]
    running = {"old": deployment({"a1": 2}, namespace="counted"), "fixed": deployment({"a1": 1})}
    snapshot = snapshot_in(tmp_path, {"a1": {}}, running, objects)
    limits = {"limits": [{"type": "Container", "max": {"cpu": 1}}]}
    reselected = workload("fixed")
    reselected["spec"]["selector"]["matchLabels"]["app"] = "fixed"
    claim = {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]}
    found = judged(
        snapshot,
        [
            workload("host", namespace="guarded", spec={"hostNetwork": True}),
            workload("more", 2, namespace="counted"),
            written("LimitRange", "small", limits, namespace="limited"),
            workload("large", namespace="limited", cpu=2),
            workload("classless", spec={"priorityClassName": "none"}),
            HIGH,
            workload("classy", spec={"priorityClassName": "high"}),
            reselected,
            workload("diskless", spec=claim),
            written("PersistentVolumeClaim", "data", {"accessModes": ["ReadWriteMany"]}, "v1", "x"),
            storage_class("shared", default=True),
            workload("with-disk", namespace="x", spec=claim),
            workload("gated", spec={"schedulingGates": [{"name": "wait"}]}),
        ],
    )
    expected = {
        ("host", "admission"): "Pod Security level baseline, and it has a host namespace",
        ("more", "admission"): "1 of 2 pods would not be made: the quota few has no pods left",
        ("large", "admission"): "the LimitRange small refuses container app",
        ("classless", "admission"): "the priority class none",
        ("fixed", "admission"): "from workload=fixed to app=fixed,workload=fixed",
        ("diskless", "fit"): "the claim data does not exist",
        ("gated", "fit"): "scheduling gate",
    }
    assert found.keys() == expected.keys()
    assert [key for key in expected if expected[key] not in found[key]["message"]] == []
    assert [key for key in found if found[key]["status"] != "failed"] == [("gated", "fit")]


def test_fit_and_preemption(tmp_path):
    nodes = pool("small", "ab", cpu=4) | pool("full", "ab", cpu=4) | pool("jobs", "a", cpu=4)
    nodes |= pool("meshed", "a", cpu=4)
    sidecar = {"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": 1}}}
    injected = {"containers": [*template("meshed", {"cpu": 1})["spec"]["containers"], sidecar]}
    running = {
        "batch": deployment(each_node("full", "ab"), cpu=3, **on("full")),
        "meshed": deployment({"a-meshed": 1}, cpu=1, podOnly=injected, **on("meshed")),
    }
    snapshot = snapshot_in(tmp_path, nodes, running, [HIGH])
    job = {"parallelism": 9, "template": template("job", {"cpu": 3, **on("jobs")})}
    nightly = {
        "schedule": "@daily",
        "jobTemplate": {"spec": {"template": template("n", {"cpu": 5})}},
    }
    found = judged(
        snapshot,
        [
            workload("three", 3, cpu=3, **on("small")),
            workload("nowhere", **on("none")),
            workload("urgent", cpu=2, **on("full", priorityClassName="high")),
            workload("meshed", 3, cpu=1, **on("meshed")),
            written("Job", "first", job, "batch/v1"),
            written("Job", "second", job, "batch/v1"),
            written("CronJob", "nightly", nightly, "batch/v1"),
        ],
    )
    no_cpu = "pods would not start: no node that it may use has the cpu to spare"
    assert messages(found) == {
        ("three", "fit"): f"1 of 3 {no_cpu}",
        ("nowhere", "fit"): "its pod would not start: no node suits its node selector, "
        "node affinity and tolerations",
        ("urgent", "preemption"): "it would preempt batch-0 of shop/Deployment/batch, "
        "and 1 would get no other node",
        ("meshed", "fit"): f"1 of 3 {no_cpu}",
        ("nightly", "fit"): "its pod would not start: no node that it may use has the cpu to spare",
    }


def test_the_default_priority_and_pods_on_their_way_out(tmp_path):
    default = manifest(
        "scheduling.k8s.io/v1", "PriorityClass", "usual", value=5, globalDefault=True
    )
    running = {
        "low": deployment({"a-low": 1}, cpu=8, podOnly={"priority": 0}, **on("low")),
        "going": deployment({"a-going": 1}, cpu=8, **on("going")),
    }
    items = manifests(pool("low", "a") | pool("going", "a"), running, [default])
    find(items, "Pod", "going-0")["metadata"]["deletionTimestamp"] = CREATED
    write_snapshot(snapshot_of(items, captured="all"), tmp_path / "snapshot")
    documents = [workload("first", cpu=3, **on("low")), workload("second", cpu=3, **on("going"))]
    assert list(judged(tmp_path / "snapshot", documents)) == [("first", "preemption")]


def test_this_rollout_and_the_next(tmp_path):
    names = ("stuck", "unchanged", "new", "four", "leeway", "recreated", "by-revision")
    nodes = {
        n: given for name in (*names, "daemon", "db") for n, given in pool(name, "abc").items()
    }
    nodes |= pool("four", "d") | pool("disk", "ab")
    apart = {name: {"avoid": BY_HOST, **on(name)} for name in names}
    apart["by-revision"]["avoid"] = [BY_HOST[0] | {"matchLabelKeys": ["pod-template-hash"]}]
    running = {
        name: deployment(each_node(name, "abcd" if name == "four" else "abc"), **apart[name])
        for name in names
        if name != "new"
    }
    running["db"] = {"kind": "StatefulSet", "pods": each_node("db", "abc"), **on("db")}
    running["daemon"] = {"kind": "DaemonSet", "pods": each_node("daemon", "abc"), **on("daemon")}
    running["daemon"]["container"] = HOST_PORT
    disk = on("disk", volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}])
    running["disk"] = deployment({"a-disk": 1}, **disk)
    claim = {
        "spec": {"accessModes": ["ReadWriteOnce"], "volumeName": "v"},
        "status": {"phase": "Bound"},
    }
    objects = [
        manifest("v1", "PersistentVolumeClaim", "data", "shop", **claim),
        manifest("v1", "PersistentVolume", "v", spec={"csi": {"driver": "d", "volumeHandle": "v"}}),
    ]
    snapshot = snapshot_in(tmp_path, nodes, running, objects)

    def changed(name, replicas=3, **given):
        return workload(name, replicas, container=NEW_IMAGE, **apart[name], **given)

    surging = rolling(1, 0, "updateStrategy")
    documents = [
        changed("stuck"),
        workload("unchanged", 3, **apart["unchanged"]),
        changed("new"),
        changed("four", 4),
        changed("leeway", ownerSpec=rolling(1, 1)),
        changed("recreated", ownerSpec={"strategy": {"type": "Recreate"}}),
        changed("by-revision"),
        workload("db", 3, "StatefulSet", cpu=9, ownerSpec=as_built("db"), **on("db")),
        workload(
            "daemon", kind="DaemonSet", container=HOST_PORT, ownerSpec=surging, **on("daemon")
        ),
        workload("disk", container=NEW_IMAGE, **disk),
    ]
    found = judged(snapshot, documents)
    stops = "rollout stops for good, with 0 of 3 new pods running"
    rounded = (
        f"{stops}: required anti-affinity rules out each node that suits it, "
        "and maxUnavailable is 25%, which comes to 0 of 3"
    )
    assert "claim data is attached to another node" in found.pop(("disk", "rollout"))["message"]
    assert messages(found) == {
        ("stuck", "rollout"): f"this {rounded}",
        ("unchanged", "next-rollout"): f"its next {rounded}",
        ("new", "next-rollout"): f"its next {rounded}",
        ("db", "rollout"): f"this {stops}: no node that it may use has the cpu to spare, "
        "and it replaces a pod only once the one before is Ready",
        ("daemon", "next-rollout"): f"its next {stops}: its host port 80 is taken on each node "
        "that suits it, as by shop/DaemonSet/daemon, and maxSurge is 1",
    }
    assert {name: row["remedy"] for (name, _), row in found.items()} == {
        **dict.fromkeys(
            ("stuck", "unchanged", "new"), "set maxUnavailable: 1; or add a node in another domain"
        ),
        "db": "lower its requests; or add a larger node",
        "daemon": "set maxSurge: 0 and maxUnavailable: 1; or delete its old pods by hand",
    }

    only_new = judged(snapshot, documents, "--only-new", "--add", "a-stuck=1")
    assert {name for name, _ in only_new} == {"unchanged", "new", "db", "daemon", "disk"}


def test_the_other_kinds_and_strategies(tmp_path):
    ordered = {"podManagementPolicy": "OrderedReady"}
    running = {
        name: {"kind": "StatefulSet", "pods": {"a1": 3}} for name in ("by-hand", "staged", "shrunk")
    }
    unready = {"conditions": [{"type": "Ready", "status": "False"}]}
    running["hurt"] = {
        "kind": "StatefulSet",
        "pods": {"a1": 2},
        "status": unready,
        "ownerSpec": ordered,
    }
    running |= {"paused": deployment({"a1": 1}), "off": deployment({"a1": 2})}
    running |= {"set": {"pods": {"a1": 1}}, "patched": deployment({"a1": 1}, cpu=2)}
    snapshot = snapshot_in(tmp_path, {"a1": {}}, running)
    huge = template("huge", {"cpu": 64})

    def stateful(name, replicas, cpu=64, **spec):
        return workload(name, replicas, "StatefulSet", cpu=cpu, ownerSpec=as_built(name) | spec)

    found = judged(
        snapshot,
        [
            stateful("by-hand", 3, updateStrategy={"type": "OnDelete"}),
            stateful("staged", 3, updateStrategy={"rollingUpdate": {"partition": 3}}),
            stateful("shrunk", 1, "50m"),
            stateful("hurt", 2, "50m", **ordered),
            workload("paused", cpu=64, ownerSpec={"paused": True}),
            workload("off", 0, cpu=64),
            workload("set", 2, "ReplicaSet", cpu=64),
            written("ReplicationController", "controller", {"template": huge}),
            written("Pod", "pod", huge["spec"]),
            written("Job", "suspended", {"suspend": True, "template": huge}, "batch/v1"),
            written("Deployment", "patched", {"replicas": 5}, "apps/v1"),
        ],
    )
    assert set(found) == {
        *((name, "next-rollout") for name in ("by-hand", "staged", "paused")),
        *((name, "fit") for name in ("set", "controller", "pod", "patched")),
        ("hurt", "rollout"),
    }
    assert found["hurt", "rollout"]["message"].endswith("a pod that is not Ready today")


def test_budgets_autoscalers_and_accepted_findings(tmp_path):
    running = {name: deployment({"a1": 3}) for name in ("scaled", "reset", "other", "shrunk")}
    running["old"] = deployment({"a1": 1}, budget={"minAvailable": 1})
    running["shrunk"]["budget"] = {"minAvailable": 2}
    running["raised"] = deployment({"a1": 1}, cpu=2)
    hpa = autoscaler("scaled", 1, 9)
    snapshot = snapshot_in(tmp_path, {"a1": {}}, running, [hpa])
    documents = [
        *(workload("scaled", None), budget("scaled", minAvailable=2)),
        *(workload("reset", None), budget("reset", minAvailable=2)),
        *(workload("fresh", None), autoscaler("fresh", 2, 9), budget("fresh", minAvailable=1)),
        *(workload("rounded", 3), budget("rounded", minAvailable="67%")),
        *(
            workload("twice", 3),
            budget("twice", maxUnavailable=1),
            budget("again", "twice", minAvailable=1),
        ),
        *(workload("known", notes={"resettle.io/accept-budget": "We drain it by hand."}),),
        budget("known", minAvailable=1),
        budget("other", maxUnavailable=0),
        workload("shrunk", 2),
        workload("old"),
        autoscaler("raised", 4, 9),
    ]
    found = judged(snapshot, documents, "--only-new")
    blocked = {"scaled", "rounded", "twice", "known", "other", "shrunk"}
    assert {name for name, check in found if check == "budget"} == blocked
    assert "of 4 pods would not start" in found["raised", "fit"]["message"]
    assert found["rounded", "budget"]["message"] == (
        "the budget rounded would block every drain: it selects 3 pods, and minAvailable is 67%"
    )
    assert "again and twice" in found["twice", "budget"]["message"]
    known = found["known", "budget"]
    assert (known["status"], known["reason"]) == ("accepted", "We drain it by hand.")
    lines = (tmp_path / "manifests.yaml").read_text().splitlines()[known["line"] - 1 :]
    assert next(yaml.safe_load_all("\n".join(lines))) == budget("known", minAvailable=1)


@pytest.fixture(scope="module")
def three_zones(tmp_path_factory):
    running = {
        "single": deployment({"c1": 1}),
        "pinned": deployment({"a1": 1, "b1": 1}),
        "hard": deployment({"a1": 1, "b1": 1, "c1": 1}, spread=BY_ZONE),
    }
    return snapshot_in(tmp_path_factory.mktemp("zones"), {"a1": {}, "b1": {}, "c1": {}}, running)


def test_only_a_loss_that_the_change_makes_worse_is_new(three_zones):
    documents = [
        workload("single", container=NEW_IMAGE),
        workload("pinned", 2, require={"zone": ["a"]}),
        workload("hard", 3, spread=BY_ZONE),
    ]
    found = judged(three_zones, documents, "--lose-each", "zone", "--only-new")
    assert list(found) == [("pinned", "survival")]
    assert found["pinned", "survival"]["message"].startswith("without a, it is down for good: ")


def test_python_gives_the_same_findings(three_zones, tmp_path):
    (tmp_path / "app.json").write_text(json.dumps(workload("hard", 3, spread=BY_ZONE)))
    with api.open(three_zones) as cluster, pytest.warns(UserWarning, match="Export it again"):
        frame = cluster.simulate_manifests(tmp_path / "app.json", lose=[f"{ZONE}=c"])
    assert frame.select("line", "workload", "check").rows() == [(1, "Deployment/hard", "survival")]
    assert "it stays 1 of 3 pods short" in frame["message"][0]


def test_only_new_also_serves_for_other_changes(three_zones):
    asked = "--remove", "b1", "--lose-each", "zone", "--only-new", "--format", "json"
    rows = json.loads(run("simulate", three_zones, *asked).stdout)
    assert {row["workload"] for row in rows} == {"Deployment/pinned", "Deployment/hard"}


def test_manifests_are_judged_after_a_plan(tmp_path):
    snapshot = snapshot_in(tmp_path, {"a1": {}, "b1": {}}, {"web": deployment({"a1": 1, "b1": 1})})
    run("plan", snapshot, "--drain", "a1", "--out", tmp_path / "plan")
    found = judged(snapshot, [workload("new", cpu="7900m")], "--plan", tmp_path / "plan")
    assert list(found) == [("new", "fit")]


def test_the_gate_with_markdown_and_annotations(three_zones, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    huge = workload("huge", 2, cpu=64)
    del huge["metadata"]["namespace"]
    known = workload("known", cpu=64, notes={"resettle.io/accept-fit": "@all\n::error::<b>50%"})
    (tmp_path / "a,b.yaml").write_text(f"# Ours\n{yaml.safe_dump_all([huge, known])}")
    options = "-n", "shop", "--format", "markdown", "--annotate", "--fail-on-findings"
    done = run("simulate", three_zones, "--manifests", tmp_path / "a,b.yaml", *options, code=3)
    assert "| shop/Deployment/huge | new, 2 replicas | fit |" in done.stdout
    assert "<b>" not in done.stdout and "@all" not in done.stdout
    error, notice, stale = done.stderr.splitlines()
    assert stale.startswith("warning: The snapshot was taken on 2026-01-02, over ")
    assert error.startswith(
        "::error file=a%2Cb.yaml,line=2,title=shop/Deployment/huge (fit)::2 of 2"
    )
    assert notice.startswith("::notice ") and notice.endswith(r"@all\n::error::<b>50%25.")

    accepted = run("simulate", three_zones, "--manifests", "-", *options, stdin=yaml.dump(known))
    assert accepted.stdout.startswith("Workloads: 1. Findings: none. Accepted: 1.")
    assert accepted.stderr.startswith("::notice title=shop/Deployment/known (fit)::")


@pytest.mark.parametrize("count", [10, 12])
def test_no_finding_vanishes_unsaid_past_the_ten_annotations_that_github_keeps(three_zones, count):
    huge = yaml.safe_dump_all(workload(f"huge-{i}", cpu=64) for i in range(count))
    done = run("simulate", three_zones, "--manifests", "-", "--annotate", stdin=huge)
    kept = [line for line in done.stderr.splitlines() if line.startswith("::error")][:10]
    own = sum("title=shop/" in line for line in kept)
    assert own == count or f"{count - own} more findings" in kept[-1]
    assert done.stdout.count("(fit)") == count


@pytest.mark.parametrize(
    "options",
    [
        ("--lose", "a1", "--only-new"),
        ("--lose", "a1", "--annotate"),
        ("--manifests", "-", "-n", "a", "-n", "b"),
        ("--manifests", "-", "--scale", "shop/hard=2"),
        ("--manifests", "nowhere.yaml"),
    ],
)
def test_bad_usage(three_zones, options):
    assert run("simulate", three_zones, *options, stdin=yaml.dump(workload("a")), code=2).stderr
