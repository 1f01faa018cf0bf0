from collections.abc import Callable
from pathlib import Path

import click

from resettle.cli.common import note, policy_option, read_policy, warn
from resettle.errors import InputError

FINDINGS_EXIT_CODE = 3
_STYLES = ("table", "json", "markdown")

style_option = click.option("--format", "style", type=click.Choice(_STYLES), default="table")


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
@click.argument("source", metavar="SNAPSHOT_OR_STORE")
@policy_option
@namespace_options
@click.option("--format", "style", type=click.Choice([*_STYLES, "prometheus"]), default="table")
@click.option("--details", is_flag=True, help="Also list each finding, as Markdown always does.")
@click.option("--fail-on-findings", is_flag=True, help="Exit 3 if there are any.")
def command(
    source: str,
    policy_file: Path | None,
    namespaces: tuple[str, ...],
    namespace_selector: str | None,
    style: str,
    details: bool,
    fail_on_findings: bool,
) -> None:
    """List the workloads that break a placement rule, the worst first.

    In a store, it checks each cluster's latest snapshot. Without --policy, that is done under the
    policy that the snapshot was added with.
    """
    from resettle.check.findings import read_caveats, read_findings
    from resettle.check.listing import Listing
    from resettle.check.notices import read_notices
    from resettle.check.selection import chosen_namespaces, narrowed_to_cluster
    from resettle.query.sources import narrowed, open_parts
    from resettle.store.location import is_store

    policy = read_policy(policy_file) if policy_file else None
    parts, is_fleet = narrowed(open_parts([source]), (), 1), is_store(source)
    if not parts:
        raise InputError(f"{source}: the store holds no snapshot yet")
    anywhere = None
    if namespaces or namespace_selector is not None:
        from resettle.query.session import Session

        anywhere = chosen_namespaces(Session(parts, policy), namespaces, namespace_selector)
    listing, has_findings = Listing(style, details, is_fleet), False
    for part in parts:
        database = part.database(policy)
        chosen = narrowed_to_cluster(database, anywhere, namespace_selector)
        findings = [f for f in read_findings(database) if chosen is None or f.namespace in chosen]
        listing.add(database, findings, chosen)
        where = f"{part.key[0]}: " if is_fleet else ""
        for notice in read_notices(database, chosen):
            note(f"notice: {where}{notice}")
        for message in read_caveats(database):
            warn(f"{where}{message}")
        has_findings |= bool(findings)
        database.connection.close()
    listing.finish()
    if has_findings and fail_on_findings:
        raise SystemExit(FINDINGS_EXIT_CODE)
