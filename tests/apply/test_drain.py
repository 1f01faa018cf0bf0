"""Until-empty drains: the nodes are approved, and the applier finds the moves."""

import signal
from itertools import groupby

import pytest

from tests import builders
from tests.apply.stage import READY, is_ready, on_a1, with_hashes
from tests.support.processes import wait_for
from tests.support.proxy import Reset, failure

OLD = {"labels": {"pool": "old"}}


@pytest.fixture(autouse=True)
def role(stage):
    with stage.cluster.granting("cordon"):
        yield


def drain(stage, workloads, old=2, options=(), **settings):
    nodes = {f"a{index + 1}": OLD for index in range(old)} | {"b1": {}}
    stage.cluster.load(with_hashes(builders.manifests(nodes, workloads)))
    stage.plan(options=["--drain", "pool=old", "--until-empty", *options], resettle=settings)


def pair(node, **given):
    return {"pods": {node: 1, "b1": 1}, **given}


def arrive(stage, name, given):
    stage.cluster.load(with_hashes([*builders.owners(name, given), *builders.pods(name, given)]))


def remaining(stage):
    return {pod.pod: pod.reason for entry in stage.receipt.cordons for pod in entry.remaining}


def emptying(stage):
    return [node for node, state in stage.states.items() if state == "emptying"]


@pytest.mark.parametrize(("planned", "asked"), [("2", "4"), ("4", "2")])
def test_all_are_cordoned_then_one_goes_alone_and_then_the_lower_number(stage, planned, asked):
    workloads = {f"web{index}": pair(f"a{index}") for index in range(1, 6)}
    drain(stage, workloads, old=5, options=["--nodes-at-a-time", planned])
    seen = []

    def look(request):
        if request.is_eviction:
            closed = sum(n["spec"].get("unschedulable", 0) for n in stage.cluster.items("Node"))
            seen.append((closed, emptying(stage), sorted(stage.labelled)))

    stage.proxy.fault = look
    stage.apply("--nodes-at-a-time", asked)

    assert [state for state, _ in groupby(seen)] == [
        (5, ["a1"], []),
        (5, ["a2", "a3"], ["a1"]),
        (5, ["a4", "a5"], ["a1", "a2", "a3"]),
    ]
    assert (stage.receipt.status, len(stage.labelled)) == ("applied", 5)


def test_a_pod_that_came_during_review_goes_unless_it_runs_a_risk_that_nobody_saw(
    stage, monkeypatch
):
    drain(stage, {"web": pair("a1"), "api": pair("a2")}, downtime="allow")
    arrive(stage, "solo", on_a1())
    arrive(stage, "cart", pair("a2", budget={"maxUnavailable": 1}))

    preview = " ".join(stage.apply("--dry-run").stdout.split())
    printed = stage.apply().stdout

    assert "shop/cart-0 would be evicted not in the plan" in preview
    assert "shop/solo-0 would stay" in preview
    assert "nodes: 1 would be stuck, 1 would be emptied" in preview
    assert sorted(stage.evicted) == ["api-0", "cart-0", "web-0"]
    assert [entry.pod for entry in stage.receipt.evictions if entry.is_unlisted] == ["cart-0"]
    assert (stage.states, stage.labelled) == ({"a1": "stuck", "a2": "empty"}, {"a2"})
    assert "shop/solo-0 keeps a1 in use" in printed
    assert not stage.receipt.is_final

    before = stage.receipt
    with monkeypatch.context() as closed:
        closed.setattr("resettle.apply.windows.is_open", lambda *_: False)
        stage.apply()
    assert stage.receipt.reason == "outside-window"
    assert (stage.receipt.cordons, stage.receipt.evictions) == (before.cordons, before.evictions)

    stage.cluster.evict("shop", "solo-0")
    stage.cluster.delete("Node", None, "a2")
    stage.cluster.settle()
    stage.apply()
    assert (stage.receipt.status, stage.states) == ("applied", {"a1": "empty", "a2": "empty"})
    assert stage.outcomes["cart-0"] == READY


def test_a_failed_move_stops_the_drain_until_its_workload_has_healed(stage):
    drain(stage, {"web": pair("a1"), "api": pair("a2")})
    stage.cluster.kubelets.behaviours["web"] = "crash"

    for _ in range(2):
        assert "so the drain stops" in stage.apply(exits=1).stderr
        assert (stage.evicted, stage.states["a2"]) == (["web-0"], "waiting")

    stage.cluster.patch("ReplicaSet", "shop", "web", {"spec": {"replicas": 1}})
    stage.cluster.settle()
    stage.apply()
    assert stage.evicted == ["web-0", "api-0"]


