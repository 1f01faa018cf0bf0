"""Draining and emptying nodes, with the shipped roles."""

import shutil
import signal

import pytest

from resettle.cli.apply import apply_plan
from resettle.records.folder import STOP_FILE
from tests import builders
from tests.apply.stage import EMPTY, READY, TAINTS, on_a1, with_hashes
from tests.support.api import ApiError, path_of
from tests.support.processes import wait_for
from tests.support.proxy import Reset, failure

MARK = "resettle.io/cordoned"
NODES = {"a1": {}, "a2": {}, "b1": {}}
PACK = {"ConsolidateNodes": {"headroomPercent": 0}}
# b1 is the node to keep.
LOOSE = {"web": on_a1(2), "api": {"pods": {"a2": 1}}, "pet": {"kind": "Pod", "pods": {"b1": 1}}}
AGENT = {"agent": {"kind": "DaemonSet", "pods": dict.fromkeys(NODES, 1)}}


@pytest.fixture
def role(stage):
    with stage.cluster.granting("cordon"):
        yield


def closed(stage):
    """Each node that is cordoned or marked, with whether it is cordoned and its mark."""
    states = {
        node["metadata"]["name"]: (
            node["spec"].get("unschedulable"),
            node["metadata"]["labels"].get(MARK),
        )
        for node in stage.cluster.items("Node")
    }
    return {name: state for name, state in states.items() if any(state)}


def cordons(stage):
    return {entry.node: (entry.outcome, entry.reason) for entry in stage.receipt.cordons}


def drain(stage, workloads):
    stage.cluster.load(with_hashes(builders.manifests(NODES, workloads)))
    stage.plan({TAINTS: {}}, options=["--drain", "a1", "--drain", "a2"])


def set_cordon(stage, node, value):
    stage.cluster.patch("Node", None, node, {"spec": {"unschedulable": value}})


def test_drained_nodes_are_cordoned_before_any_pod_moves_and_stay_so(stage, role):
    drain(stage, LOOSE | {"pet": {"kind": "Pod", "pods": {"a2": 1}}})
    assert "3 would be evicted; nodes: 2 would be cordoned" in stage.apply("--dry-run").stdout
    seen = []
    stage.on_eviction(lambda: seen.append(closed(stage)))

    assert "3 evicted; nodes: 1 empty, 1 stuck" in stage.apply().stdout

    assert seen == [closed(stage)] == [{"a1": (True, "drain"), "a2": (True, "drain")}]
    assert {entry.actual_node for entry in stage.receipt.evictions} == {"b1"}


def test_a_vetoed_node_stays_open_and_one_that_is_uncordoned_loses_no_more_pods(stage, role):
    drain(stage, LOOSE)
    (stage.folder / "cordons/a2.yaml").unlink()
    stage.on_eviction(lambda: set_cordon(stage, "a1", None))
    stage.apply()

    assert cordons(stage)["a2"] == ("vetoed", None)
    assert len(stage.evicted) == 1
    assert ("skipped", "not-cordoned") in stage.outcomes.values()


def test_without_the_role_only_the_pods_of_a_node_that_is_cordoned_anyway_move(stage):
    drain(stage, LOOSE)
    set_cordon(stage, "a2", True)
    assert "deploy/cordon.yaml" in stage.apply(exits=1).stderr.splitlines()[-1]
    assert (stage.receipt.status, stage.receipt.reason) == ("halted", "no-role")
    skipped = ("skipped", "no-cordon-role")
    assert stage.outcomes == {"web-0": skipped, "web-1": skipped, "api-0": READY}
    assert cordons(stage) == {"a1": skipped, "a2": ("cordoned", "already-cordoned")}


def test_an_emptied_node_stays_closed_and_one_that_cannot_be_is_opened(stage, role):
    stage.prepare(LOOSE | AGENT, NODES, PACK)
    denial = failure(400, 'admission webhook "guard.example" denied the request')
    stage.proxy.fault = lambda request: request.is_eviction and "web" in request.path and denial
    stage.apply()
    assert closed(stage) == {"a2": (True, "emptied")}
    assert cordons(stage) == {"a1": ("lifted", None), "a2": ("emptied", None)}
    assert (stage.states, stage.labelled) == ({"a1": None, "a2": "empty"}, {"a2"})


