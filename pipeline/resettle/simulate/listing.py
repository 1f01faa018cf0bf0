"""Printing what a simulation found."""

from collections import defaultdict
from collections.abc import Sequence

from resettle.model.impact import Impact, Outcome
from resettle.output import print_rows, print_text
from resettle.planfile.wording import listed
from resettle.sql.database import Database

MOST_RANKED, MOST_NAMED = 20, 25
_IMPORTANCE = "SELECT (namespace, workload), importance FROM workload_importance"


def verdict(impact: Impact) -> str:
    """The worst that befalls a workload, in a few words."""
    if impact.at_risk and impact.at_risk >= impact.missing - impact.not_recreated:
        return "may stay dark" if impact.goes_dark else "may stay short"
    if impact.stays_dark:
        return "stays dark"
    if impact.goes_dark:
        return (
            "dark until deletion" if 0 < impact.placed == impact.waits_for_deletion else "goes dark"
        )
    if impact.missing > impact.unknown:
        return "stays short"
    if impact.unknown:
        return "cannot tell"
    if impact.below_budget:
        return "below budget"
    if impact.waits_for_deletion:
        return "waits for deletion"
    return "waits for a node" if impact.waits_for_node else "recovers"


def print_outcomes(
    database: Database, outcomes: Sequence[Outcome], style: str, *, is_ranking: bool
) -> None:
    """For people, the workloads that go dark come first, by their importance."""
    if style == "json":
        print_rows(Impact._fields, (row for each in outcomes for row in each.impacts), style)
        return
    importance = database.mapping(_IMPORTANCE)

    def rank(impact: Impact) -> tuple[bool, int]:
        return not impact.goes_dark, -importance.get(impact.key, 0) * impact.goes_dark

    outcomes = [each._replace(impacts=sorted(each.impacts, key=rank)) for each in outcomes]
    worst = outcomes[0]
    if is_ranking:
        _print_ranking(outcomes, style)
        _print_dark(outcomes[:MOST_RANKED], style)
        print()
        print_text(f"The worst is {worst.failure}.", style)
    print_text(_summary(worst), style)
    if findings := [impact for impact in worst.impacts if impact.is_finding]:
        print()
        columns = ("workload", "outcome", "ready", "left", "placed", "missing")
        rows = [
            (_name(each), verdict(each), each.ready, each.ready_left, each.placed, each.missing)
            for each in sorted(findings, key=lambda each: not each.stays_dark)
        ]
        print_rows(columns, rows, style)
    _print_waits(worst.impacts, style)
    _print_causes(worst.impacts, style)


def _print_ranking(outcomes: Sequence[Outcome], style: str) -> None:
    totals = {
        "pods lost": "lost",
        "go dark": "goes_dark",
        "stay dark": "stays_dark",
        "pods missing": "missing",
        "pods at risk": "at_risk",
    }
    if any(each.total("waits_for_node") for each in outcomes):
        totals["wait for a node"] = "waits_for_node"
    rows = [
        (each.failure.rpartition("=")[2], each.nodes, *map(each.total, totals.values()))
        for each in outcomes[:MOST_RANKED]
    ]
    print_rows(("failure", "nodes", *totals), rows, style)
    if rest := outcomes[MOST_RANKED:]:
        harmful = sum(each.total("is_finding") > 0 for each in rest)
        print()
        print_text(f"Of {len(rest)} more, {harmful} have findings. --format json lists all.", style)


def _print_dark(outcomes: Sequence[Outcome], style: str) -> None:
    for outcome in outcomes:
        dark = [each for each in outcome.impacts if each.goes_dark]
        if names := [_name(each) + " (for good)" * each.stays_dark for each in dark]:
            print()
            print_text(f"Dark without {outcome.failure}: {listed(names, MOST_NAMED)}.", style)


def _summary(outcome: Outcome) -> str:
    total, impacts = outcome.total, outcome.impacts
    if not impacts:
        return "No workload is affected."
    pending = sum(max(each.pending - each.pending_before, 0) for each in impacts)
    pods = {
        "lost": total("lost"),
        "of them preempted": total("preempted"),
        "placed": total("placed"),
        "of them on nodes yet to come": total("waits_for_node"),
        "left Pending": pending,
        "never made": total("not_recreated"),
        "unknown": total("unknown"),
    }
    workloads = {
        "affected": len(impacts),
        "dark at once": total("goes_dark"),
        "dark for good": total("stays_dark"),
        "below budget": sum(each.below_budget is not None for each in impacts),
    }
    lines = [f"Nodes: {outcome.nodes} gone."] if outcome.nodes else []
    for noun, counts in (("Pods", pods), ("Workloads", workloads)):
        if parts := [f"{count} {words}" for words, count in counts.items() if count]:
            lines.append(f"{noun}: {', '.join(parts)}.")
    if at_risk := sum(each.at_risk > 0 for each in impacts):
        lines.append(
            f"That is one order of arrival. Room runs out, and another order could leave pods "
            f"of any of {at_risk} workloads Pending."
        )
    return " ".join(lines if total("is_finding") else [*lines, "No findings."])


def _print_waits(impacts: Sequence[Impact], style: str) -> None:
    waiting: dict[str | None, list[str]] = defaultdict(list)
    for impact in impacts:
        if impact.waits_for_node:
            waiting[impact.node_group].append(f"{_name(impact)} ({impact.waits_for_node})")
    for groups, names in waiting.items():
        print()
        print_text(f"Pods wait for a new node of {groups}: {', '.join(names)}.", style)
    if waiting:
        print_text("--no-new-nodes shows what happens if the cloud has none.", style, indent="  ")


def _print_causes(impacts: Sequence[Impact], style: str) -> None:
    """Each cause once, with the workloads that share it."""
    sharing: dict[tuple[str, str], list[str]] = defaultdict(list)
    for impact in impacts:
        if impact.why:
            budget = f" (budget {impact.below_budget})" if impact.below_budget else ""
            sharing[impact.why, impact.remedy].append(_name(impact) + budget)
    for (why, remedy), names in sharing.items():
        print()
        print_text(f"{why[0].upper()}{why[1:]}: {', '.join(names)}.", style)
        print_text(f"To mend: {remedy}.", style, indent="  ")


def _name(impact: Impact) -> str:
    return f"{impact.namespace}/{impact.workload}"
