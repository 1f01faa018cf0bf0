"""Recording what becomes of merged plans. The applier's part is played here; test_loop has the
real one."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from resettle.cli.propose import open_remote
from resettle.errors import ResettleError
from resettle.planfile.verify import verify_plan
from resettle.propose.merged import apply_merged
from resettle.propose.texts import outcome_comment
from resettle.records.documents import FORMAT_VERSION, CordonEntry, Entry, Receipt
from resettle.records.folder import read_receipt, write_receipt
from tests.propose.clones import on
from tests.propose.plans import move, plan_of


class Applier:
    def __init__(self, team, monkeypatch):
        self.team, self.calls = team, []
        for name, value in team.site.environment.items():
            monkeypatch.setenv(name, value)

    def run(self, status="applied", work=None):
        """The results of one job, in which each apply ends with `status`."""

        def apply(folder):
            reviewed, now = verify_plan(folder), datetime.now(UTC)
            self.calls.append((folder.name, read_receipt(folder)))
            entries = [
                Entry(
                    **{key: getattr(one, key) for key in ("namespace", "pod", "uid", "workload")},
                    rule=one.rule,
                    outcome="evicted" if status == "applied" else "pending",
                    evicted_at=now if status == "applied" else None,
                )
                for one in reviewed.approved
            ]
            receipt = Receipt(
                format_version=FORMAT_VERSION, cluster="prod", status=status, started_at=now
            )
            write_receipt(replace(receipt, plan_digest=reviewed.digest, evictions=entries), folder)
            if status == "halted":
                raise ResettleError("paused")

        with open_remote(self.team.clone, self.team.site.forge, None, None) as remote:
            work = work or remote.scratch / "work"
            return list(apply_merged(remote, "prod", work, apply, lambda: datetime.now(UTC)))


@pytest.fixture
def applier(team, monkeypatch):
    return Applier(team, monkeypatch)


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
    comment = outcome_comment(Receipt(status="applied", cordons=cordons, **fields))
    assert comment.startswith("**Applied: nothing to evict; nodes: 1 cordoned, 1 lifted.**")
    assert "- Node `b1`, lifted: A pod stayed." in comment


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
