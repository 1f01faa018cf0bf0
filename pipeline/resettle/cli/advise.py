from pathlib import Path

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


@click.command("advise")
@click.argument("snapshot", type=PATH)
@policy_option
@scheduler_option
@click.option("--records", type=PATH, help="Earlier receipts: what was moved often comes first.")
@namespace_options
@click.option("--out", type=PATH, required=True, help="The folder to write.")
def command(
    snapshot: Path,
    policy_file: Path | None,
    scheduler_config: Path | None,
    records: Path | None,
    namespaces: tuple[str, ...],
    namespace_selector: str | None,
    out: Path,
) -> None:
    """Write patches to the workloads' manifests that keep drift from coming back."""
    from resettle.advise.folder import README, is_advice, kept_patches, write_advice
    from resettle.advise.run import advise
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
        advised = advise(database, chosen, records)
    write_advice(advised, database.snapshot.info, out)
    for message in (*unrecorded(database), *read_caveats(database, "moves")):
        warn(message)
    given = [patch for each in advised for _, patch in each.advice]
    dropped = {id(patch) for patch in given if patch and patch.dropped_for}
    click.echo(
        f"Workloads with advice: {len(advised)}. Patches written: {len(kept_patches(advised))}. "
        f"Patches dropped: {len(dropped)}. Advice in words only: {given.count(None)}."
    )
    note(f"The advice is in {out / README}")
