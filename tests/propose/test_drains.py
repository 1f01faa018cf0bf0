"""A drain's own pull request, from its proposal to its end."""

import re
from datetime import UTC, datetime

import pytest

from resettle.planfile.document import Drain
from resettle.planfile.folder import read_plan
from resettle.propose import layout, merged
from resettle.propose.comments import outcome
from resettle.records.documents import CordonEntry, Entry, Receipt, RemainingPod
from resettle.records.folder import STOP_FILE
from tests.propose.clones import git, on
from tests.propose.plans import blocked, cordon, move, plan_of
from tests.support.processes import wait_for

SLOT = layout.drain_slot("prod", ["pool=old"])
LONE = RemainingPod(
    namespace="shop",
    pod="lone-1",
    workload="Deployment/lone",
    reason="downtime",
    message="It is the only replica.",
    remedy="Add a replica.",
)


def drain_of(*pods, nodes=("a1", "a2"), until_empty=True, **fields):
    return plan_of(
        *(move(pod, rule="DrainNodes") for pod in pods or ["web-1"]),
        cordons=tuple(map(cordon, nodes)),
        drain=Drain(selectors=("pool=old",), until_empty=until_empty),
        **fields,
    )


def node(name, state, *remaining):
    end = "emptied" if state == "empty" else "cordoned"
    return CordonEntry(node=name, purpose="drain", outcome=end, state=state, remaining=remaining)


UNFINISHED = {
    "status": "deferred",
    "reason": "nodes-left",
    "evictions": (),
    "cordons": (node("a1", "empty"), node("a2", "stuck", LONE)),
}


def start(team, plan=None):
    """Proposes and merges a drain, and returns a function that reads the dashboard."""
    number = re.search(r"/issues/(\d+)", team.propose(plan or drain_of()).stderr)[1]
    team.site.merge(1)
    return lambda: team.site.issue(int(number)).body


def revert(team):
    team.check_out("main")
    git(team.desk, "rm", "-rq", f"plans/{SLOT}")
    team.push("main")


@pytest.mark.parametrize(
    ("team", "until_empty"), [("github", True), ("none", False)], indirect=["team"]
)
def test_a_drain_and_the_scheduled_runs_leave_each_other_alone(team, tomorrow, until_empty):
    team.propose(plan_of(move("cart-1", node="b1")))
    scheduled = team.heads()["resettle/prod"]
    assert list(team.actions(drain_of(until_empty=until_empty))) == [SLOT]
    heads = team.heads()
    assert heads["resettle/prod"] == scheduled

    crossing = (
        move("api-1", node="a2"),
        move("web-2", node="b1"),
        move("job-1", node="b1", predicted_node="a1"),
        move("db-1", node="new1", rule="ConsolidateNodes"),
    )
    cordons = (cordon("new1", "consolidate"), cordon("new2", "consolidate"))
    assert list(team.actions(plan_of(*crossing, move("ci-1", node="b1"), cordons=cordons))) == [
        "prod"
    ]
    assert team.pods() == ["ci-1"]
    left = read_plan(team.desk / "plans/prod")
    assert left.cordons == () and {SLOT in one.message for one in left.blocked} == {True}
    assert team.actions(plan_of()) == {"prod": "closed"}

    team.propose(plan_of("api-1", taken_at=tomorrow()))
    assert team.pods() == ["api-1"]  # an expired drain holds nothing
    assert team.heads()[f"resettle/{SLOT}"] == heads[f"resettle/{SLOT}"]


def test_a_drain_is_not_cut_short_by_a_cooldown_or_a_proposal_in_review(team, applier):
    team.propose(plan_of("web-1"))
    team.site.merge(1)
    applier.run()
    team.propose(plan_of("api-1"))
    team.site.approve(2)
    team.propose(drain_of("web-2", "api-1"))
    assert team.pods(SLOT) == ["api-1", "web-2"]
    assert team.site.pull(3).labels == ["resettle:drain"]
    assert team.site.pull(3).title.endswith(" in prod: pool=old")


