"""A cluster's own policy and scheduler configuration, and holding its plans to them."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from resettle.planfile.folder import read_plan, write_plan
from resettle.policy.load import load_policy
from resettle.policy.scheduler.model import SchedulerConfig
from resettle.snapshot.folder import write_snapshot
from tests.builders import manifests, snapshot_of
from tests.propose.clones import git, on, resettle
from tests.propose.plans import plan_of

SHARED = """
maxNoOfPodsToEvictTotal: 2
resettle: {extends: recommended, schedulerConfig: gke-optimize-utilization, autoMerge: {}}
"""
OWN = """
maxNoOfPodsToEvictTotal: 1
resettle: {extends: ../policy.yaml, schedulerConfig: ../scheduler.yaml, drainPolicy: ../drain.yaml}
"""
SCHEDULER = {
    "kind": "KubeSchedulerConfiguration",
    "profiles": [{"schedulerName": "default-scheduler", "percentageOfNodesToScore": 50}],
}


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    """A shared policy, and one that is stricter for the cluster `prod`."""
    monkeypatch.chdir(tmp_path)
    Path("policy.d").mkdir()
    Path("policy.yaml").write_text(SHARED)
    Path("policy.d/prod.yaml").write_text(OWN)
    Path("drain.yaml").write_text("resettle: {extends: maintenance}")
    Path("scheduler.yaml").write_text(yaml.safe_dump(SCHEDULER))


def planned(cluster, *options):
    workloads = {name: {"kind": "Deployment", "pods": {"a1": 2}} for name in ("web", "api", "db")}
    items = manifests({"a1": {}, "b1": {}}, workloads)
    write_snapshot(snapshot_of(items, cluster, datetime.now(UTC)), Path("snapshot"))
    resettle("plan", "snapshot", "--policy=policy.yaml", "--out=plan", *options)
    return read_plan(Path("plan"))


def refusal(plan, command="verify", *options):
    write_plan(plan, Path("edited"))
    return resettle(command, "edited", "--policy=policy.yaml", *options, status=2).stderr


def profiles(plan):
    return [(p.name[:3], p.percentage_of_nodes_to_score) for p in plan.scheduler_config.profiles]


def test_each_cluster_is_planned_under_its_own_files_and_held_to_them(fleet):
    other = planned("staging")
    assert len(other.moves) == 2 and profiles(other) == [("def", 0), ("gke", 0)]
    resettle("verify", "plan", "--policy=policy.yaml")
    own = planned("prod")
    assert len(own.moves) == 1 and profiles(own) == [("def", 50), ("gke", 0)]
    resettle("verify", "plan", "--policy=policy.yaml", "--unattended")
    assert planned("prod", "--drain=a1").scheduler_config == own.scheduler_config
    resettle("verify", "plan", "--policy=policy.yaml")

    as_others = replace(other, cluster=own.cluster)
    assert "maxNoOfPodsToEvictTotal allows 1" in refusal(as_others)
    assert "maxNoOfPodsToEvictTotal allows 1" in refusal(as_others, "apply", "--kubeconfig=none")
    assert "resettle.schedulerConfig" in refusal(replace(own, scheduler_config=SchedulerConfig()))


def test_a_scheduler_that_the_policy_names_keeps_no_move_from_merging_by_itself(team, fleet):
    assert team.actions(planned("prod")) == {"prod": "nothing", "prod+auto": "opened"}


@on("none")
def test_a_plan_cannot_borrow_another_clusters_policy_by_naming_it(team, applier):
    team.check_out("main")
    (team.desk / "plans").mkdir()
    write_plan(plan_of("web-1", cluster="staging"), team.desk / "plans/prod")
    team.push("main")
    before = git(team.desk, "rev-parse", "HEAD^")
    said = resettle("gitops", "verify", before, "--repo", team.desk, status=2).stderr
    assert "names another cluster, 'staging'" in said
    assert "names another cluster" in str(applier.run()[0].error) and applier.calls == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("resettle: {extends: recommended}", "set resettle.extends to ../policy.yaml"),
        (OWN.replace("../scheduler.yaml", "gke"), "prod.yaml:3: resettle.schedulerConfig: "),
        (OWN.replace("../scheduler.yaml", "../drain.yaml"), "KubeSchedulerConfiguration"),
        (OWN.replace("../scheduler.yaml", "[{a: 1}]"), "prod.yaml:3: resettle.schedulerConfig: "),
    ],
)
def test_a_slip_in_one_clusters_file_fails_the_check_and_stops_no_other(fleet, text, cause):
    assert "of their own: prod" in resettle("policy", "check", "policy.yaml").stdout
    Path("policy.d/prod.yaml").write_text(text)
    assert cause in resettle("policy", "check", "policy.yaml", status=2).stderr
    assert load_policy(Path("policy.yaml"), pytest.fail).for_cluster("staging").max_total == 2
