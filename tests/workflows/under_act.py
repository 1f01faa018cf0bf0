"""The workflows and the action, run by act against a real Gitea and control plane.

test_under_act.py runs this file. To run a part of it:
    unshare --map-root-user --net python tests/workflows/network.py pytest THIS_FILE -k WORD
"""

import re
import shutil
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError

import pytest
import yaml

from resettle.planfile.folder import write_plan
from resettle.snapshot.folder import open_snapshot
from tests.builders import manifests
from tests.propose.clones import Team, git, on, resettle
from tests.propose.gitea import GiteaSite, running_gitea
from tests.propose.plans import plan_of
from tests.support.cluster import Cluster
from tests.support.kubelets import running_status
from tests.support.processes import wait_for
from tests.workflows.act import ROOT, Runner

SPREAD = [{"topologyKey": "zone"}]
SECOND = "eu.west-1"  # a name that Gitea would refuse for a secret
ON_GITEA = {"GITEA_ACTIONS": "true"}
SOURCE = "--source=https://git.example.com/tools/resettle.git"


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    """It queues the runs that workflows ask for. No runner is registered to take them."""
    with running_gitea(tmp_path_factory.mktemp("gitea"), actions=True) as server:
        yield server


class AsGitHub(GiteaSite):
    """Gitea, used so that it answers GitHub's client as GitHub would.

    The jobs run as the owner, since only an administrator may ask who can write, and the other
    user reviews. A merged branch is kept, since Gitea does not name a deleted one.
    """

    forge = "github"

    def __init__(self, gitea):
        super().__init__(gitea)
        self.token = gitea.tokens["platform"]

    def approve(self, number):
        path = f"{self._path}/pulls/{number}/reviews"
        self._gitea.call("resettle", "POST", path, {"event": "APPROVED"})

    def merge(self, number):
        def is_merged():
            with suppress(HTTPError):  # it is still checking for conflicts
                self.call("POST", f"/pulls/{number}/merge", {"Do": "merge"})
            return self.pull(number).state == "merged"

        wait_for(is_merged, "the merge")


@pytest.fixture
def team(request, gitea, tmp_path, monkeypatch):
    """A repository with init's workflows for a forge, or with ours, which use the action."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site = (AsGitHub if request.param == "github" else GiteaSite)(gitea)
    site.call("PATCH", "", {"has_actions": False})  # or Gitea reads each workflow at each push
    team = Team(site, tmp_path)
    if request.param == "action":
        shutil.copytree(ROOT / ".github", team.desk / ".github", ignore=lambda *_: ["ci.yml"])
        for name in ("action.yml", "pyproject.toml"):
            shutil.copy(ROOT / name, team.desk)
        shutil.copy(ROOT / "policies/recommended.yaml", team.desk / "policy.yaml")
        team.workflow = ".github/workflows/{}.yml".format
    else:
        clusters = ("test", SECOND) if request.param == "gitea" else ("test",)
        named = [f"--cluster={name}" for name in clusters]
        resettle("init", team.desk, "--forge", request.param, *named, SOURCE)
        team.workflow = f".{request.param}/workflows/resettle-{{}}.yml".format
    team.push("main")
    return team


@pytest.fixture(scope="module")
def _may_cordon(control_plane):
    with control_plane.granting("cordon"):
        yield


@pytest.fixture
def may_cordon(_may_cordon, cluster):
    return cluster


def kubeconfigs(cluster, name="test"):
    """By the names of their secrets, each with a context that is called `name`."""
    files = {"EXPORTER_KUBECONFIG": cluster.exporter, "APPLIER_KUBECONFIG": cluster.applier}
    return {key: file.read_text().replace('"test"', f'"{name}"') for key, file in files.items()}


def runner_for(team, cluster=None, second=None):
    """With the secrets that the README of `init` asks for."""
    own = kubeconfigs(cluster) if cluster else {}
    if team.workflow("").startswith(".gitea"):
        secrets = {f"{key}_TEST": text for key, text in own.items()}
        if second:
            secrets |= {f"{k}_EU_WEST_1": text for k, text in kubeconfigs(second, SECOND).items()}
        return Runner(team, secrets | {"RESETTLE_TOKEN": team.site.token}, {}, ON_GITEA)
    export = {"EXPORTER_KUBECONFIG": own.pop("EXPORTER_KUBECONFIG", "")}
    scoped = {"resettle-export-test": export, "resettle-apply-test": own}
    if team.site.forge == "github":
        export["RESETTLE_APP_PRIVATE_KEY"] = team.site.token
        return Runner(team, {}, {"RESETTLE_APP_CLIENT_ID": "app"}, scoped=scoped)
    export["RESETTLE_TOKEN"] = team.site.token
    variables = {"RESETTLE_CLUSTERS": '["test"]', "RESETTLE_POLICY": "policy.yaml"}
    return Runner(team, {}, variables, ON_GITEA, scoped)


def approve_and_merge(team):
    number = open_pull(team)
    team.site.approve(number)
    team.site.merge(number)
    return number


def load(cluster, has_lone_pod=False, **workloads):
    """Three zones, and each workload's pods all on a1, the one node of the old pool."""
    nodes = {"a1": {"labels": {"pool": "old"}}, "a2": {}, "b1": {}, "c1": {}}
    spread = {"spread": SPREAD, "kind": "Deployment"}
    drifted = {name: spread | {"pods": {"a1": pods}} for name, pods in workloads.items()}
    drifted |= {"lone": {"kind": "Pod", "pods": {"a1": 1}}} if has_lone_pod else {}
    cluster.load(manifests(nodes, drifted))


