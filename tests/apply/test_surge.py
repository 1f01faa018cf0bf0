"""Surges, with the shipped roles: the replacement first, and never a pod left behind."""

import json
import signal
import threading
from collections import defaultdict

import pytest

from tests import builders
from tests.apply.kills import kill_at
from tests.apply.stage import HASH, NODES, READY, is_ready, on_a1, resettle, with_hashes
from tests.support.api import ApiError, path_of
from tests.support.kubelets import BEHAVIOUR
from tests.support.processes import wait_for
from tests.support.proxy import Reset

ALWAYS = {"surge": {"when": "always"}}
RELEASED = "resettle.io/released"
ROLLING_DOWN = {"rollingUpdate": {"maxUnavailable": 1}}
HALTED = ("skipped", "workload-halted")


def deployment(count=1, **given):
    return on_a1(count, kind="Deployment", **given)


@pytest.fixture
def fewest(stage):
    """Grants the role. Gives the fewest Ready pods that each workload had after losing one."""
    ready, counts = defaultdict(set), {}

    def observe(change, pod):
        name, uid = pod["metadata"]["labels"]["workload"], pod["metadata"]["uid"]
        if change != "DELETED" and is_ready(pod):
            ready[name].add(uid)
        elif uid in ready[name]:
            ready[name].remove(uid)
            counts[name] = min(len(ready[name]), counts.get(name, 99))

    stage.cluster.kubelets.observers.append(observe)
    with stage.cluster.granting("surge"):
        yield counts
    stage.cluster.kubelets.observers.remove(observe)


def pods(stage):
    """The live pods, once nothing is left of any surge."""
    stage.cluster.settle(0.4)
    live = [pod for pod in stage.cluster.items("Pod") if "deletionTimestamp" not in pod["metadata"]]
    for meta in (pod["metadata"] for pod in live):
        marks = [key for key in meta["labels"] | meta.get("annotations", {}) if "test." not in key]
        assert sorted(marks) == ["app", "pod-template-hash", "workload"]
        assert [owner["kind"] for owner in meta["ownerReferences"]] == ["ReplicaSet"]
    return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in live}


def kill_after_release(stage, number=signal.SIGKILL):
    return kill_at(stage, lambda request: request.is_release, number)


def test_pods_move_at_full_strength_even_past_a_budget_that_allows_nothing(stage, fewest):
    workloads = {
        "lone": deployment(),
        "full": deployment(2, budget={"minAvailable": 2}),
        "none": deployment(budget={"maxUnavailable": 0}),
    }
    stage.prepare(workloads, resettle={"surge": {"when": "needed"}})
    stage.cluster.kubelets.behaviours |= dict.fromkeys(workloads, "slow")
    seen = []
    stage.on_eviction(lambda: seen.extend(stage.cluster.items("Pod")))
    assert "4 would be surged" in stage.apply("--dry-run").stdout

    result = stage.apply()

    assert fewest == {"lone": 1, "full": 2, "none": 1}
    assert list(pods(stage).values()) == ["b1"] * 4
    assert "4 surged" in result.stdout
    for entry in stage.receipt.evictions:
        assert (entry.outcome, entry.reason, entry.action) == (*READY, "surge")
        assert (entry.actual_node, entry.released_at < entry.evicted_at) == ("b1", True)
    meta = next(pod["metadata"] for pod in seen if RELEASED in pod["metadata"]["labels"])
    assert [(o["kind"], o.get("controller")) for o in meta["ownerReferences"]] == [
        ("Deployment", None)
    ]
    assert meta["annotations"]["resettle.io/pod-template-hash"] == HASH["pod-template-hash"]
    assert stage.receipt.plan_digest.startswith(meta["annotations"]["resettle.io/plan"])


def test_a_surge_that_comes_to_nothing_is_undone_and_the_old_pod_survives(stage, fewest):
    cluster = stage.cluster
    spread = {"kind": "Deployment", "pods": {"a1": 2, "b1": 1}}
    workloads = {
        "unready": deployment(2),
        "crash": deployment(),
        "budget": spread,
        "spared": spread,
    }
    stage.prepare(workloads, resettle=ALWAYS | {"brake": {"failures": 0}})
    cluster.kubelets.behaviours |= {"unready": "unready", "crash": "crash", "spared": "slow"}
    before = pods(stage)

    def meddle(request):
        name = request.path.split("/")[-1].partition("?")[0]
        if request.is_release and name.startswith("budget"):  # its replacement will be Ready
            spec = {"selector": {"matchLabels": {"app": "budget"}}, "minAvailable": 9}
            cluster.create(
                builders.manifest("policy/v1", "PodDisruptionBudget", "b", "shop", spec=spec)
            )
        elif request.is_release and name.startswith("spared"):
            label = {"metadata": {"annotations": {"test.example/keep": "true"}}}
            threading.Timer(0.5, cluster.patch, ["Pod", "shop", name, label]).start()

    stage.proxy.fault = meddle
    stage.apply("--ready-timeout", "3", "--budget-timeout", "1")

    assert pods(stage) == before
    assert not stage.evicted
    reasons = sorted(reason for _, reason in stage.outcomes.values() if reason != HALTED[1])
    assert reasons == ["budget", "changed", "replacement-crashed", "replacement-unready"]
    assert {outcome for outcome, _ in stage.outcomes.values()} == {"skipped"}


