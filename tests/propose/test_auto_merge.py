"""Safe moves merge by themselves, and nothing else gets through on their path."""

import pytest
import yaml
from msgspec.structs import replace

from resettle.planfile.folder import write_plan
from resettle.policy.load import from_document
from resettle.policy.scheduler.model import SchedulerConfig
from tests.propose.clones import git, on, resettle
from tests.propose.plans import cordon, move, plan_of
from tests.support.processes import wait_for

AUTO = "prod+auto"
RISKY = move("db-1", risks=("disk",))


def auto_plan(*moves, limits=None, **fields):
    settings = {"autoMerge": limits or {"maxMoves": 5}, "cooldown": "0s"}
    return plan_of(*moves, settings=settings, **fields)


@pytest.fixture
def applier(applier):
    applier.policy = from_document(auto_plan().policy, "policy")
    return applier


def put_plan(team, plan, slot=AUTO):
    (team.desk / "plans").mkdir(exist_ok=True)
    write_plan(plan, team.desk / "plans" / slot)


@on("github", "gitlab", "gitea")
def test_safe_moves_merge_once_the_checks_pass_and_a_risky_one_waits(team, applier):
    site = team.site
    if site.forge == "gitea":
        (team.desk / "CODEOWNERS").write_text("!plans/[^/]+[+]auto/.* @platform\n")
        team.push("main")
        site.protect()
    plan = auto_plan("web-1", RISKY)
    result = team.propose(plan)
    assert "in prod+auto; it merges once checks pass" in result.stdout
    assert (team.pods(), team.pods(AUTO)) == (["db-1"], ["web-1"])
    assert site.pull(2).labels == ["resettle:auto-merge"]
    again = team.propose(plan)
    assert "warning" not in result.stderr + again.stderr and site.pull(2).state == "open"

    site.pass_checks(1)
    site.pass_checks(2)
    wait_for(lambda: site.pull(2).state == "merged", "the auto-merge")
    applier.needs_approval = True
    assert [(one.slot, one.message) for one in applier.run()] == [(AUTO, "Applied: 1 evicted")]
    assert site.pull(1).state == "open"
    if site.forge == "gitea":
        with pytest.raises(AssertionError, match="official review requests"):
            site.merge(1)
        site.approve(1)
        site.merge(1)


@on("none")
def test_moves_that_stand_or_fall_together_stay_together_and_within_the_limit(team):
    moves = (
        RISKY,
        "db-2",
        move("left-1", together="pair"),
        move("right-1", together="pair", risks=("critical",)),
        move("packed-1", node="b1"),
        *(f"big-{i}" for i in range(4)),
        "web-1",
        "web-2",
        "api-1",
        "late-1",
        move("waiter-1", wave=2, after=("shop/db-1",)),
    )
    cordons = (cordon("b1", "consolidate"),)
    team.propose(auto_plan(*moves, cordons=cordons, limits={"maxMoves": 3}))
    assert team.pods(AUTO) == ["api-1", "web-1", "web-2"]
    assert len(team.pods()) == len(moves) - 3


def test_the_number_a_day_counts_only_what_merged_by_itself_and_lapses(team, applier, tomorrow):
    limits = {"maxMovesPerDay": 3}
    team.propose(auto_plan("web-1", "web-2", RISKY, limits=limits))
    team.site.merge(1)
    team.site.pass_checks(2)
    applier.run()
    team.propose(auto_plan("api-1", "cart-1", limits=limits))
    assert (team.pods(AUTO), team.pods()) == (["api-1"], ["cart-1"])

    applier.policy = from_document(auto_plan(limits={"maxMovesPerDay": 2}).policy, "policy")
    team.site.pass_checks(4)
    assert "would pass resettle.autoMerge.maxMovesPerDay (2)" in str(applier.run()[-1].error)
    assert len(applier.calls) == 2

    team.propose(auto_plan("api-1", "cart-1", limits=limits, taken_at=tomorrow()))
    assert team.pods(AUTO) == ["api-1", "cart-1"]


