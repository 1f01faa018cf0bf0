"""Appliers that die, and appliers that meet."""

import signal
import threading

import pytest

from tests import builders
from tests.apply.stage import READY, on_a1
from tests.support.processes import wait_for
from tests.support.proxy import Reset, Stall, failure

LEASE = ("Lease", "kube-system", "resettle-apply")


def holder(stage):
    return stage.cluster.get(*LEASE)["spec"].get("holderIdentity")


def start_and_signal(stage, number):
    """The signal comes as the first eviction is on its way, and its answer never arrives."""

    def strike():
        process.send_signal(number)
        return Reset(after=True)

    stage.on_eviction(strike)
    process = stage.start("--lease-duration", "2")
    _, errors = process.communicate(timeout=120)
    wait_for(lambda: stage.evicted, "the eviction")
    return process.returncode, errors


def test_sigterm_closes_the_receipt_and_frees_the_lease(stage):
    stage.prepare({"web": on_a1(2)})

    code, errors = start_and_signal(stage, signal.SIGTERM)

    assert (code, stage.receipt.status, holder(stage)) == (1, "interrupted", None)
    assert "run apply again" in errors
    stage.apply()
    assert sorted(stage.evicted) == ["web-0", "web-1"]
    assert set(stage.outcomes.values()) == {READY}


def test_a_cancelled_job_has_its_receipt_before_the_undo_and_waits_for_no_stalled_server(stage):
    """GitHub's runner sends SIGINT, then SIGTERM, and then kills."""
    stage.cluster.kubelets.behaviours["web"] = "unready"
    stage.prepare({"web": on_a1(kind="Deployment")}, resettle={"surge": {"when": "always"}})
    statuses = []

    def stall(request):
        if "/shop/" in request.path:
            statuses.append(stage.receipt.status)
        return Stall(600)

    with stage.cluster.granting("surge"):
        process = stage.start("--lease-duration=2", "--grace-period=1", "--api-timeout=600")
        wait_for(lambda: stage.receipt and stage.receipt.evictions[0].released_at, "the release")
        stage.proxy.fault = stall
        process.send_signal(signal.SIGINT)
        wait_for(lambda: statuses, "the undo")
        process.send_signal(signal.SIGTERM)
        _, errors = process.communicate(timeout=18)  # a stalled request is given 20 s, or more

        assert (statuses[0], stage.receipt.status) == ("interrupted", "interrupted")
        assert stage.outcomes == {"web-0": ("pending", "undo-failed")}
        assert "the next apply will clean up" in errors
        stage.proxy.fault = lambda _: None
        assert "has been handed back" in stage.apply("--ready-timeout=0").stderr


@pytest.mark.parametrize("receipt", ["kept", "damaged"])
def test_after_sigkill_another_run_finishes_and_evicts_nothing_twice(stage, receipt):
    stage.prepare({"db": on_a1(2, kind="StatefulSet")})

    code, _ = start_and_signal(stage, signal.SIGKILL)

    (first,) = stage.evicted
    assert (code, stage.receipt.status) == (-signal.SIGKILL, "running")
    assert stage.outcomes[first] == ("requested", None)
    assert holder(stage)
    if receipt == "damaged":
        (stage.folder / "receipt.json").write_text("<<<<<<< HEAD")

    result = stage.apply()

    assert "waiting for the Lease" in result.stderr
    assert sorted(stage.evicted) == ["db-0", "db-1"]
    assert stage.outcomes[first] == (READY if receipt == "kept" else ("skipped", "replaced"))
    assert len(list(stage.folder.glob("receipt.json.*.old"))) == (receipt == "damaged")


def test_a_second_applier_waits_for_the_first(stage):
    stage.prepare({"web": on_a1(2)})
    reached, released = threading.Event(), threading.Event()

    def hold():
        reached.set()
        released.wait(120)

    stage.on_eviction(hold)
    first = stage.start("--lease-duration", "3")
    try:
        assert reached.wait(120)
        assert stage.cluster.get(*LEASE)["spec"]["leaseDurationSeconds"] == 3
        # It waits for longer than the Lease lasts, so only renewal keeps it out.
        assert holder(stage) in stage.apply("--lease-timeout", "4", exits=1).stderr
        assert stage.receipt.status == "running"
    finally:
        released.set()
    stage.apply()
    first.communicate(timeout=120)

    assert first.returncode == 0
    assert sorted(stage.evicted) == ["web-0", "web-1"]
    assert set(stage.outcomes.values()) == {READY}
    assert holder(stage) is None


def test_an_applier_that_loses_its_lease_evicts_no_more(stage):
    stage.prepare({"web": on_a1(2)})
    stage.cluster.kubelets.termination_seconds = 3

    def usurp():
        stage.cluster.patch(*LEASE, {"spec": {"holderIdentity": "another"}})

    stage.on_eviction(usurp)
    stage.apply("--lease-duration", "2", exits=1)

    assert (stage.receipt.reason, len(stage.evicted)) == ("lease-lost", 1)
    assert holder(stage) == "another"


def test_an_applier_that_was_frozen_leaves_its_successors_receipt_alone(stage):
    stage.prepare({"web": on_a1(2)})
    stage.on_eviction(lambda: frozen.send_signal(signal.SIGSTOP))
    frozen = stage.start("--lease-duration", "1")
    try:
        wait_for(lambda: stage.evicted, "the first eviction")
        stage.apply()
        finished = stage.receipt
    finally:
        frozen.send_signal(signal.SIGCONT)
    _, errors = frozen.communicate(timeout=120)

    # It wakes to find the Lease gone or the work done, whichever it hears of first.
    assert frozen.returncode == 0 or "lost the Lease" in errors
    assert sorted(stage.evicted) == ["web-0", "web-1"]
    assert (stage.receipt, set(stage.outcomes.values())) == (finished, {READY})


def test_where_kube_system_is_closed_the_lease_in_our_own_namespace_will_do(stage):
    stage.prepare({"web": on_a1()})
    lease = {"holderIdentity": "older", "leaseDurationSeconds": 60}
    stage.cluster.create(
        builders.manifest(
            "coordination.k8s.io/v1", "Lease", "resettle-apply", "kube-system", spec=lease
        )
    )
    held = []

    def autopilot(request):
        if request.is_eviction:
            held.append(stage.cluster.get("Lease", "resettle", "resettle-apply")["spec"])
        return request.method != "GET" and "/kube-system/" in request.path and failure(403)

    stage.proxy.fault = autopilot
    assert "older, holds it" in stage.apply("--lease-timeout", "0.5", exits=1).stderr
    stage.cluster.delete(*LEASE)
    stage.cluster.create(
        builders.manifest(
            "coordination.k8s.io/v1", "Lease", "resettle-apply", "resettle", spec=lease
        )
    )
    assert "older, holds it" in stage.apply("--lease-timeout", "0.5", exits=1).stderr
    stage.cluster.delete("Lease", "resettle", "resettle-apply")
    assert "elsewhere" in stage.apply("--lease-namespace", "elsewhere", exits=1).stderr
    stage.apply()

    assert (stage.outcomes, "holderIdentity" in held[0]) == ({"web-0": READY}, True)