def test_a_surge_is_undone_if_the_last_pod_off_spot_lands_on_spot(stage, fewest):
    spot = {"cpu": 2, "labels": {"karpenter.sh/capacity-type": "spot"}}
    nodes = NODES | {"b1": {"cpu": 64}, "b3": spot | {"cpu": "100m"}}
    settings = ALWAYS | {"toSpot": "keep-one"}
    stage.prepare({"web": deployment(cpu="500m")}, nodes, resettle=settings)

    def swap_the_other_place(request):
        if request.is_release:
            stage.cluster.patch("Node", None, "b1", {"spec": {"unschedulable": True}})
            stage.cluster.create(builders.node("b2", spot))
            stage.cluster.settle(0.4)

    stage.proxy.fault = swap_the_other_place
    assert "landed on the spot node b2" in " ".join(stage.apply().output.split())

    assert stage.outcomes == {"web-0": ("skipped", "not-mended")}
    assert (pods(stage), stage.evicted) == ({"web-0": "a1"}, [])


def test_a_surge_is_undone_if_a_sibling_fails_meanwhile(stage, fewest):
    stage.prepare({"web": {"kind": "Deployment", "pods": {"a1": 1, "b1": 1}}}, resettle=ALWAYS)
    unready = {"conditions": [{"type": "Ready", "status": "False"}]}
    stage.proxy.fault = lambda r: (
        r.is_release and stage.cluster.set_status("Pod", "shop", "web-1", unready)
    )

    stage.apply("--ready-timeout", "2")

    assert stage.outcomes == {"web-0": ("skipped", "sibling-unready")}
    left = pods(stage)  # the ReplicaSet has deleted the unready one, and not the replacement
    assert (len(left), "web-0" in left, "web-1" in left) == (2, True, False)


@pytest.mark.parametrize("comes", [True, False])
def test_a_surge_waits_for_a_node_with_one_pod_first(stage, fewest, comes):
    cluster = stage.cluster
    settings = {
        "surge": {"when": "needed", "waitForNode": "3s"},
        "evictionsPerWorkload": {"atATime": 2},
    }
    stage.prepare({"web": deployment(2, cpu=2)}, NODES | {"b1": {"cpu": 1}}, resettle=settings)

    def autoscale():
        cluster.create(builders.node("c1", {"ready": False, "taints": ["starting"]}))
        cluster.settle(0.8)  # for the brake to see it
        cluster.set_status(
            "Node", None, "c1", {"conditions": [{"type": "Ready", "status": "True"}]}
        )
        cluster.patch("Node", None, "c1", {"spec": {"taints": None}})

    scaler = threading.Timer(0.2, autoscale)
    stage.proxy.fault = lambda r: comes and r.is_release and not scaler.ident and scaler.start()
    stage.apply()

    if comes:
        assert (list(pods(stage).values()), fewest) == (["c1", "c1"], {"web": 2})
    else:
        assert sorted(stage.outcomes.values()) == [("skipped", "no-node"), HALTED]
        assert pods(stage) == {"web-0": "a1", "web-1": "a1"}
        assert sum(request.is_release for request in stage.proxy.requests) == 1


def test_without_the_role_a_surge_is_skipped_and_never_becomes_an_eviction(stage):
    stage.prepare({"web": deployment(2), "db": on_a1(kind="StatefulSet")}, resettle=ALWAYS)
    result = stage.apply(exits=1)
    skipped = ("skipped", "no-surge-role")
    assert stage.outcomes == {"web-0": skipped, "web-1": skipped, "db-0": READY}
    assert "deploy/surge.yaml" in result.stderr.splitlines()[-1]
    assert "warning: shop/StatefulSet/db will go dark" in result.stderr
    assert "web will go dark" not in result.stderr
    assert stage.evicted == ["db-0"]


