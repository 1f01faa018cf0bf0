"""What init writes, and the workflows that ship."""

import importlib.metadata
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from resettle.planfile.folder import write_plan
from resettle.policy.load import load_policy
from tests.propose.clones import Team, git, resettle
from tests.propose.hosted import PlainSite
from tests.propose.plans import plan_of
from tests.propose.runners import run_gitlab_job
from tests.support.programs import program

ROOT = Path(__file__).parents[2]
SOURCE = "https://git.example.com/tools/resettle.git@v0.1.0"


def init(folder, forge, *options, status=0):
    return resettle("init", folder, "--forge", forge, "--source", SOURCE, *options, status=status)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def lint(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("is_generated", [False, True])
def test_actionlint_and_zizmor_pass_on_githubs_workflows(tmp_path, is_generated):
    init(tmp_path, "github", "--cluster", "eu", "--cluster", "us")
    folder = tmp_path if is_generated else ROOT
    workflows = sorted(folder.glob(".github/workflows/*.yml"))
    assert len(workflows) >= 3
    lint(program("actionlint"), *workflows, folder=folder)
    zizmor = (Path(sys.executable).with_name("zizmor"), "--offline", "--persona=pedantic")
    lint(*zizmor, "--strict-collection", *workflows, *folder.glob("action.yml"), folder=folder)


@pytest.mark.parametrize("cloud", ["EKS", "GKE", "AKS"])
def test_actionlint_passes_with_each_documented_login_put_in(tmp_path, cloud):
    manual = (ROOT / "docs/reference/gitops-access.md").read_text()
    login = yaml.safe_load(re.search(rf"### {cloud}\n.*?```yaml\n(.*?)```", manual, re.DOTALL)[1])
    init(tmp_path, "github", "--cluster", "eu", "--cluster", "us")
    files = [
        tmp_path / f".github/workflows/resettle-{n}.yml" for n in ("propose", "drain", "apply")
    ]
    for file in files:
        workflow = yaml.safe_load(file.read_text().replace("\non:", '\n"on":'))
        (job,) = workflow["jobs"].values()
        at = [step.get("name") for step in job["steps"]].index("Log in to the cluster")
        job["steps"][at : at + 1] = login
        job["permissions"]["id-token"] = "write"
        file.write_text(yaml.safe_dump(workflow))
    lint(program("actionlint"), *files, folder=tmp_path)


def test_actionlint_passes_on_giteas_workflows(tmp_path):
    init(tmp_path, "gitea")
    workflows = sorted(tmp_path.glob(".gitea/workflows/*.yml"))
    assert len(workflows) == 4
    lint(program("actionlint"), "-ignore=upload-artifact@v3", *workflows, folder=tmp_path)


@pytest.mark.parametrize("forge", ["github", "gitea"])
def test_only_the_default_branch_gets_a_cluster_and_no_shell_line_holds_an_expression(
    tmp_path, forge
):
    git(tmp_path, "init", "-q", "-b", "trunk")
    init(tmp_path, forge, "--cluster", "eu", "--cluster", "123")
    files = {path.stem: path.read_text() for path in tmp_path.glob(f".{forge}/workflows/*")}
    assert "secrets." not in files["resettle-verify"]
    assert [name for name in files if "APPLIER" in files[name]] == ["resettle-apply"]
    for name, text in files.items():
        workflow = yaml.safe_load(text)
        (job,) = workflow["jobs"].values()
        assert workflow["env"]["RESETTLE_SOURCE"] == SOURCE
        assert not any("${{" in step.get("run", "") for step in job["steps"])
        if name != "resettle-verify":
            assert job["if"] == "github.ref == 'refs/heads/trunk'"
        if name in ("resettle-propose", "resettle-apply"):
            assert job["strategy"]["matrix"] == {"cluster": ["eu", "123"]}
    assert 'options: ["eu", "123"]' in files["resettle-drain"]


def test_this_repositorys_cluster_workflows_idle_until_a_cluster_is_configured():
    for name in ("propose", "apply"):
        workflow = yaml.safe_load((ROOT / f".github/workflows/{name}.yml").read_text())
        assert workflow["jobs"][name]["if"].startswith("vars.RESETTLE_CLUSTERS && ")


@pytest.mark.parametrize("forge", ["github", "gitea", "gitlab"])
def test_a_second_run_changes_nothing(tmp_path, forge):
    init(tmp_path, forge)
    (tmp_path / "policy.yaml").write_text("# Ours.\n")
    before = contents(tmp_path)
    assert "wrote" not in init(tmp_path, forge, "--cluster", "other").stdout
    assert contents(tmp_path) == before


def test_the_policy_is_the_recommended_one_in_a_few_lines_and_its_roles_are_offered(tmp_path):
    said, policy = init(tmp_path, "github").stderr, tmp_path / "policy.yaml"
    assert len(policy.read_text().splitlines()) < 10
    assert load_policy(policy, pytest.fail) == load_policy(Path("recommended"), pytest.fail)
    roles = {f"deploy/{file.name}" for file in (tmp_path / "deploy").iterdir()}
    assert roles >= {"deploy/rbac.yaml", "deploy/surge.yaml", "deploy/cordon.yaml"}
    for role in roles:
        assert (tmp_path / role).read_text() == (ROOT / role).read_text()
        assert role in (tmp_path / "README.md").read_text()
        is_optional = role != "deploy/rbac.yaml"
        assert (role in (tmp_path / ".sourceignore").read_text()) == is_optional
    assert "deploy/surge.yaml" in said and "deploy/cordon.yaml" in said


@pytest.mark.parametrize("forge", ["github", "gitea", "gitlab"])
def test_split_auto_merge_and_approval_reach_the_policy_and_the_jobs(tmp_path, forge):
    def written(name, *options):
        init(tmp_path / name, forge, *options)
        jobs = "".join(file.read_text() for file in (tmp_path / name).rglob("*.yml"))
        settings = load_policy(tmp_path / name / "policy.yaml", pytest.fail).settings
        flags = jobs.count("--split"), jobs.count("--require-approval")
        return settings.namespace_group_label, settings.auto_merge is not None, *flags

    assert written("plain") == (None, False, 0, 1)
    options = ("--split=example.com/team", "--auto-merge", "--no-require-approval")
    assert written("all", *options) == ("example.com/team", True, 1, 0)
    said = init(tmp_path / "plain", forge, *options).stderr
    assert "resettle.namespaceGroupLabel" in said and "resettle.autoMerge" in said


@pytest.mark.parametrize("is_generated", [False, True])
def test_propose_writes_only_as_the_app_and_its_snapshot_is_private_and_blocks_nothing(
    tmp_path, is_generated
):
    init(tmp_path, "github")
    (file,) = (tmp_path if is_generated else ROOT).glob(".github/workflows/*propose.yml")
    job = yaml.safe_load(file.read_text())["jobs"]["propose"]
    (upload,) = (step for step in job["steps"] if "upload-artifact" in step.get("uses", ""))
    (app,) = (step for step in job["steps"] if step.get("id") == "app")
    assert job["permissions"] == {"contents": "read"} and "github.token" not in file.read_text()
    assert app["with"]["permission-issues"] == "write"
    assert upload is job["steps"][-1] and upload["continue-on-error"]
    assert "&& github.event.repository.private" in upload["if"]


def test_the_scheduler_config_reaches_the_policy(tmp_path):
    init(tmp_path, "github", "--scheduler-config=gke-optimize-utilization")
    config = load_policy(tmp_path / "policy.yaml", pytest.fail).settings.scheduler_config
    assert config.profiles[1].scoring_strategy == "MostAllocated"
    assert "eks-most-allocated" in (tmp_path / "README.md").read_text()
    said = init(tmp_path, "github", "--scheduler-config=eks-most-allocated").stderr
    assert "resettle.schedulerConfig" in said


def test_each_of_gitlabs_jobs_has_the_environment_of_its_cluster(tmp_path):
    init(tmp_path, "gitlab", "--cluster=eu", "--cluster=us")
    pipeline = yaml.safe_load((tmp_path / ".gitlab-ci.yml").read_text())
    scopes = {
        job: one["environment"]["name"] for job, one in pipeline.items() if "environment" in one
    }
    assert scopes == {
        "resettle-propose": "resettle-export-$CLUSTER",
        "resettle-drain": "resettle-export-$RESETTLE_CLUSTER",
        "resettle-apply": "resettle-apply-$CLUSTER",
    }


def test_two_clusters_whose_secrets_gitea_would_name_alike_are_refused(tmp_path):
    refusal = init(tmp_path, "gitea", "--cluster=eu-1", "--cluster=eu.1", status=2).stderr
    assert "APPLIER_KUBECONFIG_EU_1" in refusal and contents(tmp_path) == {}


def test_a_merge_request_that_loosens_the_policy_is_held_to_the_base_branchs(tmp_path):
    team, plan = Team(PlainSite(tmp_path), tmp_path), plan_of("web-0", "web-1")
    init(team.desk, "gitlab")
    policy = team.desk / "policy.yaml"
    policy.write_text(policy.read_text().replace("recommended", "ours.yaml"))
    (team.desk / "ours.yaml").write_text(
        yaml.safe_dump(plan.policy | {"maxNoOfPodsToEvictTotal": 1})
    )
    team.push("main")
    (team.desk / "ours.yaml").write_text(yaml.safe_dump(plan.policy))
    write_plan(plan, team.desk / "plans/prod")
    team.push("proposal")

    with pytest.raises(AssertionError, match="maxNoOfPodsToEvictTotal"):
        run_gitlab_job(team, "resettle-verify", {}, "proposal")
    team.check_out("main")
    (team.desk / "ours.yaml").write_text(yaml.safe_dump(plan.policy))
    team.push("main")
    assert "2 to evict" in run_gitlab_job(team, "resettle-verify", {}, "proposal")


def test_an_existing_readme_and_pipeline_are_written_beside(tmp_path):
    for name in ("README.md", ".gitlab-ci.yml"):
        (tmp_path / name).write_text("# Ours.\n")
    before = contents(tmp_path)
    assert "README.resettle.md" in init(tmp_path, "gitlab").stderr
    assert before.items() <= contents(tmp_path).items()
    pipeline = yaml.safe_load((tmp_path / ".gitlab/resettle.yml").read_text())
    # In any other stage it would start merge request pipelines, without the project's tests.
    assert pipeline["resettle-verify"]["stage"] == ".pre"
    assert "local: .gitlab/resettle.yml" in (tmp_path / "README.resettle.md").read_text()


@pytest.mark.parametrize(
    ("source", "written"),
    [
        ("git@git.example.com:a/b.git@v1", "ssh://git@git.example.com/a/b.git@v1"),
        ("git+https://git.example.com/a/b", "https://git.example.com/a/b"),
        ("/srv/resettle", "file:///srv/resettle"),
    ],
)
def test_the_source_is_written_as_pip_takes_it(tmp_path, source, written):
    said = init(tmp_path, "gitlab", "--source", source).stderr
    assert ("only a runner here" in said) == written.startswith("file:")
    assert f'RESETTLE_SOURCE: "{written}"' in (tmp_path / ".gitlab-ci.yml").read_text()


@pytest.mark.parametrize(
    ("installed_from", "is_reachable"),
    [
        ("https://git.example.com/tools/resettle.git", True),
        ("file:///home/me/resettle", False),
        ("https://${TOKEN}@git.example.com/tools/resettle.git", False),
    ],
)
def test_without_a_source_only_a_server_is_taken_from_pips_record(
    tmp_path, monkeypatch, installed_from, is_reachable
):
    record = {"url": installed_from, "vcs_info": {"vcs": "git", "commit_id": "abc123"}}
    (tmp_path / "direct_url.json").write_text(json.dumps(record))
    installed = importlib.metadata.Distribution.at(tmp_path)
    monkeypatch.setattr(importlib.metadata, "distribution", lambda _: installed)
    said = resettle("init", tmp_path, "--forge=gitlab").stderr
    pipeline = yaml.safe_load((tmp_path / ".gitlab-ci.yml").read_text())
    source = pipeline[".resettle"]["variables"]["RESETTLE_SOURCE"]
    if is_reachable:
        assert source == f"{installed_from}@abc123" and "warning" not in said
    else:
        assert "YOUR-ORG" in source and f"replace {source}" in said


@pytest.mark.parametrize(
    "option",
    [
        "--source=resettle",
        "--source=https://me:secret@git.example.com/a/b",
        "--source=https://git.example.com/${{ github.token }}",
        "--cluster=arn:aws:eks:eu-west-1:1:cluster/prod",
        "--branch=it's",
        "--split=team: payments",
        "--split=",
        "--scheduler-config=$HOME/scheduler.yaml",
    ],
)
def test_a_value_that_a_workflow_cannot_hold_is_refused_before_any_write(tmp_path, option):
    refusal = init(tmp_path, "github", option, status=2).stderr
    assert option.partition("=")[0] in refusal and "secret" not in refusal
    assert contents(tmp_path) == {}


def test_an_unknown_scheduler_config_is_refused_with_the_ready_ones(tmp_path):
    refusal = init(tmp_path, "github", "--scheduler-config=gke", status=2).stderr
    assert "gke-optimize-utilization" in refusal and contents(tmp_path) == {}


def test_a_file_in_a_folders_place_is_refused_before_any_write(tmp_path):
    (tmp_path / "deploy").touch()
    assert "deploy: is not a folder" in init(tmp_path, "github", status=2).stderr
    assert list(contents(tmp_path)) == [tmp_path / "deploy"]