def test_a_node_that_has_gained_a_pod_since_the_plan_is_left_alone(stage, role):
    stage.prepare(LOOSE, NODES, PACK)
    stage.cluster.load(builders.pods("new", on_a1(kind="Pod")))
    assert "cannot be emptied of shop/new-0" in " ".join(stage.apply("--dry-run").stdout.split())
    stage.apply()
    assert (cordons(stage)["a1"], stage.evicted) == (("skipped", "node-stays"), ["api-0"])
    assert "a1" not in closed(stage)


def test_no_pod_leaves_a_node_of_which_one_pod_or_the_node_itself_has_opted_out(stage, role):
    stage.prepare(LOOSE | {"cart": on_a1()}, NODES, PACK)
    last = [move["pod"] for move in stage.document["moves"] if move["node"] == "a1"][-1]
    for kind, namespace, name, key in (
        ("Pod", "shop", last, "karpenter.sh/do-not-disrupt"),
        ("Node", None, "a2", "cluster-autoscaler.kubernetes.io/scale-down-disabled"),
    ):
        stage.cluster.patch(kind, namespace, name, {"metadata": {"annotations": {key: "true"}}})
    assert "would be evicted" not in stage.apply("--dry-run").stdout
    stage.apply()
    assert (stage.evicted, closed(stage)) == ([], {})
    assert set(stage.outcomes.values()) <= {("skipped", "node-stays"), ("skipped", "protected")}


def test_an_emptied_node_is_opened_for_a_replacement_that_has_no_other(stage, role):
    stage.prepare({"api": on_a1(), "pet": LOOSE["pet"]}, {"a1": {}, "b1": {}}, PACK)
    stage.on_eviction(lambda: set_cordon(stage, "b1", True))
    stage.apply("--ready-timeout", "2")
    assert stage.outcomes == {"api-0": ("failed", "replacement-pending")}
    assert cordons(stage) == {"a1": ("lifted", "node-stays")}
    assert closed(stage) == {"b1": (True, None)}


def test_a_later_run_leaves_open_a_node_that_someone_has_uncordoned(stage, role):
    drain(stage, LOOSE)
    stage.on_eviction(*[failure(400, 'admission webhook "guard.example" denied the request')] * 3)
    stage.apply()
    (stage.folder / "receipt.json").unlink()
    set_cordon(stage, "a1", None)
    stage.proxy.fault = lambda _: None
    stage.apply()
    assert (closed(stage)["a1"], stage.evicted) == ((None, "drain"), ["api-0"])


def test_after_a_kill_any_apply_lifts_its_own_cordon_and_never_anothers(stage, role):
    nodes = NODES | {"a3": {}}
    stage.prepare(LOOSE | {"cart": {"pods": {"a3": 1}}}, nodes, PACK)
    set_cordon(stage, "a2", True)
    stage.on_eviction(lambda: process.send_signal(signal.SIGKILL) or Reset(), *[Reset()] * 3)
    process = stage.start("--lease-duration", "2")
    process.communicate(timeout=120)
    emptying = (True, "emptying")
    assert closed(stage) == {"a1": emptying, "a2": (True, None), "a3": emptying}
    set_cordon(stage, "a3", None)
    set_cordon(stage, "a3", True)

    stage.edit_plan(lambda plan: plan.update(expiresAt=plan["takenAt"]))
    stage.apply(exits=2)

    assert closed(stage) == {"a2": (True, None), "a3": (True, None)}


def test_the_role_can_do_nothing_to_a_node_but_cordon_it(stage, role, applier):
    stage.cluster.load(builders.manifests({"a1": {}, "a2": {"unschedulable": True}}))

    def is_denied(node, labels=None, **spec):
        change = {"metadata": {"labels": labels or {}}, "spec": spec}
        try:
            applier.call("PATCH", path_of("Node", None, node) + "?dryRun=All", change)
        except ApiError as error:
            return "resettle m" in str(error)
        return False

    taints, mark = [{"key": "x", "effect": "NoExecute"}], {MARK: "drain"}
    wait_for(lambda: is_denied("a1", mark, unschedulable=True, taints=taints), "the policy", 30)
    assert not is_denied("a1", mark, unschedulable=True)
    assert is_denied("a1", mark | {"pool": "other"}, unschedulable=True)
    assert is_denied("a1", unschedulable=True)
    assert is_denied("a2", unschedulable=None)
    assert is_denied("a2", {MARK: "emptying"})
    assert is_denied("a2", {MARK: "drain"})
    assert is_denied("a1", {EMPTY: "true"})
    assert not is_denied("a2", {EMPTY: "true"})


