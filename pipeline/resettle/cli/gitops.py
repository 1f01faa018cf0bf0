"""resettle gitops"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from resettle.cli import verify
from resettle.cli.apply import applier_of, apply_options, apply_plan
from resettle.cli.common import PATH, kept_policy_option, note, policy_option, read_policy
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
    from resettle.apply.metrics import MetricsFile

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

    settings = read_policy(policy_file).for_cluster(cluster).settings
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


@command.command("verify")
@click.argument("base")
@repo_option
@kept_policy_option
@click.option(
    "--branch",
    envvar=["GITHUB_HEAD_REF", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME"],
    help="The pull request's own branch. Default: told from the CI system.",
)
@click.pass_context
def verify_changed(
    context: click.Context, base: str, repo: Path, policy_file: Path | None, branch: str | None
) -> None:
    """Verify each plan that HEAD has changed since it left BASE.

    A change to the auto-merge path, or from its branch, must hold a safe plan and nothing else.
    """
    from resettle.planfile.folder import read_plan
    from resettle.propose.admission import require_own_slot
    from resettle.propose.changed import plans_to_verify

    folders = plans_to_verify(repo, base, branch)
    for folder in folders:
        require_own_slot(folder.name, read_plan(folder))
        context.invoke(verify.command, folder=folder, policy_file=policy_file)
    if not folders:
        note("no plan has changed")


@command.command()
@cluster_option
@remote_options
@apply_options
@click.option("--out", type=PATH, help="Keep each plan and its receipt in this folder too.")
@click.option(
    "--require-approval",
    is_flag=True,
    help="Refuse a plan that no person approved, unless it is on the auto-merge path.",
)
@click.option(
    "--record-only", is_flag=True, help="Apply nothing; record what a killed run left under --out."
)
@summary_option
def apply(
    cluster: str,
    repo: Path,
    forge: str | None,
    base: str | None,
    api_url: str | None,
    out: Path | None,
    require_approval: bool,
    record_only: bool,
    summary: Path | None,
    policy_file: Path | None,
    dry_run: bool,
    metrics_file: "MetricsFile | None",
    **flags: Any,
) -> None:
    """Apply each merged plan not yet finished, record it, and comment.

    Plans are read from origin's base branch, never from the work tree. An unfinished drain whose
    plan has left that branch is called off. Pods that an interrupted surge left released are
    handed back even if there is no plan.
    """
    from resettle.markdown import escape
    from resettle.propose.merged import Job, apply_merged, preview_merged, record_merged

    if record_only and (dry_run or not out):
        raise click.UsageError("--record-only needs the --out of the run, and takes no --dry-run")
    if not (dry_run or record_only):
        applier_of(**flags).clean_up()  # first, as it needs neither a plan nor the forge
    policy = read_policy(policy_file).for_cluster(cluster) if policy_file else None
    results = []
    with open_remote(repo, forge, base, api_url) as remote:
        if require_approval and remote.forge is None:
            raise InputError("--require-approval needs a forge; git alone knows of no approvals")
        job = Job(
            work=out if out and not dry_run else remote.scratch / "plans",
            apply=lambda folder: apply_plan(folder, policy_file, dry_run, metrics_file, **flags),
            call_off=lambda folder: apply_plan(folder, None, False, metrics_file, True, **flags),
            clock=now,
            policy=policy,
            needs_approval=require_approval,
        )
        if dry_run:
            for slot, folder in preview_merged(remote, cluster, job):
                click.echo(f"{slot}:" if folder else f"{slot}: would be called off")
                if folder:
                    job.apply(folder)
            return
        for result in (record_merged if record_only else apply_merged)(remote, cluster, job):
            click.echo(f"{result.slot}: {result.message}")
            add_to_summary(summary, f"`{result.slot}`: {escape(result.message)}")
            results.append(result)
    if record_only:
        applier_of(**flags).clean_up()  # last, as it may wait for the killed applier's Lease
    if not results:
        note("no receipt was left" if record_only else "no plan of this cluster has been merged")
    if errors := [result.error for result in results if result.error]:
        is_refusal = all(isinstance(error, InputError) for error in errors)
        raise (InputError if is_refusal else ResettleError)("\n".join(map(str, errors)))
