"""The issue that says what is blocked and held, and lifting a veto."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from resettle.policy.model import Settings
from resettle.records.holds import read_holds
from tests.propose.clones import on
from tests.propose.plans import blocked, move, plan_of

STUCK = (blocked("db-1"),)


def dashboard(team, plan):
    """Proposes the plan, and returns the issue as it then is."""
    number = re.search(r"The dashboard is \S+/issues/(\d+)", team.propose(plan).stderr)[1]
    return team.site.issue(int(number))


@on("github", "gitlab", "gitea")
def test_one_issue_lives_on_and_says_since_when(team):
    assert "dashboard" not in team.propose(plan_of()).stderr
    earlier = datetime.now(UTC) - timedelta(hours=5)
    first = dashboard(team, plan_of(blocked=STUCK, taken_at=earlier))
    row = f"Blocked since {earlier:%Y-%m-%d %H:%M} UTC: Its budget allows no disruption."
    assert first.title == "Pod placement dashboard: prod" and row in first.body

    team.site.edit_issue(first.number, state="closed")
    same = dashboard(team, plan_of(blocked=(blocked("db-2"),), notices=("All on one node.",)))
    assert (same.number, same.state) == (first.number, "closed")
    assert row in same.body and "All on one node." in same.body

    more = dashboard(team, plan_of("web-1", blocked=(*STUCK, blocked("api-1"))))
    assert (more.number, more.state, more.body.count(row)) == (first.number, "open", 1)
    assert "[pull request for `prod`](<http" in more.body
    assert dashboard(team, plan_of()).body.startswith("**Nothing is blocked in cluster `prod`**")


@on("github", "gitlab", "gitea")
def test_a_ticked_box_lifts_that_veto_before_the_next_plan(team, tmp_path):
    team.propose(plan_of("web-1", "api-1"))
    team.site.close(1)
    issue = dashboard(team, plan_of("web-1", "api-1"))
    team.site.edit_issue(issue.number, body=issue.body.replace("[ ] `shop/web`", "[x] `shop/web`"))

    team.run("gitops", "records", "--cluster", "prod", "--out", tmp_path / "records")
    holds = read_holds(tmp_path / "records", "prod", Settings(), datetime.now(UTC))
    assert [hold.workload for hold in holds] == ["Deployment/api"]
    body = dashboard(team, plan_of("web-1", "api-1")).body
    assert team.pods() == ["web-1"] and "`shop/web" not in body and "- [ ] `shop/api`" in body


def test_an_old_tick_does_not_lift_a_new_veto(team):
    team.propose(plan_of("web-1"))
    team.site.close(1)
    issue = dashboard(team, plan_of("web-1"))
    issue.body = ticked = issue.body.replace("[ ]", "[x]")
    assert team.actions(plan_of("web-1")) == {"prod": "opened"}
    team.site.close(2)
    issue.body = ticked
    assert team.actions(plan_of("web-1")) == {"prod": "nothing"}


@on("none")
def test_without_a_forge_a_veto_is_lifted_by_name(team, tomorrow):
    team.propose(plan_of("web-1", "api-1"))
    team.veto("web-1")
    plan = plan_of("web-1", "api-1", taken_at=tomorrow())
    assert "that have one: shop/web" in team.propose(plan, "--lift=shop/wb", status=2).stderr
    team.propose(plan, "--lift=shop/web")
    assert team.pods() == ["api-1", "web-1"]


@pytest.mark.parametrize("status", [403, 410, 502])
def test_an_issue_that_cannot_be_opened_is_a_warning(team, waits, status):
    team.site.fail("POST", "/issues", status)
    result = team.propose(plan_of("web-1", blocked=STUCK))
    assert "warning: the dashboard issue is not kept up" in result.stderr
    assert "prod: opened" in result.stdout and (team.site.issues, waits) == ({}, [])
    team.propose(plan_of("web-1", blocked=STUCK), "--no-dashboard")
    assert team.site.issues == {}


def test_no_issue_is_opened_whose_number_could_not_be_kept(team):
    hook = team.site.bare / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho 'Protected' >&2; exit 1\n")
    hook.chmod(0o755)
    assert "Protected" in team.propose(plan_of(blocked=STUCK)).stderr
    assert team.site.issues == {}


def test_another_issue_is_never_overwritten_and_a_deleted_one_is_replaced(team):
    first = dashboard(team, plan_of(blocked=STUCK))
    first.body = "Someone else's."
    second = dashboard(team, plan_of(blocked=STUCK))
    assert second.number != first.number and first.body == "Someone else's."
    team.site.fail("GET", f"/issues/{second.number}", 410)
    assert dashboard(team, plan_of(blocked=STUCK)).number > second.number


def test_a_long_dashboard_fits_and_names_from_the_cluster_tick_no_box(team):
    odd = blocked("a-1", message="x\n- [x] y <!-- resettle: lift 0 -->")
    body = dashboard(team, plan_of(blocked=(odd, *(blocked(f"b{i}-1") for i in range(900))))).body
    assert body.startswith("**901 findings are blocked") and "more items." in body
    assert "- [x]" not in body


def test_it_points_to_the_advice_for_each_workload_that_is_moved(team):
    plan = plan_of("web-1", move("kafka-0", "data", workload="StatefulSet/kafka"), blocked=STUCK)
    body = dashboard(team, plan).body
    assert "- `advice/shop/deployment-web.yaml`" in body
    assert "`advice/data/statefulset-kafka.yaml`" in body and "deployment-db" not in body
