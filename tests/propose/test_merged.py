"""Recording what becomes of merged plans."""

import signal
from datetime import UTC, datetime, timedelta

import pytest

from resettle.errors import ResettleError
from resettle.propose.comments import outcome
from resettle.propose.records_branch import RecordsBranch
from resettle.records.documents import CordonEntry, Receipt
from tests.propose.clones import git, on
from tests.propose.plans import move, plan_of
from tests.support.processes import wait_for


def merge(team, plan):
    team.propose(plan)
    team.site.approve(1)
    team.site.merge(1)


@on("github", "gitlab")
def test_a_receipt_names_the_commit_the_pull_request_and_its_approvers(team, applier):
    merge(team, plan_of("web-1"))
    assert [result.message for result in applier.run()] == ["Applied: 1 evicted"]
    assert [result.message for result in applier.run()] == ["already applied"]
    (receipt,), pull = team.records("receipt"), team.site.pull(1)
    assert (receipt.commit, receipt.pull_request) == (pull.merge_commit, pull.url)
    assert receipt.approvers == ("platform",) and len(applier.calls) == 1
    (comment,) = team.site.comments(1)
    assert comment.startswith("**Applied: 1 evicted.**") and "`shop/web-1`" in comment


def test_a_signal_waits_until_the_receipt_is_pushed(team, applier, monkeypatch):
    def add_after_a_signal(*arguments):
        signal.raise_signal(signal.SIGINT)
        return add(*arguments)

    merge(team, plan_of("web-1"))
    add = RecordsBranch.add
    monkeypatch.setattr(RecordsBranch, "add", add_after_a_signal)
    with pytest.raises(KeyboardInterrupt):
        applier.run()
    assert [receipt.status for receipt in team.records("receipt")] == ["applied"]


def test_a_pull_request_merged_right_after_a_veto_is_retitled(team, applier):
    team.propose(plan_of("web-1", "api-1"))
    team.veto("web-1")
    team.site.merge(1)
    applier.run()
    assert team.site.pull(1).title == "Evict 1 pod of 1 workload in prod"


def test_the_comment_says_what_became_of_the_cordons():
    cordons = (
        CordonEntry(node="a1", purpose="drain", outcome="cordoned"),
        CordonEntry(node="b1", purpose="consolidate", outcome="lifted", message="A pod stayed."),
    )
    fields = {"format_version": 1, "cluster": "prod", "started_at": datetime.now(UTC)}
    comment = outcome(Receipt(status="applied", cordons=cordons, **fields))
    assert comment.startswith("**Applied: nothing to evict; nodes: 1 cordoned, 1 lifted.**")
    assert "| `b1` | lifted | | A pod stayed. | |" in comment


def test_an_unmerged_plan_and_another_clusters_are_not_applied(team, applier):
    merge(team, plan_of("web-1", cluster="prod-eu"))
    team.propose(plan_of("web-1"))
    assert applier.run() == [] and applier.calls == []


def test_a_plan_changed_on_the_base_is_not_credited_to_the_approvers(team, applier):
    merge(team, plan_of("web-1"))
    team.check_out("main")
    with (team.desk / "plans/prod/plan.yaml").open("a") as file:
        file.write("# Edited after the review.\n")
    team.push("main")
    applier.run()
    (receipt,) = team.records("receipt")
    assert (receipt.commit, receipt.pull_request) == (team.heads()["main"], None)
    assert receipt.approvers == ()


def test_a_halt_is_recorded_once_stops_the_other_plans_and_is_resumed(team, applier):
    groups = {"namespaceGroups": {"data": ["data"]}}
    team.propose(plan_of("web-1", move("db-1", "data"), settings=groups), "--split")
    team.site.merge(1)
    team.site.merge(2)
    for _ in range(2):
        (result,) = applier.run("halted")
        assert str(result.error) == "paused"
    assert len(team.records("receipt")) == len(team.site.comments(1)) == 1
    assert team.actions(plan_of("api-1"))["prod"] == "waiting"

    assert [result.error for result in applier.run()] == [None, None]
    (_, resumed), (_, fresh) = applier.calls[-2:]
    assert resumed.status == "halted" and fresh is None
    assert team.actions(plan_of("api-1")) == {"prod": "opened"}


def test_a_plan_from_before_the_apply_does_not_move_the_workload_again(team, applier):
    settings = {"cooldown": "0s"}
    merge(team, plan_of("web-1", settings=settings))
    stale = plan_of("web-2", "api-1", settings=settings)
    applier.run()
    team.propose(stale)
    assert team.pods() == ["api-1"]


def test_an_outage_before_the_apply_evicts_nothing_and_one_after_it_loses_nothing(
    team, applier, waits, tmp_path
):
    merge(team, plan_of("web-1"))
    team.site.fail("GET", "/pulls/1/reviews", 503, times=5)
    with pytest.raises(ResettleError, match="503"):
        applier.run()
    assert applier.calls == []

    hook = team.site.bare / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho 'Down for maintenance' >&2; exit 1\n")
    hook.chmod(0o755)
    with pytest.raises(ResettleError, match="Down for maintenance"):
        applier.run(work=tmp_path / "work")
    hook.unlink()
    team.site.fail("POST", "/issues/1/comments", 503, times=5)
    with pytest.raises(ResettleError, match="503"):
        applier.run(work=tmp_path / "work")
    applier.run()
    assert len(applier.calls) == len(team.records("receipt")) == len(team.site.comments(1)) == 1


