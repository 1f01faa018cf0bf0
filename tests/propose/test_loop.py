"""The whole loop on the real control plane, with the forges that only mocks stand for."""

from collections import Counter

import pytest

from resettle.planfile.folder import read_plan
from tests.builders import manifests
from tests.propose.clones import on, resettle
from tests.propose.runners import outlast_gitlab_runner, run_gitlab_job

SPREAD = [{"topologyKey": "zone"}]


def set_up(team, cluster, **workloads):
    """Three zones, each workload's pods all in the first, and a repository fresh from init."""
    drifted = {
        name: {"pods": {"a1": pods}, "spread": SPREAD, "kind": "Deployment"}
        for name, pods in workloads.items()
    }
    cluster.load(manifests({"a1": {}, "b1": {}, "c1": {}}, drifted))
    source = "--source=https://git.example.com/tools/resettle.git"
    resettle("init", team.desk, "--forge", team.site.forge, "--cluster=test", source)
    team.push("main")


def spread(cluster, workload):
    pods = (pod for pod in cluster.items("Pod") if "deletionTimestamp" not in pod["metadata"])
    own = (pod for pod in pods if pod["metadata"]["labels"]["app"] == workload)
    return sorted(Counter(pod["spec"].get("nodeName") for pod in own).values())


@on("gitlab")
def test_gitlabs_pipeline_does_the_loop(team, cluster):
    set_up(team, cluster, web=2)
    place = team.site.environment
    run_gitlab_job(team, "resettle-propose", place | {"KUBECONFIG": str(cluster.exporter)})
    assert "1 to evict" in run_gitlab_job(team, "resettle-verify", {}, "resettle/test")
    team.site.approve(1)
    team.site.merge(1)
    run_gitlab_job(team, "resettle-apply", place | {"KUBECONFIG": str(cluster.applier)})
    assert spread(cluster, "web") == [1, 1] and len(team.records("receipt")) == 1


@on("gitlab")
def test_an_apply_that_outlasts_gitlabs_runner_keeps_its_receipt(team, cluster):
    set_up(team, cluster, web=2)
    place = team.site.environment
    run_gitlab_job(team, "resettle-propose", place | {"KUBECONFIG": str(cluster.exporter)})
    team.site.approve(1)
    team.site.merge(1)
    cluster.kubelets.behaviours["web"] = "unready"
    applier = place | {"KUBECONFIG": str(cluster.applier)}
    signalled = outlast_gitlab_runner(
        team, "resettle-apply", applier, lambda: spread(cluster, "web") == [1, 1]
    )
    (receipt,) = team.records("receipt")
    assert receipt.status == "interrupted" and receipt.evictions[0].requested_at
    assert "gitops" in signalled


@on("gitlab")
def test_gitlabs_pipeline_proposes_a_drain_and_keeps_its_selector_from_the_shell(team, cluster):
    def drain(selector):
        given = {"KUBECONFIG": str(cluster.exporter), "RESETTLE_DRAIN": selector}
        return run_gitlab_job(team, "resettle-drain", team.site.environment | given)

    set_up(team, cluster, web=2)
    with pytest.raises(AssertionError, match="error: "):
        drain(f'a1 $(touch {team.home}/ran)"; touch {team.home}/ran; "')
    assert not (team.home / "ran").exists()
    drain("kubernetes.io/hostname in (a1, b1)")
    team.check_out(team.site.pull(1).branch)
    plan = read_plan(next(team.desk.glob("plans/test+drain+*")))
    assert plan.drain.until_empty and [cordon.node for cordon in plan.cordons] == ["a1", "b1"]


@on("github")
def test_a_halted_plan_is_taken_up_by_the_next_run(team, cluster):
    set_up(team, cluster, web=2)
    snapshot, plan = team.home / "snapshot", team.home / "plan"
    resettle("export", "--kubeconfig", cluster.exporter, "--cluster=test", "--out", snapshot)
    resettle("plan", snapshot, "--out", plan)
    team.run("propose", plan)
    team.site.merge(1)

    def pause(reason):
        change = {"metadata": {"annotations": {"resettle.io/paused": reason}}}
        cluster.patch("Namespace", None, "kube-system", change)

    pause("incident")
    team.run("gitops", "apply", "--cluster=test", "--kubeconfig", cluster.applier, status=1)
    assert spread(cluster, "web") == [2]
    pause(None)
    team.run("gitops", "apply", "--cluster=test", "--kubeconfig", cluster.applier)
    assert spread(cluster, "web") == [1, 1]
    assert sorted(receipt.status for receipt in team.records("receipt")) == ["applied", "halted"]
    halted, applied = team.site.comments(1)
    assert halted.startswith("**Halted") and "incident" in halted
    assert applied.startswith("**Applied: 1 evicted")
