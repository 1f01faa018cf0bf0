"""resettle gitops"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from resettle.cli.apply import applier_of, apply_options, apply_plan
from resettle.cli.common import PATH, note, policy_option, read_policy
from resettle.cli.propose import (
    add_to_summary,
    now,
    open_remote,
    remote_options,
    repo_option,
    summary_option,
)
from resettle.errors import InputError, ResettleError

if TYPE_CHECKING:
    from resettle.propose.repository import Remote

cluster_option = click.option("--cluster", required=True, help="The name given to `export`.")


@click.group()
def command() -> None:
    """The steps that a workflow runs around `propose`."""


@command.command()
@cluster_option
@remote_options
@policy_option
@click.option("--out", type=PATH, required=True, help="The folder for `plan --records`.")
def records(
    cluster: str,
    repo: Path,
    forge: str | None,
    base: str | None,
    api_url: str | None,
    policy_file: Path | None,
    out: Path,
) -> None:
    """Record reviewers' new vetoes, then copy out all records."""
    from resettle.planfile.wording import counted
    from resettle.propose.run import fetch_records

    settings = read_policy(policy_file).settings
    with open_remote(repo, forge, base, api_url) as remote:
        count = fetch_records(remote, cluster, settings, out, now())
    click.echo(f"{out}: {counted(count, 'record')} of this cluster")


@command.command()
@click.argument("base")
@repo_option
@click.option("-z", "--null", is_flag=True, help="End each with NUL, for `xargs -0`.")
def changed(base: str, repo: Path, null: bool) -> None:
    """List the plans that HEAD has changed since it left BASE."""
    import os

    from resettle.output import printable
    from resettle.propose.changed import changed_plans

    for folder in changed_plans(repo, base):
        if null:
            click.echo(os.fsencode(folder) + b"\0", nl=False)
        else:
            click.echo(printable(str(folder)))


@command.command()
@cluster_option
@remote_options
@apply_options
@click.option("--out", type=PATH, help="Keep each plan and its receipt in this folder too.")
@summary_option
def apply(
    cluster: str,
    repo: Path,
    forge: str | None,
    base: str | None,
    api_url: str | None,
    out: Path | None,
    summary: Path | None,
    policy_file: Path | None,
    dry_run: bool,
    metrics_file: Path | None,
    **flags: Any,
) -> None:
    """Apply each merged plan not yet applied, record it, and comment.

    Plans are read from origin's base branch, never from the work tree. Pods that an
    interrupted surge left released are handed back even if there is no plan.
    """
    from resettle.markdown import escape
    from resettle.propose.merged import apply_merged

    def apply_one(folder: Path) -> None:
        apply_plan(folder, policy_file, dry_run, metrics_file, **flags)

    if dry_run:
        with open_remote(repo, forge, base, api_url) as remote:
            for slot, folder in _unapplied(remote, cluster):
                click.echo(f"{slot}:")
                apply_one(folder)
        return
    applier_of(**flags).clean_up()  # first, as it needs neither a plan nor the forge
    if policy_file:
        read_policy(policy_file)  # a fault in it is no fault of a plan's
    results = []
    with open_remote(repo, forge, base, api_url) as remote:
        work = out or remote.scratch / "plans"
        for result in apply_merged(remote, cluster, work, apply_one, now):
            click.echo(f"{result.slot}: {result.message}")
            add_to_summary(summary, f"`{result.slot}`: {escape(result.message)}")
            results.append(result)
    if not results:
        note("no plan of this cluster has been merged")
    if errors := [result.error for result in results if result.error]:
        is_refusal = all(isinstance(error, InputError) for error in errors)
        raise (InputError if is_refusal else ResettleError)("\n".join(map(str, errors)))


def _unapplied(remote: "Remote", cluster: str) -> Iterator[tuple[str, Path]]:
    """Copies of the merged plans that a real run would take up."""
    from resettle.propose import layout
    from resettle.propose.repository import Repository

    repository = Repository(remote, cluster)
    for slot in repository.merged:
        merged = repository.merged_plan(slot)
        if merged and (merged.is_finished or merged.plan.expires_at <= now()):
            continue
        folder = remote.scratch / "plans" / slot
        folder.mkdir(parents=True)
        repository.git.extract(f"{repository.base_commit}:{layout.folder_of(slot)}", folder)
        yield slot, folder