def test_a_veto_or_a_refusal_leaves_its_node_stuck_and_holds_up_no_other(stage):
    drain(
        stage, {"web": pair("a1"), "api": pair("a2"), "cart": pair("a3"), "old": pair("a3")}, old=3
    )
    stage.cluster.patch("ReplicaSet", "shop", "old", {"spec": {"replicas": 0}})
    stage.cluster.settle()
    stage.veto("web-0")
    denial = failure(400, 'admission webhook "guard.example" denied the request')
    stage.proxy.fault = lambda request: request.is_eviction and "api-0" in request.path and denial
    stage.apply()

    assert stage.states == {"a1": "stuck", "a2": "stuck", "a3": "empty"}
    assert remaining(stage) == {"web-0": "vetoed", "api-0": "refused"}
    stage.apply("--call-off")
    assert stage.outcomes["old-0"] == ("skipped", "gone")


def test_no_pod_leaves_a_node_that_is_vetoed_uncordoned_or_another_of_the_same_name(stage):
    drain(stage, {f"web{index}": pair(f"a{index}") for index in range(1, 5)}, old=4)
    (stage.folder / "cordons/a2.yaml").unlink()
    stage.cluster.delete("Node", None, "a3")
    stage.cluster.load([builders.node("a3", OLD | {"unschedulable": True})])
    opened = {
        "metadata": {"labels": {"resettle.io/cordoned": None}},
        "spec": {"unschedulable": None},
    }
    stage.on_eviction(lambda: stage.cluster.patch("Node", None, "a4", opened) and None)

    for _ in range(2):
        stage.apply()
        assert (stage.evicted, stage.labelled) == (["web1-0"], {"a1"})
        assert "unschedulable" not in stage.cluster.get("Node", None, "a4")["spec"]


def test_a_running_job_is_waited_for_across_runs_until_its_time_is_up(stage):
    stage.cluster.load(builders.manifests({"a1": OLD}, {"api": on_a1(0)}))
    template = builders.template("batch", {"spec": {"restartPolicy": "Never"}})
    spec = {"template": template}
    stage.cluster.create(builders.manifest("batch/v1", "Job", "batch", "shop", spec=spec))
    (pod,) = wait_for(lambda: list(filter(is_ready, stage.cluster.items("Pod"))), "the Job")
    stage.cluster.load([builders.node("b1", {})])
    stage.plan(options=["--drain", "pool=old", "--until-empty"])

    stage.apply("--drain-timeout", "0")
    assert (stage.evicted, stage.receipt.reason) == ([], "nodes-left")
    assert [pod.is_temporary for pod in stage.receipt.cordons[0].remaining] == [True]

    long_ago = {"annotations": {"resettle.io/cordoned-at": "2020-01-01T00:00:00+00:00"}}
    stage.cluster.patch("Node", None, "a1", {"metadata": long_ago})
    stage.apply()
    assert stage.outcomes == {pod["metadata"]["name"]: READY}
    assert stage.receipt.status == "applied"


def test_a_job_that_finishes_in_time_is_not_evicted(stage):
    drain(stage, {"batch": on_a1(kind="Job")}, old=1)
    process = stage.start()
    wait_for(lambda: stage.receipt and remaining(stage), "the wait")
    stage.cluster.set_status("Pod", "shop", "batch-0", {"phase": "Succeeded"})
    process.communicate(timeout=120)
    assert (stage.evicted, stage.receipt.status, stage.labelled) == ([], "applied", {"a1"})


def test_after_a_kill_the_next_run_follows_a_pod_that_no_plan_listed(stage):
    drain(stage, {"web": pair("a2")})
    arrive(stage, "db", on_a1(2, kind="StatefulSet", budget={"maxUnavailable": 1}))
    stage.on_eviction(lambda: process.send_signal(signal.SIGKILL) or Reset(after=True))
    process = stage.start("--lease-duration", "2")
    process.communicate(timeout=120)
    wait_for(lambda: stage.evicted, "the eviction")

    stage.apply()

    assert sorted(stage.evicted) == ["db-0", "db-1", "web-0"]
    assert set(stage.outcomes.values()) == {READY}


def test_a_primary_on_the_first_node_goes_after_its_replica_on_another(stage):
    db = {"kind": "StatefulSet", "pods": {"a1": 1, "a2": 1, "b1": 1}}
    primary = {"primaryLabels": ["role=primary"]}
    nodes = {"a1": OLD, "a2": OLD, "b1": {}}
    items = builders.manifests(nodes, {"db": db, "api": pair("a2")})
    builders.find(items, "Pod", "db-0")["metadata"]["labels"]["role"] = "primary"
    stage.cluster.load(items)
    stage.plan(options=["--drain", "pool=old", "--until-empty"], resettle={"drain": primary})
    stage.apply()
    assert stage.evicted == ["db-1", "db-0", "api-0"]
