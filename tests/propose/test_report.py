import re
from datetime import UTC, datetime
from typing import get_args

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from resettle.planfile.document import (
    Consolidation,
    Counts,
    Drain,
    Gain,
    KeptNode,
    Landing,
    Mend,
    Remaining,
    Risk,
    Steering,
)
from resettle.planfile.folder import dump_plan, parse_plan
from resettle.planfile.report import render_report, verdict
from resettle.planfile.summary import summary
from resettle.planfile.verify import review
from resettle.planfile.wording import RISKS
from resettle.policy.plugins.registry import PLUGINS
from tests.propose.plans import SPREAD, blocked, cordon, move, plan_of

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
DRAIN = Drain(selectors=("pool=old",))


def kept_by(node, *pods, **fields):
    words = {"reason": "protected", "message": "it has a claim", "remedy": "use maintenance"}
    remaining = (
        Remaining(namespace="data", pod=pod, workload="StatefulSet/kafka", **words | fields)
        for pod in pods
    )
    return replace(cordon(node), remaining=tuple(remaining))


def spare(node, pool=None, hourly=None, is_spot=False):
    return replace(cordon(node, "consolidate"), pool=pool, hourly=hourly, is_spot=is_spot)


def visible(report):
    return re.sub(r"(?s)(<details><summary>.*?</summary>).*?</details>", r"\1", report)


def test_the_first_screen_gives_the_gains_and_names_each_risky_workload():
    risky = (
        move("ads-1", risks=("only-replica", "no-budget")),
        move("db-0", "data", workload="StatefulSet/db", risks=("disk",)),
        move("dns-1", "kube-system", action="surge", risks=("critical", "past-budget")),
        *(move(f"batch{i}-1", risks=("to-spot",)) for i in range(17)),
    )
    plan = plan_of(
        *risky,
        *(f"web{i}-1" for i in range(22)),
        gains=tuple(Gain(what=f"workloads on {n} node", before=9, after=1) for n in range(1, 5)),
        blocked=tuple(blocked(f"api{i}-1") for i in range(30)),
        notices=("Two workloads share a node.", "Enable a rule."),
        unverified=("No quotas were captured.", "No volumes were captured."),
    )
    shown = visible(render_report(plan, folder="plans/prod"))
    first, _, rows = shown.partition("| Workload |")
    assert first.startswith("**Evict 42 pods of 42 workloads in cluster `prod`.** 30 findings")
    assert "- Workloads on 1 node: 9 → **1**" in first
    for name, workload in {
        "Downtime": "`shop/ads`",
        "Has a disk": "`data/db` (StatefulSet)",
        "Critical pod": "`kube-system/dns`",
        "Past its budget": "`kube-system/dns`",
        "Only on spot": "`shop/batch9`",
    }.items():
        assert any(f"**{name},**" in line and workload in line for line in first.splitlines())
    assert "A **surge** (1 pod)" in first and "`plans/prod/evictions/`" in first
    assert "Two workloads share a node." in first and "No quotas were captured." in first
    assert rows.splitlines()[2].startswith("| `shop/ads` **Downtime** | evict\xa01 |")
    assert rows.count("| evict\xa01 |") + rows.count("| surge\xa01 |") == 42
    assert "web0-1" not in shown and len(shown.splitlines()) < 80


@pytest.mark.parametrize(
    ("landings", "words"),
    [
        ([None], "not foretold"),
        ([Landing(nodes=14, spot_nodes=8)], "any of 14 nodes, 8 of them spot"),
        ([Landing(nodes=2, names=("b1", "b2"), zones=("b",))], "zone `b`"),
        ([Landing(nodes=2, names=("a1", "b2"))], "`a1` or `b2`"),
        ([Landing(nodes=5, spot_nodes=5)] * 2, "any of 5 nodes, all spot"),
        ([Landing(nodes=5, zones=("b",)), Landing(nodes=4, zones=("c",))], "zone `b` or `c`"),
        ([Landing(nodes=5, zones=("b",)), Landing(nodes=9)], "one of 5 to 9 nodes each"),
    ],
)
def test_a_landing_is_what_holds_and_never_the_predicted_node(landings, words):
    moves = (move(f"web-{i}", landing=one) for i, one in enumerate(landings))
    report = render_report(plan_of(*moves))
    assert f"| Spread unevenly: 4/2/0 → 2/2/2 by zone | {words} |" in report
    assert "c1" not in report


