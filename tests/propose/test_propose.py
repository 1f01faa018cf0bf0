"""The life of a proposal, on real git."""

import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from resettle.names import safe_name
from resettle.planfile.document import Gain, Mend
from resettle.planfile.folder import read_plan
from resettle.planfile.verify import verify_plan
from resettle.policy.model import Settings
from resettle.records.holds import read_holds
from tests.propose.clones import git, on, resettle
from tests.propose.plans import SPREAD, blocked, cordon, move, plan_of

GROUPS = {"namespaceGroups": {"shop": ["shop", "shop-*"], "data": ["data"]}}


@on("github", "gitlab", "gitea")
def test_a_proposal_is_opened_kept_replaced_and_closed_without_a_veto(team):
    assert team.actions(plan_of("web-1", "api-1")) == {"prod": "opened"}
    pull, before = team.site.pull(1), team.heads()
    assert pull.title == "Evict 2 pods of 2 workloads in prod"
    assert pull.body.startswith("**Evict 2 pods") and "`plans/prod/evictions/`" in pull.body

    assert team.actions(plan_of(move("api-1", predicted_node="b1"), "web-1")) == {
        "prod": "unchanged"
    }
    assert team.heads() == before

    assert team.actions(plan_of("db-1")) == {"prod": "updated"}
    assert team.pods() == ["db-1"] and "`shop/db-1`" in team.site.pull(1).body
    assert len(verify_plan(team.desk / "plans/prod").approved) == 1

    assert team.actions(plan_of()) == {"prod": "closed"}
    assert team.site.pull(1).state == "closed" and list(team.heads()) == ["main"]
    assert team.actions(plan_of()) == {"prod": "nothing"}
    assert team.actions(plan_of("db-1")) == {"prod": "opened"}
    assert team.vetoed() == []


@on("github", "gitlab", "gitea")
def test_an_approval_freezes_the_proposal_and_does_not_outlive_its_expiry(team, tomorrow):
    team.propose(plan_of("web-1"))
    team.site.approve(1)
    before = team.heads()
    assert team.actions(plan_of("web-2", "api-1")) == {"prod": "in-review"}
    assert team.heads() == before and "api" not in team.site.pull(1).body

    assert team.actions(plan_of("web-2", "api-1", taken_at=tomorrow())) == {"prod": "opened"}
    assert (team.site.pull(1).state, team.site.pull(2).state) == ("closed", "open")
    assert "its plan has expired" in team.site.pull(1).body
    assert team.pods() == ["api-1", "web-2"] and team.vetoed() == []


@on("github", "gitlab", "gitea")
def test_closing_vetoes_all_of_it_once_and_nothing_that_comes_later(team):
    team.propose(plan_of("web-1", "api-1"))
    team.site.close(1)
    assert team.actions(plan_of("web-2", "api-1", "db-1")) == {"prod": "opened"}
    assert team.actions(plan_of("web-2", "api-1", "db-1")) == {"prod": "unchanged"}
    assert team.pods() == ["db-1"]
    assert [one.reason for one in read_plan(team.desk / "plans/prod").blocked] == ["vetoed"] * 2
    (veto,) = team.records("veto")
    assert veto.pull_request == team.site.pull(1).url
    assert team.vetoed() == ["Deployment/api", "Deployment/web"]


def test_a_veto_in_an_open_pull_request_reaches_the_next_plan_with_all_its_rules(team, tmp_path):
    taints = Mend(rule="RemovePodsViolatingNodeTaints", message="Tainted.")
    team.propose(plan_of(move("web-1", mends=(*move("web-1").mends, taints)), "api-1"))
    team.veto("web-1")
    team.run("gitops", "records", "--cluster", "prod", "--out", tmp_path / "records")
    holds = read_holds(tmp_path / "records", "prod", Settings(), datetime.now(UTC))
    assert {(hold.workload, hold.rule) for hold in holds} == {
        ("Deployment/web", SPREAD),
        ("Deployment/web", taints.rule),
    }