def test_where_owner_references_are_enforced_the_usual_role_is_too_little(stage, fewest):
    cluster, role = stage.cluster, ("ClusterRole", None, "resettle-surge-openshift")
    stage.prepare({"web": deployment()}, resettle=ALWAYS)
    rules = cluster.get(*role)["rules"]
    cluster.patch(*role, {"rules": []})
    try:
        wait_for(lambda: not cluster.applier_may("delete", "pods"), "the right to end")
        assert "deploy/surge-openshift.yaml" in stage.apply(exits=1).stderr
    finally:
        cluster.patch(*role, {"rules": rules})
    assert stage.outcomes == {"web-0": ("skipped", "no-surge-role")}
    assert pods(stage) == {"web-0": "a1"}


def test_sigterm_hands_the_pod_back(stage, fewest):
    stage.prepare({"web": deployment()}, resettle=ALWAYS)
    assert kill_after_release(stage, signal.SIGTERM) == 1
    assert (stage.receipt.status, stage.outcomes["web-0"][0]) == ("interrupted", "pending")
    assert pods(stage) == {"web-0": "a1"}


def test_the_pause_flag_hands_the_pod_back(stage, fewest):
    stage.prepare({"web": deployment()}, resettle=ALWAYS)
    stage.cluster.kubelets.behaviours["web"] = "unready"
    flag = {"metadata": {"annotations": {"resettle.io/paused": "now"}}}
    stage.proxy.fault = lambda r: (
        r.is_release and stage.cluster.patch("Namespace", None, "resettle", flag)
    )
    assert "annotate namespace resettle" in stage.apply(exits=1).stderr
    assert (stage.outcomes, pods(stage)) == ({"web-0": ("pending", "undone")}, {"web-0": "a1"})


def release_by_hand(stage):
    """As a killed applier leaves it."""
    (owner,) = stage.cluster.get("ReplicaSet", "shop", "web")["metadata"]["ownerReferences"]
    marks = {
        "labels": {"pod-template-hash": None, RELEASED: "true"},
        "annotations": {"resettle.io/pod-template-hash": HASH["pod-template-hash"]},
        "ownerReferences": [owner | {"controller": None}],
    }
    stage.cluster.patch("Pod", "shop", "web-0", {"metadata": marks})
    wait_for(lambda: sum(map(is_ready, stage.cluster.items("Pod"))) == 2, "the replacement")


def test_after_sigkill_the_same_plan_is_finished(stage, fewest):
    stage.prepare({"web": deployment()}, resettle=ALWAYS)
    kill_after_release(stage)
    wait_for(lambda: len(stage.cluster.items("Pod")) == 2, "the replacement")
    assert "shop/web-0" in stage.apply("--dry-run").stderr
    assert "was left released, and has been handed back" in stage.apply().stderr
    assert (list(pods(stage).values()), fewest) == (["b1"], {"web": 1})


def test_any_later_apply_hands_a_released_pod_back(stage, fewest):
    stage.prepare({"web": deployment()}, resettle=ALWAYS)
    stage.veto("web-0")
    access = ("--kubeconfig", stage.cluster.applier)

    def expired():
        stage.edit_plan(lambda plan: plan.update(expiresAt=plan["takenAt"]))
        stage.apply(exits=2)

    def no_repository():
        result = resettle(
            "gitops", "apply", "--cluster=test", "--repo", stage.home / "none", *access
        )
        assert result.exit_code == 2

    def no_plan():
        assert resettle("apply", stage.home / "none", *access).exit_code == 2

    for later in (stage.apply, expired, no_repository, no_plan):
        release_by_hand(stage)
        later()
        assert pods(stage) == {"web-0": "a1"}


def test_a_signal_during_the_sweep_ends_the_run(stage, fewest):
    stage.prepare({"web": deployment()}, resettle=ALWAYS)
    stage.veto("web-0")
    release_by_hand(stage)
    signals = [signal.SIGTERM]

    def strike(request):
        if request.method == "PATCH" and signals:
            process.send_signal(signals.pop())

    stage.proxy.fault = strike
    process = stage.start()
    assert "stopped by SIGTERM" in process.communicate(timeout=120)[1]
    assert (process.returncode, pods(stage)) == (1, {"web-0": "a1"})


def test_a_released_pod_stays_while_it_is_the_last_that_serves(stage, fewest):
    cluster = stage.cluster
    stage.prepare({"web": deployment(ownerSpec={"strategy": ROLLING_DOWN})}, resettle=ALWAYS)
    stage.veto("web-0")
    release_by_hand(stage)
    stage.change_template("web", "Deployment", metadata={"annotations": {BEHAVIOUR: "unready"}})

    def has_rolled():
        """Before the replacement is counted, no pod is available either."""
        status = cluster.get("Deployment", "shop", "web")["status"]
        is_gone = cluster.get("ReplicaSet", "shop", "web")["spec"]["replicas"] == 0
        return is_gone and status["observedGeneration"] > 1 and "availableReplicas" not in status

    wait_for(has_rolled, "the rollout to take the replacement")
    assert "Deployment web has no available pod" in stage.apply().stderr
    assert is_ready(cluster.get("Pod", "shop", "web-0"))