def test_untouched_nodes_are_not_listed():
    before = {"n1": 3, "n2": 0, "n3": 0, "n4": 1}
    after = before | {"n1": 2, "n2": 1}
    counts = Counts(topology_key="kubernetes.io/hostname", before=before, after=after, domains=30)
    mends = (Mend(rule="RemoveDuplicates", message="Crowded.", counts=counts),)
    report = render_report(plan_of(move("web-1", mends=mends)))
    assert "Replicas share a node: 3 → 2 on one node" in report and "n3" not in report


def test_no_risks_are_claimed_only_where_all_was_verified():
    assert "**Risks:** none found." in render_report(plan_of("web-1"))
    assert "none found" not in render_report(plan_of("web-1", unverified=("Only shop.",)))


def test_cordons_give_what_they_free_beside_the_lower_bound():
    cordons = (cordon("a1", "consolidate"), cordon("a2", "consolidate"))
    packed = Consolidation(open_nodes=4)
    report = render_report(plan_of("web-1", cordons=cordons, fewest_nodes=1, consolidation=packed))
    assert report.startswith("**Evict 1 pod of 1 workload and cordon 2 nodes in")
    assert (
        "**2 nodes emptied and left cordoned**, with 8 cpu and 32 GiB of memory: `a1`, `a2`. "
        "That leaves 4 nodes open. The pods need at least 1 node.\n"
    ) in report
    assert "`cordons/`" in render_report(plan_of(cordons=(cordon("a1"),)))


def test_a_node_counts_as_emptied_only_if_nothing_remains_and_the_others_come_first():
    cordons = (
        cordon("a1"),
        kept_by("b1", "kafka-0", "kafka-1"),
        kept_by("c1", "old-1", is_temporary=True),
    )
    plan = plan_of(move("web-1", rule="DrainNodes"), cordons=cordons, drain=DRAIN)
    first, _, better = visible(render_report(plan)).partition("**What gets better**\n")
    assert first == (
        "**Evict 1 pod of 1 workload and cordon 3 nodes (2 will not be emptied) in cluster "
        "`prod`.**\n\n**2 of 3 cordoned nodes will not be emptied. Do not delete them.**\n"
        "- `b1` keeps 2 pods:\n"
        "  - `data/kafka-0`: it has a claim. To unblock it: use maintenance.\n"
        "  - `data/kafka-1`: it has a claim. To unblock it: use maintenance.\n"
        "- `c1` keeps 1 pod:\n"
        "  - `data/old-1`, for now: it has a claim. To unblock it: use maintenance.\n\n"
    )
    assert better.startswith(
        "- **1 node emptied and left cordoned**, with 4 cpu and 16 GiB of memory: `a1`.\n"
    )
    assert summary(plan).endswith("; 2 nodes will not be emptied")


def test_a_drain_that_empties_nothing_claims_no_gain():
    report = render_report(plan_of(cordons=(kept_by("a1", "kafka-0"),), drain=DRAIN))
    assert report.startswith("**Cordon 1 node (1 will not be emptied) in cluster `prod`.**\n")
    assert "gets better" not in report and "Nothing is blocked" not in report


def test_a_released_drain_names_its_blocked_pods_and_vouches_for_no_node():
    findings = (blocked("db-0", rule="DrainNodes", node="a1"), blocked("agent-1", node="b1"))
    cordons = (cordon("a1"), cordon("b1"))

    def report_of(**fields):
        written = dump_plan(plan_of(cordons=cordons, format_version=2, **fields))
        return render_report(parse_plan(written.encode(), "plan.yaml"))

    report = report_of(blocked=findings)
    assert "- `a1` keeps 1 pod:\n  - `shop/db-0`: Its budget" in report
    assert "`b1`. This plan does not list every pod that stays" in report
    assert "emptied and" not in report
    assert "Nothing is blocked" not in report_of()


