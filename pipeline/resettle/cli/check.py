from collections.abc import Callable
from pathlib import Path

import click

from resettle.cli.common import PATH, note, policy_option, read_policy, warn

FINDINGS_EXIT_CODE = 3

style_option = click.option(
    "--format", "style", type=click.Choice(["table", "json", "markdown"]), default="table"
)


def namespace_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `namespaces` and `namespace_selector`, for `check.selection.chosen_namespaces`."""
    by_name = click.option(
        "-n",
        "--namespace",
        "namespaces",
        multiple=True,
        metavar="NAME",
        help="Only this namespace; the pods of others still count. May be repeated.",
    )
    by_labels = click.option(
        "--namespace-selector", metavar="SELECTOR", help="Only namespaces with these labels."
    )
    return by_name(by_labels(command))


@click.command("check")
@click.argument("snapshot", type=PATH)
@policy_option
@namespace_options
@style_option
@click.option("--details", is_flag=True, help="Also list each finding, as Markdown always does.")
@click.option("--fail-on-findings", is_flag=True, help="Exit 3 if there are any.")
def command(
    snapshot: Path,
    policy_file: Path | None,
    namespaces: tuple[str, ...],
    namespace_selector: str | None,
    style: str,
    details: bool,
    fail_on_findings: bool,
) -> None:
    """List the workloads that break a placement rule, the worst first."""
    from resettle.check.findings import read_caveats, read_findings
    from resettle.check.listing import print_findings
    from resettle.check.notices import read_notices
    from resettle.check.selection import chosen_namespaces
    from resettle.snapshot.folder import open_snapshot
    from resettle.sql.database import Database

    policy = read_policy(policy_file)
    database = Database(open_snapshot(snapshot), policy)
    chosen = chosen_namespaces(database, namespaces, namespace_selector)
    findings = [f for f in read_findings(database) if chosen is None or f.namespace in chosen]
    print_findings(database, findings, style, details or style == "markdown")
    for notice in read_notices(database, chosen):
        note(f"notice: {notice}")
    for message in read_caveats(database):
        warn(message)
    if findings and fail_on_findings:
        raise SystemExit(FINDINGS_EXIT_CODE)