def test_a_released_pod_that_someone_takes_out_of_service_is_left_to_them(stage, fewest):
    stage.prepare({"web": deployment()}, resettle=ALWAYS)
    stage.veto("web-0")
    release_by_hand(stage)
    stage.cluster.patch("Pod", "shop", "web-0", {"metadata": {"labels": {"workload": "suspect"}}})
    stage.apply()
    meta = stage.cluster.get("Pod", "shop", "web-0")["metadata"]
    assert (RELEASED in meta["labels"], meta.get("ownerReferences"), stage.evicted) == (
        False,
        None,
        [],
    )


@pytest.mark.parametrize("history", [0, 10])
def test_a_released_pod_does_not_outlive_a_rollout(stage, fewest, history):
    cluster = stage.cluster
    stage.prepare({"web": deployment(ownerSpec={"revisionHistoryLimit": history})}, resettle=ALWAYS)
    release_by_hand(stage)
    stage.change_template("web", "Deployment", metadata={"annotations": {"test.example/v": "2"}})

    def is_rolled_out():
        old = [rs for rs in cluster.items("ReplicaSet") if rs["metadata"]["name"] == "web"]
        return not old or (history and old[0]["status"]["replicas"] == 0)

    wait_for(is_rolled_out, "the rollout")
    stage.apply()

    assert (list(pods(stage).values()), fewest) == (["b1"], {"web": 1})


def test_a_pod_is_not_lost_if_its_replica_set_goes_as_it_is_handed_back(stage, fewest):
    cluster = stage.cluster
    stage.prepare({"web": deployment(ownerSpec={"revisionHistoryLimit": 0})}, resettle=ALWAYS)
    stage.veto("web-0")
    release_by_hand(stage)

    def is_gone():
        return all(each["metadata"]["name"] != "web" for each in cluster.items("ReplicaSet"))

    def roll_out(request):
        if request.method == "PATCH" and "web-0" in request.path:
            stage.change_template("web", "Deployment", metadata={"annotations": {"test.x/v": "2"}})
            wait_for(is_gone, "the rollout")

    stage.proxy.fault = roll_out
    stage.apply()

    assert (list(pods(stage).values()), fewest, stage.evicted) == (["b1"], {"web": 1}, ["web-0"])


def test_an_eviction_that_arrives_after_the_undo_does_nothing(stage, fewest):
    stage.prepare({"web": deployment()}, resettle=ALWAYS)
    stage.proxy.fault = lambda request: request.is_eviction and Reset()
    stage.apply("--api-timeout", "1", exits=1)
    late = next(request for request in stage.proxy.requests if request.is_eviction)

    with pytest.raises(ApiError, match=r"^409"):
        stage.cluster.call("POST", late.path, json.loads(late.body))
    assert pods(stage) == {"web-0": "a1"}


def test_the_role_can_do_nothing_to_a_pod_but_surge_it(stage, fewest, applier):
    stage.cluster.load(
        with_hashes(
            builders.manifests(NODES, {"web": deployment(), "db": on_a1(kind="StatefulSet")})
        )
    )
    owner = builders.reference("Deployment", "web") | {"controller": False}

    def is_denied(change, pod="web-0"):
        try:
            applier.call("PATCH", path_of("Pod", "shop", pod) + "?dryRun=All", change)
        except ApiError as error:
            return "resettle may" in str(error)
        return False

    image = {
        "spec": {
            "containers": [
                builders.template("web", {})["spec"]["containers"][0]
                | {"image": "example.test/app:2"}
            ]
        }
    }
    wait_for(lambda: is_denied(image), "the admission policy", 30)
    for metadata in (
        {"labels": {"app": "other"}},
        {"labels": {"app": None}},
        {"labels": {"pod-template-hash": None}},
        {"labels": {"pod-template-hash": "other"}},
        {"labels": {RELEASED: "true"}},
        {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        {"finalizers": ["test.example/stay"]},
        {"ownerReferences": None},
        {"ownerReferences": [owner]},
    ):
        assert is_denied({"metadata": metadata}), metadata
    assert is_denied({"metadata": {"labels": {RELEASED: "true"}}}, pod="db-0")
    for name in ("web-0", "db-0"):
        with pytest.raises(ApiError, match="resettle may not delete a pod"):
            applier.delete("Pod", "shop", name)
    with pytest.raises(ApiError, match=r"^403"):
        applier.call("DELETE", path_of("Pod", "shop"))
    assert stage.cluster.patch("Pod", "shop", "web-0", image)  # it binds nobody else