def test_a_veto_keeps_a_drained_node_in_use_and_a_consolidated_one_open():
    plan = plan_of(
        *("web-1", move("api-1", node="b1"), move("db-1", node="b1"), move("ads-1", node="c1")),
        cordons=(cordon("a1"), cordon("b1", "consolidate"), cordon("c1", "consolidate")),
        drain=DRAIN,
        consolidation=Consolidation(open_nodes=4),
        gains=(Gain(what="findings", before=3, after=0), Gain(what="lone pods", before=0, after=2)),
    )
    left = review(plan, lambda path: path.stem not in ("web-1", "api-1")).left
    assert verdict(left) == "Evict 1 pod of 1 workload and cordon 2 nodes (1 will not be emptied)"
    report = render_report(left)
    assert "- `a1` keeps 1 pod:\n  - `shop/web-1`: its manifest was deleted." in report
    assert "`c1`. That leaves 5 nodes open." in report and "3 → " not in report
    assert "The whole plan would raise the lone pods from 0 to 2." in report


def test_a_figure_that_rises_is_a_risk_beside_those_of_the_whole_plan():
    gains = (Gain(what="findings", before=3, after=0), Gain(what="lone pods", before=0, after=2))
    plan = plan_of("web-1", gains=gains, risks=("Losing zone a would strand 5 pods.",))
    assert (
        "**What gets better**\n- Findings: 3 → **0**\n\n**Risks**\n"
        "- Losing zone a would strand 5 pods.\n- **Gets worse.** Lone pods: 0 → **2**\n"
    ) in render_report(plan)
    assert "lone pods rise from 0 to 2" in summary(plan)
    assert "- No node is left" in render_report(plan_of(risks=("No node is left.",)))


@pytest.mark.parametrize("risk", get_args(Risk))
def test_every_risk_is_on_the_first_screen(risk):
    assert f"- **{RISKS[risk].name},** 1 pod" in render_report(plan_of(move("a-1", risks=(risk,))))


def test_a_shortened_report_still_says_how_many_nodes_stay_in_use():
    cordons = tuple(kept_by(f"n{i}", *(f"p{i}-{j}" for j in range(100))) for i in range(300))
    report = render_report(plan_of(cordons=cordons, drain=DRAIN), 20_000)
    assert len(report) <= 20_000 and report.rstrip().endswith("findings.")
    assert "**300 of 300 cordoned nodes will not be emptied." in report and "more nodes." in report


def test_an_until_empty_plan_says_that_nodes_are_approved_and_pods_only_forecast():
    drain = replace(DRAIN, until_empty=True, nodes_at_a_time=2)
    plan = plan_of("web-1", cordons=(cordon("a1"), cordon("b1")), drain=drain)
    assert verdict(plan) == "Drain 2 nodes until empty" and summary(plan).startswith("forecast: 1 ")
    first = render_report(plan, folder="plans/prod").partition("**What gets better")[0]
    for words in (
        "emptying 2 nodes, and not a list of pods.** The nodes are `a1`, `b1`.",
        "then up to 2 at a time",
        "also moves pods that are not listed",
        "Caps and cooldowns do not",
        "revert the merge",
    ):
        assert words in first
    stuck = replace(plan, cordons=(cordon("a1"), kept_by("b1", "kafka-0")))
    assert verdict(stuck) == "Drain 2 nodes (1 cannot be emptied now)"
    listed = render_report(replace(plan, drain=DRAIN))
    assert "Only the listed pods move" in listed and "What you approve" not in listed


