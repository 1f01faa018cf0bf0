"""The Helm chart, on a control plane of its own: its ClusterRoles have the shared one's names."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from resettle import __version__
from tests.builders import manifests
from tests.propose.clones import on, resettle
from tests.propose.runners import as_pid_1, run_pod
from tests.support.api import ApiError, path_of
from tests.support.cluster import Cluster
from tests.support.processes import wait_for
from tests.support.programs import program

CHART = Path(__file__).parents[2] / "deploy"
REQUIRED = "image.repository=resettle,cluster=test,repository.url=https://git.example.com/plans.git"


@pytest.fixture
def helm(tmp_path):
    def run(verb, *options, kubeconfig=tmp_path / "no-cluster", status=0):
        command = [program("helm"), verb, "resettle", CHART, "--set", REQUIRED, *options]
        environment = {"HOME": str(tmp_path), "KUBECONFIG": str(kubeconfig)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    return run


def objects(text):
    found = {}
    for item in filter(None, yaml.safe_load_all(text)):
        meta = item["metadata"]
        meta.setdefault("annotations", {})
        found[item["kind"], meta.get("namespace"), meta["name"]] = item
    return found


def test_the_charts_rights_are_those_of_the_plain_manifests(helm):
    def rights(*options):
        made = objects(helm("template", "--namespace=resettle", *options).stdout)
        return {key: item for key, item in made.items() if key[0] != "CronJob"}

    base, surge, openshift, cordon, steer = (
        objects((CHART / f"{name}.yaml").read_text())
        for name in ("rbac", "surge", "surge-openshift", "cordon", "steer")
    )
    del base["Namespace", None, "resettle"]
    assert rights() == base
    assert rights("--set=rbac.surge=true") == base | surge
    assert rights("--set=rbac.surge=true,rbac.surgeOnOpenShift=true") == base | surge | openshift
    assert rights("--set=rbac.cordon=true") == base | cordon
    assert rights("--set=rbac.steer=true", "--kube-version=1.36.0-gke.1") == base | steer
    at_home = {key: item for key, item in base.items() if key[1] != "kube-system"}
    assert rights("--set=rbac.kubeSystem=false") == at_home != base


@pytest.mark.parametrize("version", ["1.34.0-eks-1", "1.35.9"])
def test_steering_uses_the_beta_api_where_there_is_no_other(helm, version):
    made = objects(helm("template", "--set=rbac.steer=true", "--kube-version", version).stdout)
    versions = [item["apiVersion"] for key, item in made.items() if key[0].startswith("Mutating")]
    assert versions == ["admissionregistration.k8s.io/v1beta1"] * 2


def test_the_values_of_the_first_release_are_enough(helm):
    """They are all that `helm upgrade --reuse-values` gives the templates."""
    later = ("drain", "repository.requireApproval", "rbac.steer", "rbac.surgeOnOpenShift")
    unset = [f"--set={name}=null" for name in later]
    assert helm("template", *unset).stdout == helm("template").stdout


def test_the_chart_has_the_products_version_and_either_job_can_be_left_out(helm):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__
    for left_out, kept in (("apply", "propose"), ("propose", "apply")):
        made = objects(helm("template", f"--set={left_out}.enabled=false").stdout)
        assert [name for kind, _, name in made if kind == "CronJob"] == [f"resettle-{kept}"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("image.repository=", "repository"),
        ("rbac.surges=true", "surges"),
        ("rbac.steer=true", "1.34 or later"),
        ("drain.nodes=$(RESETTLE_TOKEN)", "nodes"),  # which the kubelet would expand
        ("repository.url=https://me:token@git.example.com/plans.git", "url"),
        ("repository.url=https://git.example.com/plans.git?token=a", "url"),
        ("repository.apiUrl=https://me:token@git.example.com/api/v1", "apiUrl"),
        ("store.url=s3://key:secret@bucket", "url"),
        ("store.url=s3://bucket,store.volume.emptyDir.medium=Memory", "store.volume"),
    ],
)
def test_a_bad_value_is_refused_by_name(helm, values, named):
    assert named in helm("template", "--set", values, "--kube-version=1.33.4", status=1).stderr


def cron_job(helm, name):
    return objects(helm("template").stdout)["CronJob", "default", f"resettle-{name}"]["spec"]


@pytest.mark.parametrize(("slow", "done"), [("git", []), ("resettle", ["evicts", "records"])])
def test_a_deleted_job_begins_nothing_more_and_may_finish_its_receipt(helm, tmp_path, slow, done):
    programs = {
        "git": "mkdir repo",
        "resettle": "echo evicts >> ../done; trap 'sleep 0.2; echo records >> ../done; exit' TERM",
    }
    programs[slow] += f"; touch {tmp_path}/busy; while :; do sleep 0.02; done"
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "done").touch()
    (container,) = cron_job(helm, "apply")["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"}
    with as_pid_1(container["command"], tmp_path, path) as (terminate, pod):
        wait_for((tmp_path / "busy").exists, slow)
        terminate()
        wait_for(lambda: pod.poll() is not None, "the pod to end")
    assert (tmp_path / "done").read_text().split() == done


def test_as_the_images_entry_point_resettle_ends_on_sigterm(tmp_path):
    os.mkfifo(tmp_path / "dump")
    with as_pid_1(["resettle", "export", "--from=dump", "--out=out"], tmp_path, {}) as (end, pod):
        with (tmp_path / "dump").open("w"):  # which returns once resettle reads
            end()
        assert pod.wait() == 143


def test_the_jobs_leave_karpenter_a_long_quiet_in_each_hour(helm):
    """A pod that starts or ends sets back the consolidateAfter of its node."""
    schedules = [cron_job(helm, name)["schedule"].partition(" ") for name in ("propose", "apply")]
    assert all(minute.isdecimal() and rest == "* * * *" for minute, _, rest in schedules)
    propose, apply = (int(minute) for minute, _, _ in schedules)
    assert 0 < apply - propose <= 10


def test_the_jobs_keep_off_karpenters_nodes_although_those_are_emptier(helm, cluster):
    nodes = {"a1": {}, "a2": {"labels": {"karpenter.sh/nodepool": "general"}}}
    cluster.load(manifests(nodes, {"web": {"pods": {"a1": 3}, "cpu": "1"}}))
    for name in ("propose", "apply"):
        spec = cron_job(helm, name)["jobTemplate"]["spec"]["template"]["spec"]
        cluster.create(
            {"kind": "Pod", "metadata": {"name": name, "namespace": "shop"}, "spec": spec}
        )
        bound = wait_for(lambda n=name: cluster.get("Pod", "shop", n)["spec"].get("nodeName"), name)
        assert bound == "a1"


@pytest.mark.cluster
@on("gitea")
def test_it_installs_under_restricted_and_its_jobs_do_the_loop_with_their_accounts(team, helm):
    def create(kind, name, **fields):
        cluster.call("POST", path_of(kind, "ops"), {"metadata": {"name": name}, **fields})

    def admitted(name, job):
        """The pod that the Job controller makes from a CronJob's template."""
        template = cluster.get("CronJob", "ops", f"resettle-{job}")["spec"]["jobTemplate"]
        create("Job", name, spec=template["spec"])
        pods = f"{path_of('Pod', 'ops')}?labelSelector=job-name={name}"
        wait_for(lambda: cluster.call("GET", pods)["items"], f"a pod of {job} to be admitted")
        return cluster.call("GET", pods)["items"][0]

    def install(verb, **values):
        values["nodeSelector"] = {"kubernetes.io/hostname": "b1"}  # off the node to be drained
        (team.home / "values.json").write_text(json.dumps(values))
        place = f"--set=repository.url={team.site.url},repository.forge=gitea"
        options = ("--namespace=ops", place, f"--values={team.home}/values.json")
        assert "PodSecurity" not in helm(verb, *options, kubeconfig=cluster.kubeconfig).stderr

    with Cluster() as cluster:
        web = {"pods": {"a1": 2}, "spread": [{"topologyKey": "zone"}], "kind": "Deployment"}
        cluster.load(manifests({"a1": {}, "a2": {}, "b1": {}}, {"web": web}))
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        cluster.create({"kind": "Namespace", "metadata": {"name": "ops", "labels": labels}})
        with pytest.raises(ApiError, match="restricted"):
            create("Pod", "plain", spec={"containers": [{"name": "plain", "image": "plain"}]})
        create("Secret", "resettle", stringData={"RESETTLE_TOKEN": f"{team.site.token}\n"})
        resettle("init", team.desk, "--forge=gitea", "--source=/srv/resettle")
        policy = (team.desk / "policy.yaml").read_text()
        (team.desk / "policy.yaml").unlink()  # so that the jobs follow `recommended`
        team.push("main")

        install("install")
        assert "test: opened" in run_pod(cluster, admitted("first", "propose"), team.home)

        install(
            "upgrade",
            policy=policy,
            schedulerConfig="eks-most-allocated",
            rbac={"surge": True, "cordon": True, "steer": True, "kubeSystem": False},
            repository={"requireApproval": True},
            apply={"args": ["--rate=5"]},
            drain={"nodes": "kubernetes.io/hostname in (a1)"},
            store={"volume": {"persistentVolumeClaim": {"claimName": "history"}}},
            metrics={"volume": {"persistentVolumeClaim": {"claimName": "metrics"}}},
        )
        team.check_out("main")
        (team.desk / "policy.yaml").write_text("not the policy that the jobs are to read")
        team.push("main")
        run_pod(cluster, admitted("second", "propose"), team.home)
        assert "test" in resettle("store", "list", team.home / "history/store").stdout
        team.site.approve(1)
        team.site.merge(1)
        run_pod(cluster, admitted("third", "apply"), team.home)
        assert {pod["spec"]["nodeName"] for pod in cluster.items("Pod", "shop")} == {"a1", "b1"}
        assert [receipt.status for receipt in team.records("receipt")] == ["applied"]
        assert 'status="applied"} 1' in (team.home / "metrics/resettle.prom").read_text()
        assert cluster.get("Lease", "ops", "resettle-apply")

        assert cluster.get("CronJob", "ops", "resettle-drain")["spec"]["suspend"]
        said = run_pod(cluster, admitted("fourth", "drain"), team.home)
        number = int(said.rpartition("/")[2])
        team.site.approve(number)
        team.site.merge(number)
        run_pod(cluster, admitted("fifth", "apply"), team.home)
        assert cluster.get("Node", None, "a1")["metadata"]["labels"]["resettle.io/empty"] == "true"

        # The admission policies must follow the applier into this namespace.
        applier = "--as=system:serviceaccount:ops:resettle-applier"
        kubectl = [program("kubectl"), f"--kubeconfig={cluster.kubeconfig}", applier]
        kubectl.append(f"--cache-dir={team.home}/kubectl")
        for target in ("nodes", "pods"):
            done = subprocess.run(
                [*kubectl, "label", target, "--namespace=shop", "--all", "a=b"],
                capture_output=True,
                text=True,
            )
            assert "resettle may" in done.stderr