def test_starting_it_again_with_more_nodes_drops_the_approval(team):
    team.propose(drain_of())
    team.site.approve(1)
    assert team.actions(drain_of("web-2")) == {SLOT: "in-review"}
    assert team.actions(drain_of(nodes=("a1", "a2", "a3"))) == {SLOT: "opened"}
    assert team.site.pull(1).state == "closed" and team.vetoed() == []


def test_closing_it_vetoes_its_nodes_and_not_the_workloads_on_them(team):
    team.propose(drain_of())
    team.site.close(1)
    assert team.actions(plan_of("web-1")) == {"prod": "opened"}
    assert team.vetoed() == ["Node/a1", "Node/a2"]
    assert team.actions(drain_of()) == {SLOT: "nothing"}
    assert team.actions(drain_of(), "--lift=Node/*") == {SLOT: "opened"}


def test_a_vetoed_pod_keeps_its_node_from_being_called_emptied(team, tomorrow):
    team.propose(drain_of("web-1", "api-1"))
    team.veto("web-1", SLOT)
    team.propose(drain_of("web-2", "api-1", taken_at=tomorrow()))
    assert team.pods(SLOT) == ["api-1"]
    (pod,) = read_plan(team.desk / "plans" / SLOT).cordons[0].remaining
    assert (pod.pod, pod.reason) == ("web-2", "vetoed")


@on("github", "gitlab", "gitea")
def test_an_unfinished_drain_is_taken_up_after_other_plans_and_keeps_one_comment(team, applier):
    dashboard = start(team)
    assert "waits for review" in dashboard()
    for _ in range(2):
        (result,) = applier.run(**UNFINISHED)
        assert result.message.startswith("Unfinished") and not result.error
    assert len(team.records("receipt")) == 1
    row = "| `a2` | **stuck** | `shop/lone-1` | It is the only replica. | Add a replica. |"
    for text in (*team.site.comments(1), dashboard()):
        assert text.index(row) < text.index("| `a1` | empty |")

    scheduled = plan_of("api-1", move("lone-2", node="b1"), move("web-2", node="b1"))
    team.propose(scheduled)
    assert team.pods() == ["web-2"] and row in dashboard()
    team.site.merge(3 if team.site.forge == "gitea" else 2)
    done = (node("a1", "empty"), node("a2", "empty"))
    assert [result.slot for result in applier.run(cordons=done)] == ["prod", SLOT]
    assert applier.calls[-1][1].reason == "nodes-left"
    (comment,) = team.site.comments(1)
    assert comment.startswith("**Applied: 1 evicted; nodes: 2 empty.**")
    assert "| `a2` | empty |" in dashboard() and "stuck" not in dashboard()

    revert(team)
    assert [result.message for result in applier.run()] == ["already applied"]
    assert applier.called_off == []


def test_the_drains_part_of_the_dashboard_changes_alone(team, applier):
    dashboard = start(team, drain_of(blocked=(blocked("own-1"),)))
    team.propose(plan_of(blocked=(blocked("db-1"),)))
    applier.run(**UNFINISHED)
    assert "`shop/db`" in dashboard() and "**stuck**" in dashboard() and "own" not in dashboard()


def test_only_a_drain_that_can_do_more_takes_over_from_an_unfinished_one(team, applier):
    start(team)
    applier.run(**UNFINISHED)
    assert team.actions(drain_of("api-1")) == {SLOT: "waiting"}
    assert team.actions(drain_of("lone-1")) == {SLOT: "opened"}
    team.site.merge(2)
    applier.run()
    revert(team)
    assert applier.run() == [] and applier.called_off == []


def test_reverting_an_unfinished_drain_calls_it_off_once(team, applier):
    dashboard = start(team)
    applier.run(**UNFINISHED)
    revert(team)
    (result,) = applier.run()
    assert result.message.startswith("Called off") and applier.run() == []
    assert applier.called_off == [SLOT] and len(applier.calls) == 1
    (comment,) = team.site.comments(1)
    assert comment.startswith("**Called off") and "stuck" not in dashboard()
    assert team.actions(plan_of("api-1")) == {"prod": "opened"} and team.vetoed() == []