def test_the_saving_is_by_pool_and_capacity_beside_its_bound_and_the_cost_of_surviving():
    cordons = (
        *(spare("a1", "web", 0.1), spare("a2", "web", 0.1), spare("a3", "web", 0.02, is_spot=True)),
        *(spare("b1", "gpu", 2.0), spare("c1"), replace(cordon("d1"), hourly=9.0)),
    )
    packed = Consolidation(
        open_nodes=4,
        survives=("zone", "example.com/rack"),
        most_hourly=3.0,
        nodes_without_surviving=6,
        hourly_without_surviving=2.32,
    )
    plan = plan_of(cordons=cordons, consolidation=packed, drain=DRAIN)
    assert (
        "**Deleting the emptied nodes saves 1,620.60 a month,** at 730 hours and the policy's "
        "prices. No plan could save more than 2,190.00. That leaves out the nodes that no price "
        "matches: `c1`.\n\n"
        "| Pool | On-demand | Spot |\n|---|--:|--:|\n"
        "| `gpu` | 1,460.00 (1 node) |  |\n"
        "| `web` | 146.00 (2 nodes) | 14.60 (1 node) |\n"
        "| no pool label | no price (1 node) |  |\n"
        "| **All pools** | 1,606.00 (4 nodes) | 14.60 (1 node) |\n\n"
        "**Without the emptied nodes, losing any one zone or value of `example.com/rack` leaves "
        "no more pods short of a node than it does today.** That costs 73.00 a month,"
    ) in render_report(plan)
    assert "saves 1,620.60 a month" in summary(plan)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [(3, "That costs 2 nodes,"), (1, "That costs nothing"), (None, "today.**\n")],
)
def test_without_prices_surviving_costs_nodes(nodes, words):
    packed = Consolidation(open_nodes=4, survives=("node",), nodes_without_surviving=nodes)
    report = render_report(plan_of(cordons=(spare("a1"),), consolidation=packed))
    assert words in report and "a month" not in report


def test_prices_that_match_no_emptied_node_are_told():
    packed = Consolidation(open_nodes=4, most_hourly=0.0)
    assert "No saving is given" in render_report(
        plan_of(cordons=(spare("a1"),), consolidation=packed)
    )


def test_where_no_node_is_emptied_the_reasons_are_in_view():
    young = (KeptNode(node=node, message="it is younger than 30m") for node in ("a1", "a2"))
    kept = (*young, KeptNode(node="b1", message="it has a local volume", remedy="move the data"))
    packed = Consolidation(open_nodes=3, survives=("zone",), kept=kept)
    report = visible(render_report(plan_of(consolidation=packed)))
    assert "**No node is emptied.**" in report and "short of a node" not in report
    assert (
        "- `a1`, `a2`: it is younger than 30m.\n"
        "- `b1`: it has a local volume. To free it: move the data.\n"
    ) in report


def test_what_rests_on_scores_is_not_promised():
    gains = (Gain(what="findings", before=1, after=0),)
    steered = move("web-1", certainty="likely", steering=Steering(labels={"zone": ("c",)}))
    report = render_report(plan_of(steered, gains=gains))
    assert "| evict (steered)\xa01 | Spread unevenly: likely 4/2/0 → 2/2/2 by zone |" in report
    assert "if replacements land where they are expected to" in report
    assert "overrides no filter" in report
    certain = render_report(plan_of("web-1", gains=gains))
    assert "expected to" not in certain and "steered" not in certain


@pytest.mark.parametrize(
    ("settle", "words"),
    [(None, "stays for 3m after"), ("45s", "stays for 45s after"), ("0s", "goes at once")],
)
def test_the_wait_for_a_load_balancer_is_named(settle, words):
    surge = move("web-1", action="surge", risks=("load-balancer",))
    assert words in render_report(plan_of(surge, settings={"surge": {"settle": settle}}))


def test_each_moved_workload_points_to_its_advice():
    report = render_report(
        plan_of("web-1", "web-2", move("db-0", "data", workload="StatefulSet/db"))
    )
    assert "- `advice/data/statefulset-db.yaml`\n- `advice/shop/deployment-web.yaml`\n" in report
    assert "advise" not in render_report(plan_of())


def test_every_built_in_rule_has_plain_words():
    report = render_report(plan_of(*(move(f"w{i}-1", rule=rule) for i, rule in enumerate(PLUGINS))))
    assert [rule for rule in PLUGINS if f"| {rule}:" in report] == []


def test_full_evictions_are_marked_and_victims_are_listed_by_priority():
    pending = {"replacement": "pending", "predicted_node": None, "makes_room_for": "system/dns-1"}
    report = render_report(
        plan_of(
            move("api-1", priority=100, risks=("stays-pending", "partly-evicted"), **pending),
            move("batch-1", priority=-5, risks=("stays-pending",), **pending),
        )
    )
    assert "- **Stays Pending,** 2 pods" in report and "- **Partly evicted,** 1 pod" in report
    assert (
        "| -5 | `shop/batch-1` | `system/dns-1` | **nowhere** |\n"
        "| 100 | `shop/api-1` | `system/dns-1` | **nowhere** |"
    ) in report