def test_a_veto_for_any_rule_keeps_a_workload_off_that_path_even_after_the_merge(team, applier):
    team.propose(auto_plan("web-1", "api-1"))
    team.site.close(1)
    team.propose(auto_plan(move("web-1", rule="PodLifeTime"), "cart-1"))
    assert (team.pods(), team.pods(AUTO)) == (["web-1"], ["cart-1"])

    team.check_out("main")
    put_plan(team, auto_plan("api-1", "cart-1"))
    team.push("main")
    applier.run()
    assert [entry.pod for entry in team.records("receipt")[0].evictions] == ["cart-1"]


def test_nothing_more_merges_while_the_applier_is_paused(team, applier):
    team.propose(auto_plan("web-1"))
    team.site.pass_checks(1)
    applier.run("halted", reason="paused")
    assert team.actions(auto_plan("web-1", "api-1")) == {"prod": "nothing", AUTO: "waiting"}


@on("none")
def test_a_plan_that_verify_would_refuse_there_goes_to_a_person(team):
    profile = replace(SchedulerConfig().profiles[0], ignored_resources=("example.com/gpu",))
    plan = auto_plan("web-1", scheduler_config=SchedulerConfig(profiles=(profile,)))
    assert team.actions(plan) == {"prod": "pushed", AUTO: "nothing"}


def test_turning_it_off_hands_the_moves_to_a_person(team):
    team.propose(auto_plan("web-1"))
    assert team.actions(plan_of("web-1")) == {"prod": "opened", AUTO: "closed"}
    assert team.vetoed() == []


@pytest.mark.parametrize("state", ["clean", "has_hooks", "unstable"])
def test_where_github_will_not_wait_a_later_run_merges_once_the_checks_have_passed(team, state):
    team.site.passed_state = state
    said = {"errors": [{"message": "Auto merge is not allowed for this repository"}]}
    team.site.fail("POST", "/graphql", 200, body=said, times=2)
    plan = auto_plan("web-1")
    for _ in range(2):
        result = team.propose(plan)
        assert "Auto merge is not allowed" in result.stderr and "it merges" not in result.stdout
    team.site.pass_checks(1)
    assert team.site.pull(1).state == "open"
    team.check_out("main")
    add_a_file(team)  # a busy base branch must not make the checks start again each time
    team.push("main")
    assert "; it is merged" in team.propose(plan).stdout
    assert team.site.pull(1).state == "merged"


def test_github_is_asked_again_while_it_does_not_know_whether_it_can_merge(team, waits):
    team.site.fail("POST", "/graphql", 200, body={"errors": [{"message": "Not allowed"}]})
    team.propose(plan := auto_plan("web-1"))
    team.site.pass_checks(1)
    team.site.unknown_answers = 2
    assert "warning" not in team.propose(plan).stderr
    assert team.site.pull(1).state == "merged" and waits == [1, 3]


def test_a_branch_that_another_clusters_merge_left_behind_is_brought_up_to_date(team, applier):
    site, plan = team.site, auto_plan("web-1")
    site.wants_up_to_date = True
    team.propose(replace(plan, cluster=replace(plan.cluster, name="staging")))
    team.propose(plan)
    site.pass_checks(1)
    site.pass_checks(2)
    assert [pull.state for pull in site.pulls] == ["merged", "open"]

    said = team.propose(plan).stdout
    site.pass_checks(2)
    assert [pull.state for pull in site.pulls] == ["merged", "merged"]
    assert f"{AUTO}: updated: main has moved on" in said
    assert [one.message for one in applier.run()] == ["Applied: 1 evicted"]


@on("gitea")
def test_gitea_merges_a_branch_that_was_left_behind_once_it_is_up_to_date(team):
    site, plan = team.site, auto_plan("web-1")
    site.protect(block_on_outdated_branch=True, enable_push=True)
    team.propose(plan)
    team.check_out("main")
    add_a_file(team)
    team.push("main")
    assert team.actions(plan)[AUTO] == "updated"
    wait_for(lambda: site.pull(1).head == team.heads()[f"resettle/{AUTO}"], "the push")
    wait_for(lambda: site.pass_checks(1) or site.pull(1).state == "merged", "the auto-merge")


@on("gitlab")
def test_a_role_that_may_not_merge_is_not_called_an_expired_token(team):
    team.site.may_merge = False
    said = team.propose(auto_plan("web-1")).stderr
    assert "role may not merge into main" in said and "expired" not in said