def test_a_running_drain_shows_its_progress_and_sees_its_revert(team, applier, monkeypatch):
    monkeypatch.setattr(merged, "WATCH_SECONDS", 0.05)
    dashboard = start(team)

    def meanwhile(folder):
        applier.write(folder, "running", cordons=(node("a1", "emptying"), node("a2", "waiting")))
        wait_for(lambda: "| `a2` | waiting |" in dashboard(), "the dashboard")
        assert team.site.comments(1)[0].startswith("**Under way")
        applier.write(folder, "running", cordons=(node("a1", "empty"), node("a2", "emptying")))
        wait_for(lambda: "| `a2` | emptying |" in dashboard(), "the dashboard")
        team.propose(plan_of(blocked=(blocked("db-1"),)))
        assert "| `a2` | emptying |" in dashboard()
        assert [receipt.status for receipt in team.records("receipt")] == ["running"]
        revert(team)
        wait_for((folder / STOP_FILE).exists, "the stop")

    applier.run("deferred", meanwhile=meanwhile, reason="plan-changed")
    assert applier.called_off == [SLOT]
    (comment,) = team.site.comments(1)
    assert comment.startswith("**Called off")


def test_a_veto_on_the_base_branch_stops_a_running_drain_and_calls_nothing_off(
    team, applier, monkeypatch
):
    monkeypatch.setattr(merged, "WATCH_SECONDS", 0.05)
    start(team)

    def meanwhile(folder):
        team.check_out("main")
        git(team.desk, "rm", "-q", f"plans/{SLOT}/cordons/a2.yaml")
        team.push("main")
        wait_for((folder / STOP_FILE).exists, "the stop")

    applier.run("deferred", meanwhile=meanwhile, reason="plan-changed")
    assert applier.called_off == []


def test_a_revert_that_brings_back_an_earlier_drain_calls_the_later_one_off(
    team, applier, tomorrow
):
    start(team)
    applier.run()
    team.check_out("main")
    earlier = git(team.desk, "rev-parse", "HEAD").strip()
    team.propose(drain_of("api-1", taken_at=tomorrow()))
    team.site.merge(2)
    for _ in range(2):
        applier.run(**UNFINISHED)
    assert applier.called_off == []

    team.check_out("main")
    git(team.desk, "rm", "-rq", f"plans/{SLOT}")
    git(team.desk, "checkout", earlier, "--", f"plans/{SLOT}")
    team.push("main")
    for _ in range(2):
        applier.run()
        assert applier.called_off == [SLOT]


def test_someone_elses_comment_with_our_mark_is_passed_over(team, applier):
    start(team)
    body = "Mine.\n\n<!-- resettle: comment progress -->"
    team.site.pull(1).notes.append({"id": 0, "body": body, "is_anothers": True})
    applier.run(**UNFINISHED)
    applier.run()
    theirs, ours = team.site.comments(1)
    assert theirs == body and ours.startswith("**Applied")


def test_the_comment_on_a_large_drain_fits_and_text_from_the_cluster_stays_text():
    odd = RemainingPod(
        namespace="shop", pod="a|b", workload="Pod/a", reason="x", message="@all | <b>\n" * 50
    )
    unlisted = Entry(
        **{"namespace": "shop", "pod": "new-1", "uid": "u", "workload": "Deployment/new"},
        rule="DrainNodes",
        outcome="evicted",
        is_unlisted=True,
    )
    receipt = Receipt(
        format_version=1,
        cluster="prod",
        status="deferred",
        started_at=datetime.now(UTC),
        evictions=(unlisted,),
        cordons=(node("a", "empty"), *(node(f"n{i}", "stuck", odd, LONE) for i in range(900))),
    )
    comment = outcome(receipt)
    assert len(comment) <= 64_000 and "more nodes." in comment and "The receipt is" in comment
    assert "| `shop/new-1` | evicted, not listed in the plan |" in comment
    assert "@all" not in comment and "<b>" not in comment