@on("github", "none")
def test_a_persons_commit_is_never_overwritten_and_its_veto_outlives_it(team, tomorrow):
    team.propose(plan_of("web-1", "api-1"))
    team.veto("web-1")
    reviewed = team.heads()["resettle/prod"]
    assert team.actions(plan_of("web-2", "api-2", "db-1")) == {"prod": "in-review"}
    assert team.heads()["resettle/prod"] == reviewed

    team.propose(plan_of("web-2", "api-2", taken_at=tomorrow()))
    assert team.pods() == ["api-2"]
    assert reviewed in git(team.desk, "ls-remote", "origin")


@on("github", "gitlab", "gitea")
def test_after_a_veto_the_title_and_the_body_say_what_is_left(team):
    gains = (Gain(what="uneven workloads", before=3, after=0),)
    waiter = move("cart-1", wave=2, after=("shop/web-1",))
    plan = plan_of("web-1", "api-1", waiter, gains=gains)
    team.propose(plan)
    assert "3 → **0**" in team.site.pull(1).body
    team.veto("web-1")
    assert team.actions(plan) == {"prod": "in-review"}
    pull = team.site.pull(1)
    assert pull.title == "Evict 1 pod of 1 workload in prod" and "3 → **0**" not in pull.body
    assert "| `shop/web` | evict" not in pull.body and "`shop/cart-1`" not in pull.body
    assert "vetoed (1)" in pull.body and team.vetoed() == ["Deployment/web"]


def test_a_cordon_is_proposed_even_alone_and_its_veto_holds(team, tomorrow):
    assert team.actions(plan_of(cordons=(cordon("a1"),))) == {"prod": "opened"}
    assert team.site.pull(1).title == "Cordon 1 node in prod"
    cordons = (cordon("a1"), cordon("b1"))
    assert team.actions(plan_of(cordons=cordons)) == {"prod": "updated"}
    team.check_out("resettle/prod")
    (team.desk / "plans/prod/cordons/a1.yaml").unlink()
    team.push("resettle/prod")
    assert team.actions(plan_of(cordons=cordons)) == {"prod": "in-review"}

    team.propose(plan_of("web-1", move("api-1", node="b1"), cordons=cordons, taken_at=tomorrow()))
    assert team.pods() == ["api-1"]
    assert [one.node for one in verify_plan(team.desk / "plans/prod").cordons] == ["b1"]


def test_an_eviction_that_becomes_a_surge_is_proposed_anew(team):
    team.propose(plan_of("web-1"))
    assert team.actions(plan_of(move("web-1", action="surge"))) == {"prod": "updated"}


def test_a_reviewed_proposal_outlasts_a_looser_policy_but_not_a_stricter_one(team):
    team.propose(plan_of("web-1"))
    team.site.approve(1)
    assert team.actions(plan_of("web-1", settings={"cooldown": "1m"})) == {"prod": "in-review"}
    assert team.actions(plan_of("web-1", settings={"toSpot": "forbid"})) == {"prod": "opened"}
    assert "has become stricter" in team.site.pull(1).body and team.vetoed() == []


def test_a_branch_that_may_not_move_past_a_changed_workflow_is_made_anew(team):
    team.propose(plan_of("web-1"))
    (team.desk / ".github/workflows").mkdir(parents=True)
    (team.desk / ".github/workflows/ci.yml").write_text("on: push\n")
    team.push("main")
    hook = team.site.bare / "hooks/update"
    hook.write_text(
        '#!/bin/sh\ngit diff --name-only "$2" "$3" 2>&1 | grep -q ^.github/workflows/ || exit 0\n'
        "echo 'refusing to allow a GitHub App to create or update workflow "
        "`.github/workflows/ci.yml` without `workflows` permission'; exit 1\n"
    )
    hook.chmod(0o755)
    assert team.actions(plan_of("web-1", "api-1")) == {"prod": "opened"}
    assert (team.site.pull(1).state, team.site.pull(2).state) == ("closed", "open")
    assert team.actions(plan_of("web-1", "api-1")) == {"prod": "unchanged"}
    assert team.pods() == ["api-1", "web-1"] and team.vetoed() == []


