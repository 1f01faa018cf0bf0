"""resettle report"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from resettle.cli.check import namespace_options
from resettle.cli.common import (
    PATH,
    note,
    read_policy,
    scheduler_option,
    warn,
    without_cycle_collection,
)
from resettle.cli.query import cluster_option, source_policy_option
from resettle.errors import InputError

if TYPE_CHECKING:
    from resettle.policy.model import Policy


@click.command("report")
@click.argument("source", metavar="SNAPSHOT_OR_STORE")
@click.option("--out", type=PATH, required=True, help="The HTML file to write.")
@cluster_option
@click.option(
    "--last",
    type=click.IntRange(min=1),
    default=500,
    show_default=True,
    metavar="N",
    help="How many of each cluster's snapshots the trend spans.",
)
@source_policy_option
@namespace_options
@click.option(
    "--plan",
    "plan_folder",
    type=PATH,
    help="A plan made from this snapshot, to show before and after, under its own policy.",
)
@click.option(
    "--simulate/--no-simulate",
    default=True,
    help="Play out the loss of each zone. On a very large cluster that takes most of the time.",
)
@scheduler_option
@without_cycle_collection()
def command(
    source: str,
    out: Path,
    clusters: tuple[str, ...],
    last: int,
    policy_file: Path | None,
    namespaces: tuple[str, ...],
    namespace_selector: str | None,
    plan_folder: Path | None,
    simulate: bool,
    scheduler_config: Path | None,
) -> None:
    """Draw a snapshot or a store as one HTML page.

    It shows what one failure would take, a picture of the nodes, the findings and, for a store,
    the trend. The page needs no network.
    """
    from resettle.check.selection import chosen_namespaces
    from resettle.files import whole_file
    from resettle.policy.convert import to_document
    from resettle.policy.load import from_document
    from resettle.policy.scheduler.load import load_scheduler_config
    from resettle.query.session import open_session
    from resettle.report.data import report_data
    from resettle.report.page import render_page
    from resettle.report.plan import PlanFolder
    from resettle.store.location import is_store

    if out.is_dir():
        raise InputError(f"{out}: is a folder; name a file, such as {out / 'report.html'}")
    policy = read_policy(policy_file) if policy_file else None
    scheduler = load_scheduler_config(scheduler_config, warn)
    plan = PlanFolder(plan_folder) if plan_folder else None
    name = "the one that each snapshot was stored under" if is_store(source) else "recommended"
    if plan:
        planned = from_document(plan.plan.policy, str(plan_folder))
        own = policy and policy.for_cluster(plan.plan.cluster.name)
        if own and to_document(own) != to_document(planned):
            warn(f"{plan_folder} was made under another policy, so its findings may differ")
        policy, name = policy or planned, _ready_name(planned) or "the plan's own"
        scheduler = scheduler if scheduler_config else plan.plan.scheduler_config
    session = open_session([source], policy, clusters=clusters, last=last)
    if not session.parts:
        raise InputError(f"{source}: the store holds no snapshot yet")
    chosen = chosen_namespaces(session.narrowed(1), namespaces, namespace_selector)
    data = report_data(session, chosen, scheduler, plan, loses_zones=simulate)
    page = render_page(data, policy_file.name if policy_file else name, chosen)
    with whole_file(out) as scratch:
        scratch.write_text(page, encoding="utf-8")
    note(f"Wrote {out}.")


def _ready_name(policy: "Policy") -> str | None:
    from resettle.policy.convert import to_document
    from resettle.policy.load import load_policy
    from resettle.policy.ready import ready_files

    document = to_document(policy)
    for name, file in reversed(ready_files().items()):  # `recommended` before `default`
        if to_document(load_policy(file, lambda _: None)) == document:
            return name
    return None