def open_pull(team):
    (pull,) = team.site.call("GET", "/pulls?state=open")
    return pull["number"]


def nodes_of(cluster, workload):
    pods = (pod for pod in cluster.items("Pod") if "deletionTimestamp" not in pod["metadata"])
    own = (pod for pod in pods if pod["metadata"]["labels"]["app"] == workload)
    return sorted(pod["spec"].get("nodeName", "") for pod in own)


def zones_of(cluster, workload):
    return Counter(node[:1] for node in nodes_of(cluster, workload))


def cordoned(cluster):
    nodes = cluster.items("Node")
    return [node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")]


def statuses(team):
    return sorted(receipt.status for receipt in team.records("receipt"))


def queued_applies(team):
    pages = (team.site.call("GET", f"/actions/runs?page={page}") for page in range(1, 3))
    runs = [run for page in pages for run in page["workflow_runs"]]
    return [run["status"] for run in runs if run["path"].startswith("resettle-apply.yml")]


def tokens_held(runner, name, *clusters):
    """Those of the clusters' accounts whose tokens the jobs for `name` could read."""
    held = runner.held(name)
    return [
        (cluster, key)
        for cluster in clusters
        for key, text in kubeconfigs(cluster).items()
        if yaml.safe_load(text)["users"][0]["user"]["token"] in held
    ]


@pytest.fixture
def second():
    with Cluster(controllers=("replicaset", "deployment")) as cluster:
        yield cluster


@on("gitea")
def test_two_clusters_go_from_drift_to_a_receipt_each_by_its_own_policy(team, cluster, second):
    """The second moves one pod at most, and the first has a veto."""
    load(cluster, web=3, api=2)
    load(second, web=3)
    own = {"maxNoOfPodsToEvictTotal": 1, "resettle": {"extends": "../policy.yaml"}}
    (team.desk / "policy.d").mkdir()
    (team.desk / f"policy.d/{SECOND}.yaml").write_text(yaml.safe_dump(own))
    team.push("main")
    runner, file = runner_for(team, cluster, second), team.workflow
    clusters = {"test": cluster, SECOND: second}

    def assert_each_held_only_its(key):
        for name, one in clusters.items():
            assert tokens_held(runner, name, cluster, second) == [(one, key)]

    said = runner.run(file("propose"), "schedule")
    assert "**Evict 3 pods" in said and "**Evict 1 pod" in said
    assert_each_held_only_its("EXPORTER_KUBECONFIG")
    for name in clusters:
        assert open_snapshot(runner.artifacts / f"snapshot-{name}/snapshot").info.cluster == name
    spared, *_ = team.pods("test")
    assert spared.startswith("api-")
    team.veto(spared, "test")
    head = team.heads()["resettle/test"]
    wait_for(lambda: head in git(team.desk, "ls-remote", "origin", "refs/pull/*"), "Gitea")

    team.site.call("PATCH", "", {"has_actions": True})
    pulls = {pull["head"]["ref"]: pull["number"] for pull in team.site.call("GET", "/pulls")}
    number, other = (pulls[f"resettle/{name}"] for name in clusters)
    for count, (one, verdict) in enumerate({other: "1 to evict", number: "1 vetoed"}.items(), 1):
        assert verdict in runner.run(file("verify"), "pull_request", one)
        team.site.approve(one)
        team.site.merge(one)
        wait_for(lambda count=count: len(queued_applies(team)) == count, "Gitea to queue the run")
    assert queued_applies(team) == ["queued", "queued"]  # the second merge cancels no apply
    assert tokens_held(runner, "none", cluster, second) == []

    runner.run(file("apply"), "pull_request_target", number)
    assert_each_held_only_its("APPLIER_KUBECONFIG")
    assert zones_of(cluster, "web") == {"a": 1, "b": 1, "c": 1}
    assert nodes_of(cluster, "api") == ["a1", "a1"] and zones_of(second, "web")["a"] == 2
    receipts, pull = {one.cluster: one for one in team.records("receipt")}, team.site.pull(number)
    assert [entry.outcome for entry in receipts[SECOND].evictions] == ["evicted"]
    receipt = receipts["test"]
    assert sorted(entry.outcome for entry in receipt.evictions) == ["evicted", "evicted", "vetoed"]
    assert (receipt.commit, receipt.pull_request) == (team.heads()["main"], pull.url)
    assert (receipt.status, receipt.approvers) == ("applied", ("platform",))
    (comment,) = team.site.comments(number)
    assert comment.startswith("**Applied: 2 evicted, 1 vetoed.**")

    assert "test: nothing" in runner.run(file("propose"), "schedule", only="test")
    assert team.site.call("GET", "/pulls?state=open") == []


@on("github")
def test_githubs_apply_nothing_that_no_person_approved(team, cluster):
    load(cluster, web=2)
    runner, file = runner_for(team, cluster), team.workflow
    runner.run(file("propose"), "schedule")
    team.site.merge(open_pull(team))
    assert "was not approved" in runner.run(file("apply"), "push", fails=True)
    assert nodes_of(cluster, "web") == ["a1", "a1"] and statuses(team) == []


@on("gitea")
def test_a_stuck_drain_is_called_off_by_a_revert(team, may_cordon):
    cluster, file = may_cordon, team.workflow
    load(cluster, web=2, has_lone_pod=True)
    runner = runner_for(team, cluster)
    runner.run(file("drain"), "workflow_dispatch", cluster="test", nodes="pool in (old, older)")
    number = approve_and_merge(team)
    runner.run(file("apply"), "pull_request_target", number, only="test")
    assert "a1" not in nodes_of(cluster, "web") and nodes_of(cluster, "lone") == ["a1"]
    assert cordoned(cluster) == ["a1"] and "lone-0" in team.site.comments(number)[0]

    team.check_out("main")
    git(team.desk, "revert", "--no-commit", "HEAD")
    team.push("revert")
    team.site.call("POST", "/pulls", {"head": "revert", "base": "main", "title": "Call it off"})
    team.site.merge(revert := open_pull(team))
    runner.run(file("apply"), "pull_request_target", revert, only="test")
    assert cordoned(cluster) == []


@on("github", "action")
def test_a_cancelled_drain_is_recorded_and_the_schedule_finishes_it(team, may_cordon):
    cluster, file = may_cordon, team.workflow
    load(cluster, web=2)
    runner = runner_for(team, cluster)
    start = file("drain" if team.site.forge == "github" else "propose")
    runner.run(start, "workflow_dispatch", cluster="test", nodes="pool=old")
    approve_and_merge(team)

    cluster.kubelets.behaviours["web"] = "unready"
    with runner.started(file("apply"), "push") as (act, log):
        wait_for(lambda: {*nodes_of(cluster, "web")} - {"a1", ""} or act.poll(), "a move")
        assert act.poll() is None, log.read_text()
        # A runner signals only its own child, so that must be the applier itself.
        holder = cluster.get("Lease", "resettle", "resettle-apply")["spec"]["holderIdentity"]
        assert f"PPid:\t{act.pid}\n" in Path(f"/proc/{holder.split('-')[-2]}/status").read_text()
        act.send_signal(signal.SIGINT)  # act kills the step at once, as GitHub does in the end
        act.wait()
    assert "interrupted" in statuses(team), log.read_text()

    for namespace in ("kube-system", "resettle"):  # as they would have lapsed by then
        cluster.delete("Lease", namespace, "resettle-apply")
    cluster.kubelets.behaviours.clear()
    for pod in cluster.items("Pod"):
        if pod["spec"]["nodeName"] != "a1":
            cluster.set_status("Pod", "shop", pod["metadata"]["name"], running_status())
    if start == file("propose"):
        assert "test: nothing" in runner.run(start, "schedule")
    runner.run(file("apply"), "schedule")
    assert "a1" not in nodes_of(cluster, "web") and len(nodes_of(cluster, "web")) == 2
    assert cluster.get("Node", None, "a1")["metadata"]["labels"]["resettle.io/empty"] == "true"
    assert cordoned(cluster) == ["a1"] and "applied" in statuses(team)


@on("github", "action")
def test_a_pull_request_that_loosens_the_policy_is_held_to_the_base_branchs(team):
    def set_policy(**changes):
        (team.desk / "ours.yaml").write_text(yaml.safe_dump(plan.policy | changes))

    def verify(**expected):
        return runner_for(team).run(team.workflow("verify"), "pull_request", 1, **expected)

    plan = plan_of("web-0", "web-1")
    header = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
    extension = yaml.safe_dump(header | {"resettle": {"extends": "ours.yaml"}})
    (team.desk / "policy.yaml").write_text(extension)
    set_policy(maxNoOfPodsToEvictTotal=1)
    team.push("main")
    set_policy()
    write_plan(plan, team.desk / "plans/prod")
    team.push("proposal")
    team.site.call("POST", "/pulls", {"head": "proposal", "base": "main", "title": "Looser"})
    assert re.search("error: .*maxNoOfPodsToEvictTotal", verify(fails=True), re.DOTALL)

    team.check_out("main")
    set_policy()
    team.push("main")
    assert "2 to evict" in verify()


def run_action(team, *inputs):
    """One job uses the action with each of `inputs`. Returns what each use said, and its outcome.

    The report of the first, if there is one, becomes the artifact `report`.
    """
    steps = [{"uses": "actions/checkout@v4"}]
    for number, given in enumerate(inputs):
        steps.append({"uses": "./", "id": f"use{number}", "with": given, "continue-on-error": True})
        steps.append({"run": f"echo OUTCOME=${{{{ steps.use{number}.outcome }}}}"})
    kept = {"name": "report", "path": "${{ steps.use0.outputs.report }}"}
    steps.append({"uses": "actions/upload-artifact@v3", "with": kept})
    workflow = {"on": "workflow_dispatch", "jobs": {"job": {"runs-on": "linux", "steps": steps}}}
    (team.desk / team.workflow("theirs")).write_text(yaml.safe_dump(workflow))
    team.push("main")
    said = runner_for(team).run(team.workflow("theirs"), "workflow_dispatch")
    return re.findall(r"(.*?)\nOUTCOME=(\w+)", said, re.DOTALL)


@on("action")
def test_the_action_judges_manifests_with_only_a_snapshot_and_refuses_odd_inputs(team):
    def judging(file, cpu):
        pod = {"containers": [{"name": "a", "image": "a", "resources": {"requests": {"cpu": cpu}}}]}
        labels = {"app": "new"}
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"selector": {"matchLabels": labels}, "template": template}
        item = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "new"}}
        (team.desk / file).write_text(yaml.safe_dump(item | {"spec": spec}))
        inputs = {"command": "simulate", "snapshot": "snapshot", "namespace": "shop"}
        return inputs | {"manifests": f"other.yaml\n\n{file}\n"}

    running = manifests({"a1": {}, "b1": {}}, {"web": {"pods": {"a1": 2}}})
    (team.home / "dump.yaml").write_text(yaml.safe_dump_all(running))
    resettle("export", "--from", team.home / "dump.yaml", "--out", team.desk / "snapshot")
    (team.desk / "other.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
    odd = {
        "drain needs the inputs": {"command": "drain", "cluster": "test"},
        "only drain takes": {"command": "propose", "cluster": "test", "nodes": "a1"},
        "true or false": {"command": "apply", "cluster": "test", "require-approval": "yes"},
    }
    uses = judging("our app.yaml", "64"), judging("small.yaml", "100m"), *odd.values()
    huge, small, *refused = run_action(team, *uses)

    assert re.search(r"::error file=our app\.yaml,line=", huge[0]) and huge[1] == "failure"
    (report,) = (team.home / "artifacts/report").iterdir()
    assert "Deployment/new" in report.read_text()
    assert "::error" not in small[0] and small[1] == "success"
    for refusal, (said, outcome) in zip(odd, refused, strict=True):
        assert re.search(f"::error::.*{refusal}", said) and outcome == "failure"