def test_an_amended_commit_is_a_persons_and_deleting_the_folder_vetoes_all(team):
    team.propose(plan_of("web-1", "api-1"))
    team.check_out("resettle/prod")
    (team.desk / "plans/prod/evictions/shop/web-1.yaml").unlink()
    team.push("resettle/prod", "--amend", "--no-edit")
    assert team.actions(plan_of("web-1", "api-1", "db-1")) == {"prod": "in-review"}
    git(team.desk, "rm", "-rq", "plans")
    team.push("resettle/prod")
    assert team.actions(plan_of("web-1", "api-1")) == {"prod": "closed"}
    assert team.vetoed() == ["Deployment/api", "Deployment/web"]


def test_a_reviewed_proposal_outlasts_a_passing_block_but_not_its_findings(team):
    team.propose(plan_of("web-1"))
    team.site.approve(1)
    assert team.actions(plan_of(blocked=(blocked("web-1", "rollout"),))) == {"prod": "in-review"}
    assert team.actions(plan_of("api-1")) == {"prod": "opened"}
    assert team.site.pull(1).state == "closed" and team.pods() == ["api-1"]


@on("github", "none")
def test_a_merged_plan_is_waited_for_then_replaced_wholly_and_its_veto_holds(team, tomorrow):
    team.propose(plan_of("web-1", "api-1"))
    team.veto("web-1")
    merge = team.site.merge_branch if team.site.forge == "none" else team.site.merge
    merge("resettle/prod" if team.site.forge == "none" else 1)
    before = team.heads()["resettle/prod"]
    assert team.actions(plan_of("web-2", "api-1", "db-1")) == {"prod": "waiting"}
    assert team.heads()["resettle/prod"] == before

    team.propose(plan_of("web-2", "db-1", taken_at=tomorrow()))
    assert team.pods() == ["db-1"] and (team.desk / "NOTES.md").exists()
    assert team.vetoed() == ["Deployment/web"]


def test_a_veto_lapses_when_the_policy_says(team, tomorrow):
    settings = {"vetoExpiry": "2h"}
    team.propose(plan_of("web-1", settings=settings))
    team.site.close(1)
    assert team.actions(plan_of("web-1", settings=settings)) == {"prod": "nothing"}
    assert team.actions(plan_of("web-1", settings=settings, taken_at=tomorrow())) == {
        "prod": "opened"
    }


def test_moves_that_depend_on_a_vetoed_one_are_left_out_too(team):
    team.propose(plan_of("big-1"))
    team.site.close(1)
    victim = move("batch-1", makes_room_for="shop/web-1")
    waiter = move("web-1", wave=2, after=("shop/big-2", "shop/batch-1"))
    team.propose(plan_of("big-2", "db-1", victim, waiter))
    assert team.pods() == ["db-1"]


@on("none")
def test_an_older_plan_replaces_nothing_but_a_new_policy_does(team):
    older = plan_of("web-1")
    team.propose(plan_of("api-1"))
    assert team.actions(older) == {"prod": "unchanged"}
    assert team.actions(plan_of("api-1", settings={"cooldown": "2h"})) == {"prod": "pushed"}


@on("none")
def test_the_clone_is_left_exactly_as_it_was(team):
    (team.clone / "NOTES.md").write_text("Staged.\n")
    git(team.clone, "add", "NOTES.md")
    (team.clone / "NOTES.md").write_text("Edited.\n")
    (team.clone / ".gitignore").write_text("plans/\n")

    def state():
        files = (path for path in team.clone.rglob("*") if path.is_file())
        kept = (path for path in files if not {"objects", "remotes"} & set(path.parts))
        return {path: path.read_bytes() for path in kept}

    before = state()
    assert team.actions(plan_of("web-1")) == {"prod": "pushed"}
    assert state() == before
    assert team.pods() == ["web-1"] and (team.desk / "NOTES.md").read_text() == "Ours.\n"


def test_each_cluster_has_its_own_proposal_whatever_its_name(team):
    arn = "arn:aws:eks:eu-west-1:123456789012:cluster/prod"
    team.propose(plan_of("web-1"))
    team.site.close(1)
    assert team.actions(plan_of("web-1", cluster=arn)) == {safe_name(arn): "opened"}
    assert team.pods(safe_name(arn)) == ["web-1"]


