from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from resettle.cli.check import namespace_options
from resettle.cli.common import (
    PATH,
    note,
    policy_option,
    read_policy,
    scheduler_option,
    warn,
    without_cycle_collection,
)

if TYPE_CHECKING:
    from resettle.plan.planner import Planned
    from resettle.planfile.document import Plan

_OPTIONS = (
    click.argument("snapshot", type=PATH),
    policy_option,
    scheduler_option,
    click.option(
        "--records", type=PATH, help="Earlier receipts and vetoes, for cooldowns and vetoes."
    ),
    click.option(
        "--drain",
        multiple=True,
        metavar="NODE|SELECTOR",
        help="Cordon these nodes and move their pods. May be repeated.",
    ),
    click.option(
        "--until-empty",
        is_flag=True,
        help="Ask approval for the drained nodes, so that apply plans again until they are empty.",
    ),
    click.option(
        "--nodes-at-a-time",
        type=click.IntRange(1),
        default=3,
        show_default=True,
        help="How many nodes such a drain empties at once, after the first.",
    ),
    namespace_options,
)


def planning_options(command: Callable[..., None]) -> Callable[..., None]:
    return reduce(lambda inner, option: option(inner), reversed(_OPTIONS), command)


@without_cycle_collection()
def planned(
    snapshot: Path,
    policy_file: Path | None,
    scheduler_config: Path | None,
    records: Path | None,
    **options: Any,
) -> "Planned":
    from resettle.plan.planner import plan_in_full
    from resettle.policy.scheduler.load import load_scheduler_config
    from resettle.records.holds import read_holds
    from resettle.snapshot.folder import open_snapshot

    policy = read_policy(policy_file)
    scheduler = load_scheduler_config(scheduler_config, warn)
    opened = open_snapshot(snapshot)
    info = opened.info
    policy = policy.for_cluster(info.cluster)
    holds = read_holds(records, info.cluster, policy.settings, info.taken_at) if records else []
    return plan_in_full(opened, policy, scheduler, holds, warn=warn, **options)


def _topics(plan: "Plan") -> Iterator[str]:
    """What its answer rests on, in the words of the relation `uncaptured`."""
    if plan.moves or plan.blocked:
        yield "moves"
    if plan.moves:
        yield "placement"
    if any("disk" in move.risks for move in plan.moves):
        yield "attachments"
    if plan.cordons:
        yield "new nodes"


@click.command("plan")
@planning_options
@click.option("--out", type=PATH, required=True, help="The plan folder to write.")
def command(out: Path, **options: Any) -> None:
    """Choose the fewest evictions that mend the findings, and write them for review."""
    from resettle.check.findings import read_caveats
    from resettle.files import require_replaceable
    from resettle.planfile.folder import REPORT_FILE, is_plan, write_plan
    from resettle.planfile.harm import harms
    from resettle.planfile.summary import summary

    require_replaceable(out, "plan", is_plan)
    plan, solution = planned(**options)
    caveats = read_caveats(solution.database, *_topics(plan))
    solution.database.connection.close()  # now, since writing a large plan needs the memory
    with without_cycle_collection():
        write_plan(plan, out)
    for message in caveats:
        warn(message)
    click.echo(summary(plan))
    for harm in harms(plan.moves):
        warn(harm)
    for risk in plan.risks:
        note(f"risk: {risk}")
    for notice in plan.notices:
        note(f"notice: {notice}")
    note(f"The report is {out / REPORT_FILE}")
