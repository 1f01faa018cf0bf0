from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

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
    from resettle.sql.database import Database


@click.command("advise")
@click.argument("snapshot", type=PATH)
@policy_option
@scheduler_option
@click.option("--records", type=PATH, help="Earlier receipts: what was moved often comes first.")
@click.option(
    "--reserve",
    metavar="zone|node|LABEL",
    help="Instead of patches, write placeholders that keep room for the loss of any one domain.",
)
@namespace_options
@click.option("--out", type=PATH, required=True, help="The folder to write.")
def command(
    snapshot: Path,
    policy_file: Path | None,
    scheduler_config: Path | None,
    records: Path | None,
    reserve: str | None,
    namespaces: tuple[str, ...],
    namespace_selector: str | None,
    out: Path,
) -> None:
    """Write patches to the workloads' manifests that keep drift from coming back."""
    from resettle.advise.folder import README, is_advice
    from resettle.check.findings import read_caveats
    from resettle.check.selection import chosen_namespaces
    from resettle.files import require_replaceable
    from resettle.manifests.judge import unrecorded
    from resettle.policy.scheduler.load import load_scheduler_config
    from resettle.snapshot.folder import open_snapshot
    from resettle.sql.database import Database

    scheduler = load_scheduler_config(scheduler_config, warn)
    database = Database(open_snapshot(snapshot), read_policy(policy_file), scheduler)
    require_replaceable(out, "folder of advice", is_advice)
    chosen = chosen_namespaces(database, namespaces, namespace_selector)
    with without_cycle_collection():
        if reserve is None:
            summary = _write_patches(database, chosen, records, out)
        else:
            summary = _write_reserve(database, reserve, chosen, out)
    for message in (*unrecorded(database), *read_caveats(database, "moves")):
        warn(message)
    click.echo(summary)
    note(f"The advice is in {out / README}")


def _write_patches(
    database: "Database", namespaces: Collection[str] | None, records: Path | None, out: Path
) -> str:
    from resettle.advise.folder import kept_patches, write_advice
    from resettle.advise.run import advise

    advised = advise(database, namespaces, records)
    write_advice(advised, database.snapshot.info, out)
    given = [patch for each in advised for _, patch in each.advice]
    dropped = {id(patch) for patch in given if patch and patch.dropped_for}
    return (
        f"Workloads with advice: {len(advised)}. Patches written: {len(kept_patches(advised))}. "
        f"Patches dropped: {len(dropped)}. Advice in words only: {given.count(None)}."
    )


def _write_reserve(
    database: "Database", label: str, namespaces: Collection[str] | None, out: Path
) -> str:
    from resettle.advise.reserve.folder import summary, write_reserve
    from resettle.advise.reserve.result import reserve_for

    reserve = reserve_for(database, label, namespaces)
    write_reserve(reserve, database.snapshot.info, out)
    return summary(reserve)