def test_only_a_node_that_is_really_empty_is_labelled_and_only_while_it_is(stage, role):
    lingers = {"annotations": {"test.resettle.io/behaviour": "stuck"}}
    drain(stage, LOOSE | AGENT | {"old": {"kind": "Pod", "pods": {"a2": 1}} | lingers})
    stage.cluster.evict("shop", "old-0")
    assert "shop/old-0 keeps a2 in use: it is terminating" in stage.apply().stdout
    assert (stage.states, stage.labelled) == ({"a1": "empty", "a2": "emptying"}, {"a1"})

    stage.cluster.delete("Pod", "shop", "old-0")
    set_cordon(stage, "a1", None)
    stage.edit_plan(lambda plan: plan.update(expiresAt=plan["takenAt"]))
    stage.apply(exits=2)  # any apply will do
    assert stage.labelled == {"a2"}


def test_an_admission_policy_that_forbids_the_newer_marks_costs_only_those(stage, role):
    drain(stage, LOOSE)
    denial = failure(422, "resettle may change nothing in a node's metadata but its own marks")
    stage.proxy.fault = lambda request: EMPTY.encode() in (request.body or b"") and denial

    assert stage.apply().stderr.count("cannot update the label") == 1
    assert (stage.states, stage.labelled) == ({"a1": "empty", "a2": "empty"}, set())
    assert "cannot lift the cordon of a1, a2" in stage.apply("--call-off", exits=1).stderr


def test_a_call_off_stops_a_run_lifts_only_its_own_cordons_and_holds_for_any_later_run(stage, role):
    drain(stage, LOOSE | {"api": {"pods": {"a2": 2}}})
    set_cordon(stage, "a2", True)
    copy = shutil.copytree(stage.folder, stage.home / "copy")
    access = {"kubeconfig": stage.cluster.applier, "context": None}
    stage.on_eviction(lambda: apply_plan(copy, None, False, None, call_off=True, **access))

    assert "by hand" not in stage.apply("--concurrency=1").stderr

    assert (stage.receipt.status, stage.receipt.reason) == ("halted", "called-off")
    assert (len(stage.evicted), closed(stage)) == (1, {"a2": (True, None)})
    assert cordons(stage) == {"a1": ("lifted", "called-off"), "a2": ("skipped", "called-off")}
    (stage.folder / "receipt.json").unlink()
    stage.apply()
    assert (len(stage.evicted), closed(stage)) == (1, {"a2": (True, None)})
    assert stage.receipt.is_final


def test_a_drain_that_is_planned_again_takes_the_cordons_over_where_it_may(stage, role):
    drain(stage, {"pet": on_a1(kind="Pod")})
    stage.apply()
    shutil.rmtree(stage.folder)
    stage.plan({TAINTS: {}}, options=["--drain", "a1", "--drain", "a2"])
    stage.proxy.fault = lambda r: r.method == "PATCH" and "a2" in r.path and failure(422)
    stage.apply()
    assert cordons(stage) == {"a1": ("cordoned", None), "a2": ("cordoned", "already-cordoned")}

    stage.apply("--call-off")
    assert closed(stage) == {"a2": (True, "drain")}


def test_without_the_role_a_call_off_fails_but_the_loop_can_still_stop_its_run(stage):
    drain(stage, LOOSE)
    for node in ("a1", "a2"):
        set_cordon(stage, node, True)
    assert "no node could be marked" in stage.apply("--call-off", exits=1).stderr

    stage.on_eviction((stage.folder / STOP_FILE).touch)
    stage.apply("--concurrency=1")
    assert (len(stage.evicted), stage.receipt.reason) == (1, "plan-changed")
