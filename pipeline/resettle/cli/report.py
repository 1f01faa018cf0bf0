"""resettle report"""

from pathlib import Path

import click

from resettle.cli.common import PATH, note, read_policy
from resettle.cli.query import cluster_option, source_policy_option
from resettle.errors import InputError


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
def command(
    source: str, out: Path, clusters: tuple[str, ...], last: int, policy_file: Path | None
) -> None:
    """Draw a snapshot or a store as one HTML page.

    It shows findings per namespace, workloads by zone, node utilization and, for a store, the
    trend. The page needs no network.
    """
    from resettle.files import whole_file
    from resettle.query.session import open_session
    from resettle.report.data import report_data
    from resettle.report.page import render_page

    if out.is_dir():
        raise InputError(f"{out}: is a folder; name a file, such as {out / 'report.html'}")
    policy = read_policy(policy_file) if policy_file else None
    session = open_session([source], policy, clusters=clusters, last=last)
    if not session.parts:
        raise InputError(f"{source}: the store holds no snapshot yet")
    page = render_page(report_data(session))
    with whole_file(out) as scratch:
        scratch.write_text(page, encoding="utf-8")
    note(f"Wrote {out}.")