def test_an_expired_plan_gets_one_last_receipt_and_fails_no_run(team, monkeypatch, tmp_path):
    taken_at = datetime.now(UTC) - timedelta(days=2)
    monkeypatch.setattr("resettle.cli.propose.now", lambda: taken_at)
    merge(team, plan_of("web-1", taken_at=taken_at))
    command = ("gitops", "apply", "--cluster", "prod", "--kubeconfig", tmp_path / "no-cluster")
    assert "prod: Expired" in team.run(*command).stdout
    assert team.run(*command).stdout == "prod: already expired\n"
    assert [receipt.status for receipt in team.records("receipt")] == ["expired"]
    assert len(team.site.comments(1)) == 1


@pytest.mark.parametrize("is_link", [False, True])
def test_a_tampered_plan_is_refused_aloud_until_it_expires(team, tomorrow, tmp_path, is_link):
    merge(team, plan_of("web-1"))
    team.check_out("main")
    manifest = team.desk / "plans/prod/evictions/shop/web-1.yaml"
    manifest.write_text(manifest.read_text().replace("name: web-1", "name: db-0"))
    if is_link:
        manifest.unlink()
        manifest.symlink_to("../../README.md")
    team.push("main")
    command = ("gitops", "apply", "--cluster", "prod", "--kubeconfig", tmp_path / "no-cluster")
    for _ in range(2):
        assert "evictions/shop/web-1.yaml" in team.run(*command, status=2).stderr
    (comment,) = team.site.comments(1)
    assert comment.startswith("**Not applied.**")
    tomorrow()
    team.run(*command)
    assert [receipt.status for receipt in team.records("receipt")] == ["expired"]


def test_the_comment_counts_surges_as_the_terminal_does(team, applier):
    merge(team, plan_of(move("web-1", action="surge"), move("web-2", action="surge"), "api-1"))
    applier.run()
    (comment,) = team.site.comments(1)
    assert comment.startswith("**Applied: 2 surged, 1 evicted.**")
    assert "| `shop/web-1` | surged |" in comment


def test_of_two_jobs_at_once_the_one_that_found_nothing_left_says_nothing(team, applier):
    merge(team, plan_of("web-1"))
    (result,) = applier.run(meanwhile=lambda _: applier.run(), evictions=())
    assert result.message == "Applied: 1 evicted" and len(applier.calls) == 2
    assert len(team.records("receipt")) == len(team.site.comments(1)) == 1


def test_record_only_pushes_what_a_killed_job_left_and_applies_nothing(team, applier, tmp_path):
    def killed(folder):
        applier.write(folder, "running")
        raise KeyboardInterrupt

    merge(team, plan_of("web-1"))
    command = ("gitops", "apply", "--cluster=prod", "--kubeconfig", tmp_path / "no-cluster")
    team.run(*command, "--record-only", status=2)
    command += ("--record-only", "--out", tmp_path / "work")
    assert "no receipt was left" in team.run(*command).stderr
    with pytest.raises(KeyboardInterrupt):
        applier.run(work=tmp_path / "work", meanwhile=killed)
    assert team.run(*command).stdout == "prod: Interrupted: 1 not tried\n"
    assert [receipt.status for receipt in team.records("receipt")] == ["interrupted"]
    assert [result.message for result in applier.run()] == ["Applied: 1 evicted"]


@on("github", "gitlab", "gitea")
def test_a_required_approval_is_a_persons_and_is_of_the_plan_that_was_merged(team, applier):
    applier.needs_approval = True
    team.propose(plan_of("web-1"))
    team.site.merge(1)
    (result,) = applier.run()
    assert "was not approved in http" in str(result.error) and applier.calls == []
    assert team.site.comments(1)[0].startswith("**Not applied.**")

    team.check_out("main")
    git(team.desk, "rm", "-rq", "plans")
    team.push("main")
    team.propose(plan_of("web-1", "api-1"))
    team.site.approve(2)
    team.veto("web-1")
    wait_for(lambda: team.site.pull(2).head == team.heads()["resettle/prod"], "the veto")
    team.site.merge(2)
    assert [result.message for result in applier.run()] == ["Applied: 1 evicted"]


def restore_the_vetoed_move(team):
    team.veto("web-1")
    team.site.approve(1)
    git(team.desk, "revert", "--no-commit", "HEAD")
    team.push("resettle/prod")


def edit_the_plan(team):
    team.site.approve(1)
    team.check_out("resettle/prod")
    with (team.desk / "plans/prod/plan.yaml").open("a") as file:
        file.write("# Edited after the approval.\n")
    team.push("resettle/prod")


@pytest.mark.parametrize(
    ("team", "review"),
    [
        ("github", lambda team: team.site.approve(1, "github-actions[bot]", kind="Bot")),
        ("github", lambda team: (team.site.approve(1), team.site.readers.add("platform"))),
        ("github", restore_the_vetoed_move),
        ("github", edit_the_plan),
        ("gitlab", lambda team: team.site.approve(1, "resettle")),
        ("gitlab", lambda team: team.site.approve(1, "project_7_bot_4ffca233")),
    ],
    ids=["bot", "reader", "restored", "edited", "author", "token"],
    indirect=["team"],
)
def test_these_are_not_the_approval_that_is_required(team, applier, review):
    applier.needs_approval = True
    team.propose(plan_of("web-1", "api-1"))
    review(team)
    team.site.merge(1)
    (result,) = applier.run()
    assert "was not approved" in str(result.error) and applier.calls == []