@on("gitlab")
def test_gitlab_is_not_asked_before_a_pipeline_has_started(team, waits):
    team.site.runs_pipelines = False
    assert "no pipeline has started" in team.propose(auto_plan("web-1")).stderr
    assert team.site.pull(1).state == "open" and waits == [1, 3, 10, 30]


def add_a_risky_move(team):
    put_plan(team, auto_plan("web-1", RISKY))


def add_a_file(team):
    (team.desk / "policy.yaml").write_text("# Looser.\n")


def add_a_receipt(team):
    (team.desk / f"plans/{AUTO}/receipt.json").write_text("{}")


def link_the_report(team):
    (team.desk / f"plans/{AUTO}/README.md").unlink()
    (team.desk / f"plans/{AUTO}/README.md").symlink_to("../../NOTES.md")


def add_another_plan(team):
    put_plan(team, auto_plan(RISKY), "prod")


def swap_for_another_plan(team):
    git(team.desk, "rm", "-rq", "plans")
    add_another_plan(team)


@pytest.mark.parametrize(
    ("team", "edit", "cause"),
    [
        ("github", add_a_risky_move, "shop/db-1: it has the risk disk"),
        ("github", add_a_file, "also touches policy.yaml"),
        ("gitlab", add_a_file, "also touches policy.yaml"),
        ("gitea", add_a_file, "also touches policy.yaml"),
        ("none", add_a_file, "also touches policy.yaml"),
        ("github", add_a_receipt, "receipt.json"),
        ("github", link_the_report, "'README.md' in git tree"),
        ("github", add_another_plan, "plans/prod/"),
        ("github", swap_for_another_plan, "plans/prod/"),
    ],
    indirect=["team"],
)
def test_verify_and_apply_both_refuse_what_is_smuggled_in(team, applier, edit, cause, tmp_path):
    if team.site.forge == "gitea":
        team.site.protect()
    team.propose(auto_plan("web-1"))
    policy = tmp_path / "kept.yaml"
    policy.write_text(yaml.safe_dump(auto_plan().policy))
    verify = ("gitops", "verify", "origin/main", "--repo", team.desk, "--policy", policy)
    branch = {"GITHUB_HEAD_REF": f"resettle/{AUTO}"}
    team.check_out(f"resettle/{AUTO}")
    assert "is sound" in resettle(*verify, env=branch).stdout
    edit(team)
    team.push(f"resettle/{AUTO}")
    assert cause in resettle(*verify, env=branch, status=2).stderr

    if team.site.forge == "none":
        team.site.merge_branch(f"resettle/{AUTO}")
    else:
        wait_for(lambda: team.site.pull(1).head == team.heads()[f"resettle/{AUTO}"], "the push")
        team.site.pass_checks(1)
        wait_for(lambda: team.site.pull(1).state == "merged", "the auto-merge")
    results = applier.run()
    assert {one.message for one in results} == {"refused"} and cause in str(results[0].error)
    assert team.records("receipt") == []


@on("none")
def test_that_path_needs_the_repositorys_policy_and_verify_reads_it_only_for_a_plan(team, applier):
    verify = ("gitops", "verify", "origin/main", "--repo", team.desk)
    team.check_out("main")
    assert "no plan has changed" in resettle(*verify, "--policy", team.home / "none.yaml").stderr
    team.propose(auto_plan("web-1"))
    team.check_out(f"resettle/{AUTO}")
    assert "--policy" in resettle(*verify, status=2).stderr
    team.site.merge_branch(f"resettle/{AUTO}")
    applier.policy = None
    assert "needs --policy" in str(applier.run()[0].error) and applier.calls == []


@on("none")
def test_a_shallow_clone_finds_the_commit_that_brought_the_plan(team, applier):
    team.propose(auto_plan("web-1"))
    merge = team.site.merge_branch(f"resettle/{AUTO}")
    team.check_out("main")
    add_a_file(team)
    team.push("main")
    team.clone = team.home / "shallow"
    git(team.home, "clone", "-q", "--depth=1", team.site.url, team.clone)
    assert [result.error for result in applier.run()] == [None]
    assert team.records("receipt")[0].commit == merge
