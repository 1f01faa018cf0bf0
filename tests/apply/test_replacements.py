"""The eviction went through, but the replacement did not."""

import threading
from datetime import datetime, timedelta

from tests.apply.stage import NODES, READY, on_a1
from tests.support.kubelets import BEHAVIOUR, running_status
from tests.support.processes import wait_for

HALTED = ("skipped", "workload-halted")


def behave(stage, workload, behaviour):
    stage.change_template(workload, metadata={"annotations": {BEHAVIOUR: behaviour}})


def by_workload(stage):
    found = {}
    for pod, outcome in stage.outcomes.items():
        found.setdefault(pod.partition("-")[0], set()).add(outcome)
    return found


def test_each_kind_of_failure_is_named_and_halts_only_its_workload(stage):
    cluster = stage.cluster
    workloads = {name: on_a1(2) for name in ("crash", "unready", "pending", "missing", "fine")}
    workloads["stuck"] = on_a1(
        2, annotations={BEHAVIOUR: "stuck"}, podOnly={"terminationGracePeriodSeconds": 1}
    )
    stage.prepare(workloads, resettle={"brake": {"failures": 5}})
    behave(stage, "crash", "crash")
    behave(stage, "unready", "unready")

    def fault(request):
        """Too late for any recheck."""
        if request.is_eviction and "pending" in request.path:
            stage.change_template("pending", spec={"nodeSelector": {"pool": "none"}})
        elif request.is_eviction and "missing" in request.path:
            stage.change_template("missing", spec={"priorityClassName": "deleted"})
        if request.is_eviction:
            cluster.settle(0.3)

    stage.proxy.fault = fault
    result = stage.apply("--ready-timeout", "4")

    assert by_workload(stage) == {
        "crash": {("failed", "replacement-crashed"), HALTED},
        "unready": {("failed", "replacement-unready"), HALTED},
        "pending": {("failed", "replacement-pending"), HALTED},
        "missing": {("failed", "replacement-missing"), HALTED},
        "stuck": {("failed", "still-terminating"), HALTED},
        "fine": {READY},
    }
    assert "didn't match Pod's node affinity/selector" in result.stderr
    assert len(stage.evicted) == 7


def test_a_replacement_that_lands_where_it_mends_nothing_halts_its_workload(stage):
    stage.prepare({"web": on_a1(2)})

    def pin():
        stage.change_template("web", spec={"nodeName": "a1"})
        stage.cluster.settle(0.3)

    stage.on_eviction(pin)
    stage.apply()
    stage.apply()

    assert by_workload(stage) == {"web": {("failed", "not-mended"), HALTED}}
    assert len(stage.evicted) == 1


def test_a_pod_of_a_scale_up_does_not_pass_for_a_stuck_replacement(stage):
    cluster = stage.cluster
    stage.prepare({"web": on_a1(2)})
    behave(stage, "web", "unready")

    def scale_up():
        wait_for(
            lambda: any(not pod["metadata"]["name"][4:].isdigit() for pod in cluster.items("Pod")),
            "the replacement",
        )
        behave(stage, "web", None)
        cluster.patch("ReplicaSet", "shop", "web", {"spec": {"replicas": 3}})

    cluster.kubelets.termination_seconds = 1
    stage.on_eviction(threading.Thread(target=scale_up).start)
    stage.apply("--ready-timeout", "3")

    assert by_workload(stage) == {"web": {("failed", "replacement-unready"), HALTED}}
    assert len(cluster.items("Pod")) == 3


def test_too_many_failures_halt_everything_until_they_have_healed(stage):
    stage.prepare({name: on_a1() for name in ("a", "b", "c")}, resettle={"brake": {"failures": 1}})
    for name in ("a", "b", "c"):
        behave(stage, name, "crash")

    for _ in range(2):
        result = stage.apply("--concurrency", "1", exits=1)
        assert "more evictions have failed than the 1 that the policy allows" in result.stderr
        assert (stage.receipt.status, stage.receipt.reason) == ("halted", "failures")
        assert len(stage.evicted) == 2

    for name in ("a", "b", "c"):
        behave(stage, name, None)
    for pod in stage.cluster.items("Pod"):
        stage.cluster.set_status("Pod", "shop", pod["metadata"]["name"], running_status())
    stage.apply()
    assert set(stage.outcomes.values()) == {READY}


def test_a_broken_workload_loses_no_further_pod_even_if_the_receipt_is_lost(stage):
    stage.prepare({"web": on_a1(2)})
    behave(stage, "web", "crash")
    stage.apply()
    (stage.folder / "receipt.json").unlink()

    stage.apply()

    assert by_workload(stage) == {"web": {("skipped", "gone"), HALTED}}
    assert len(stage.evicted) == 1


def test_no_ready_replacement_is_awaited_where_none_can_be_expected(stage):
    ill = on_a1(annotations={BEHAVIOUR: "unready"}, status=running_status(is_ready=False))
    stage.prepare({"ill": ill, "shrinking": on_a1()}, NODES)

    def scale_down(request):
        if request.is_eviction and "shrinking" in request.path:
            stage.cluster.evict("shop", "shrinking-0")
            stage.cluster.patch("ReplicaSet", "shop", "shrinking", {"spec": {"replicas": 0}})

    behave(stage, "shrinking", "unready")
    stage.cluster.kubelets.termination_seconds = 1.5
    stage.proxy.fault = scale_down
    stage.apply()

    assert stage.outcomes == {
        "ill-0": ("evicted", "not-awaited"),
        "shrinking-0": ("evicted", "not-due"),
    }


def test_a_finished_pod_of_a_deleted_job_is_just_cleared_away(stage):
    failed = on_a1(kind="Job", status={"phase": "Failed", "conditions": []})
    stage.prepare({"batch": failed}, plugins={"RemoveFailedPods": {"minPodLifetimeSeconds": 0}})
    stage.apply()
    assert stage.outcomes == {"batch-0": ("evicted", "not-awaited")}
    assert not stage.cluster.items("Pod")


def test_a_sibling_goes_only_once_the_replacement_is_available(stage):
    stage.prepare({"web": on_a1(2, ownerSpec={"minReadySeconds": 3})})
    stage.apply()

    first, second = sorted(stage.receipt.evictions, key=lambda entry: entry.requested_at)
    conditions = stage.cluster.get("Pod", "shop", first.replacement_pod)["status"]["conditions"]
    (since,) = (each["lastTransitionTime"] for each in conditions if each["type"] == "Ready")
    assert second.requested_at >= datetime.fromisoformat(since) + timedelta(seconds=3)
    assert set(stage.outcomes.values()) == {READY}