def test_with_no_moves_the_outage_and_the_blocked_findings_are_in_view():
    full = blocked("db-0", "no-place", remedy="Add a node.", filters={"Taint": 1, "Fit": 2})
    findings = (full, blocked("web-1"), blocked("web-2"))
    report = visible(render_report(plan_of(blocked=findings, outage="10 nodes are NotReady.")))
    assert report.startswith("**Nothing to evict in cluster `prod`.** 3 findings cannot be")
    assert report.splitlines()[2].endswith("no Ready pod is moved.** 10 nodes are NotReady.")
    assert "(nodes rejected: 2 by Fit, 1 by Taint)\n  - To unblock it: Add a node." in report
    assert "1 more like it)\n  - Blocked: Its budget allows no disruption." in report


def test_the_order_of_workloads_in_the_plan_does_not_matter():
    moves, findings = ["a-1", "b-1", "c-1"], (blocked("x-1"), blocked("y-1", "cap"))
    time = datetime(2026, 1, 1, tzinfo=UTC)
    assert render_report(plan_of(*moves, blocked=findings, taken_at=time)) == render_report(
        plan_of(*moves[::-1], blocked=findings[::-1], taken_at=time)
    )


@pytest.mark.parametrize("pods_per_workload", [1, 5000])
def test_5000_evictions_fit_keep_the_riskiest_and_point_to_the_whole(pods_per_workload):
    moves = [move(f"w{i // pods_per_workload}-{i}", f"ns{i % 7}") for i in range(4999)]
    moves.append(move("last-1", "zz", risks=("stays-pending",)))
    plan = plan_of(*moves, blocked=tuple(blocked(f"b{i}-1") for i in range(2000)))
    report = render_report(plan, 65_000, whole_url="https://forge.example/whole")
    assert 30_000 < len(report) <= 65_000
    assert report.startswith("**Evict 5,000 pods")
    assert "`zz/last-1`" in report and "allows no eviction: 2,000 findings" in report
    assert "[Read the whole report](https://forge.example/whole)" in report
    assert report.endswith(f"with 5,000 findings: 5,000 by `{SPREAD}`.\n")
    assert render_report(plan).count("| certain |") == 5000


def test_names_from_the_cluster_add_no_markup():
    def rendered(name):
        counts = Counts(topology_key=name, before={name: 1}, after={}, domains=1)
        texts = dict.fromkeys(("workload", "node", "predicted_node", "makes_room_for"), name)
        mends = (Mend(rule=name, message=name, counts=counts),)
        words = dict.fromkeys(("rule", "workload", "finding", "message", "remedy"), name)
        landing = Landing(nodes=1, names=(name,), zones=(name,))
        plan = plan_of(
            move(name, name, mends=mends, landing=landing, risks=("disk",), **texts),
            move("web-1", name, wave=2, after=(name,), workload=name),
            cluster=name,
            blocked=(blocked(name, namespace=name, filters={name: 1}, **words),),
            unverified=(name,),
            notices=(name,) * 4,
            outage=name,
            gains=(Gain(what=name, before=1, after=0),),
            cordons=(
                cordon(name),
                spare(f"{name}  ", name, 1.0),
                kept_by(f"{name} ", name, message=name, remedy=name),
            ),
            risks=(name,),
            drain=Drain(selectors=(name,), until_empty=True),
            consolidation=Consolidation(
                open_nodes=1,
                survives=(name,),
                kept=(KeptNode(node=name, message=name, remedy=name),),
            ),
        )
        return MARKDOWN.parse(render_report(plan))

    def shape(tokens):
        return [(token.type, shape(token.children or [])) for token in tokens]

    odd = rendered("# x` | <b>**y**</b> [a](http://b)\n\n/merge @team </details>")
    assert shape(odd) == shape(rendered("two words"))
    assert not any("@team" in token.content for token in odd)