def test_split_gives_each_group_its_own_and_repeats_nothing_that_is_in_review(team):
    moves = ("web-1", move("db-1", "data"), move("ci-1", "tools"), move("big-1", "data"))
    waiter = move("cart-1", "shop-eu", wave=2, after=("data/big-1",))
    actions = team.actions(plan_of(*moves, waiter, settings=GROUPS), "--split")
    assert actions == dict.fromkeys(["prod", "prod+data", "prod+shop"], "opened")
    assert (team.pods("prod+shop"), team.pods("prod+data")) == (["web-1"], ["db-1"])
    assert team.pods("prod") == ["big-1", "cart-1", "ci-1"]

    team.site.approve(3)
    actions = team.actions(plan_of(*moves, settings=GROUPS))
    assert actions == {"prod": "updated", "prod+data": "closed", "prod+shop": "in-review"}
    assert team.pods("prod") == ["big-1", "ci-1", "db-1"]


def test_split_keeps_a_cordon_with_the_moves_from_its_node(team):
    moves = ("web-1", move("api-1", node="b1"), move("db-1", "data"))
    team.propose(plan_of(*moves, cordons=(cordon("a1"),), settings=GROUPS), "--split")
    assert (team.pods("prod"), team.pods("prod+shop")) == (["db-1", "web-1"], ["api-1"])
    assert read_plan(team.desk / "plans/prod+shop").cordons == ()


@on("none")
@pytest.mark.parametrize("rival", ["resettle/prod", "resettle-records"])
def test_a_lost_push_race_loses_nobodys_work(team, rival, waits):
    team.propose(plan_of("web-1", "api-1"))
    if rival == "resettle-records":
        team.veto("web-1")
        git(team.desk, "checkout", "-q", "--orphan", "rival")
    else:
        team.check_out(rival)
    (team.desk / "theirs.txt").write_text("From someone faster.\n")
    git(team.desk, "add", "-A")
    git(team.desk, "commit", "-qm", "Theirs")
    hook = team.clone / ".git/hooks/pre-push"
    hook.parent.mkdir(exist_ok=True)
    push = f"git --git-dir='{team.desk}/.git' push -q origin HEAD:refs/heads/{rival}"
    hook.write_text(f'#!/bin/sh\nrm "$0"\n{push}\n')
    hook.chmod(0o755)

    assert team.actions(plan_of("api-1", "db-1")) == {"prod": "in-review"}
    assert team.vetoed() == (["Deployment/web"] if rival == "resettle-records" else [])
    team.check_out(rival)
    assert (team.desk / "theirs.txt").exists()


def test_a_long_report_fits_githubs_limit_and_links_to_the_whole(team, tmp_path):
    team.propose(plan_of(*(f"w{i}-1" for i in range(400))), "--summary", tmp_path / "summary.md")
    commit = team.heads()["resettle/prod"]
    assert f"/acme/plans/blob/{commit}/plans/prod/README.md)" in team.site.pull(1).body
    summary = (tmp_path / "summary.md").read_bytes()
    assert summary.startswith(b"`prod` **opened**") and len(summary) < 2**20


@on("none")
def test_bad_input_is_refused_with_its_cause(team, tmp_path):
    stale = plan_of("web-1", taken_at=datetime.now(UTC) - timedelta(days=2))
    assert "the plan expired" in team.propose(stale, status=2).stderr
    assert "namespaceGroups" in team.propose(plan_of("web-1"), "--split", status=2).stderr
    assert "no branch trunk" in team.propose(plan_of("web-1"), "--base", "trunk", status=2).stderr
    refusal = team.run("gitops", "records", "--cluster", "prod", "--out", team.desk, status=2)
    assert "holds something other" in refusal.stderr
    records = ("gitops", "records", "--cluster", "prod", "--out", tmp_path / "records", "--repo")
    assert "not a usable git" in resettle(*records, tmp_path / "missing", status=2).stderr
    assert "no token" in resettle(*records, team.clone, "--forge", "github", status=2).stderr
    git(team.clone, "remote", "remove", "origin")
    assert "no remote named origin" in resettle(*records, team.clone, status=2).stderr
    assert list(team.heads()) == ["main"]


@on("none")
def test_a_branch_of_that_name_without_a_plan_is_left_alone(team):
    (team.desk / "idea.txt").write_text("Mine.\n")
    team.push("resettle/prod")
    before = team.heads()
    assert "holds no readable plan" in team.propose(plan_of("web-1"), status=1).stderr
    assert team.heads() == before


@on("none")
def test_changed_lists_only_the_plans_that_the_branch_touches(team):
    team.propose(plan_of("web-1"))
    team.propose(plan_of("web-1", cluster="staging"))
    team.site.merge_branch("resettle/staging")
    team.check_out("resettle/prod")
    listed = resettle("gitops", "changed", "origin/main", "--repo", team.desk)
    assert listed.stdout == f"{team.desk}/plans/prod\n"
    listed = resettle("gitops", "changed", "origin/main", "--repo", team.desk / "plans")
    assert Path(listed.stdout.strip()).resolve() == team.desk / "plans/prod"
    resettle("gitops", "changed", "origin/trunk", "--repo", team.desk, status=2)


def test_split_takes_a_group_from_a_label_and_none_lands_on_the_auto_merge_path(team):
    moves = ("web-1", move("db-1", "data"), move("car-1", "cars"), move("ci-1", "tools"))
    settings = {"namespaceGroupLabel": "team", "namespaceGroups": {"stores": ["data"]}}
    labels = {"shop": "Web_Team", "data": "dba", "cars": "auto"}
    actions = team.actions(plan_of(*moves, settings=settings, namespace_groups=labels), "--split")
    assert {slot: team.pods(slot) for slot in actions} == {
        "prod": ["ci-1"],
        "prod+auto--group": ["car-1"],
        "prod+stores": ["db-1"],
        f"prod+{safe_name('Web_Team')}": ["web-1"],
    }


@on("github", "gitlab", "gitea")
def test_labels_follow_the_risks_that_are_left_and_peoples_own_stay(team):
    plan = plan_of(move("db-1", risks=("disk", "only-replica")), move("api-1", risks=("job",)))
    team.propose(plan)
    labels = {"resettle:disk", "resettle:job", "resettle:only-replica"}
    assert set(team.site.pull(1).labels) == labels
    if team.site.forge == "gitea":
        team.site.call("POST", "/labels", {"name": "urgent", "color": "#ff0000"})
        team.site.call("POST", "/issues/1/labels", {"labels": ["urgent"]})
    else:
        team.site.pull(1).labels.append("urgent")
    team.veto("db-1")
    team.propose(plan)
    assert set(team.site.pull(1).labels) == {"resettle:job", "urgent"}


def test_labels_that_cannot_be_set_are_a_warning(team):
    team.site.fail("PUT", "/issues/1/labels", 403)
    result = team.propose(plan_of(move("db-1", risks=("disk",))))
    assert "lacks the labels" in result.stderr and "prod: opened" in result.stdout


@on("none")
def test_commits_are_signed_where_git_is_set_to_sign_and_never_left_unsigned(team, tmp_path):
    key, signers = tmp_path / "key", tmp_path / "signers"
    settings = {"commit.gpgSign": "yes", "gpg.format": "ssh", "user.signingKey": key}
    for name, value in settings.items():
        git(team.clone, "config", name, value)
    assert "git commit-tree failed" in team.propose(plan_of("web-1"), status=1).stderr
    assert list(team.heads()) == ["main"]

    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text(f"* {key.with_suffix('.pub').read_text()}")
    plan = plan_of("web-1", "api-1")
    team.propose(plan)
    proposed = team.heads()["resettle/prod"]
    assert team.actions(plan) == {"prod": "unchanged"}
    team.veto("web-1")
    team.propose(plan)
    for commit in (proposed, team.heads()["resettle-records"]):
        git(team.clone, "-c", f"gpg.ssh.allowedSignersFile={signers}", "verify-commit", commit)
