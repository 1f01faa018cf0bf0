"""resettle propose"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from resettle.cli.common import PATH, note, warn

if TYPE_CHECKING:
    from resettle.propose.repository import Remote

F = TypeVar("F", bound=Callable[..., None])

_SUMMARY_CHARACTERS = 250_000  # GitHub takes 1 MiB, and a character has up to four bytes

repo_option = click.option(
    "--repo", type=PATH, default=".", show_default=True, help="A clone, with a remote `origin`."
)


def now() -> datetime:
    return datetime.now(UTC)


def remote_options(function: F) -> F:
    options = (
        repo_option,
        click.option(
            "--forge",
            type=click.Choice(["github", "gitlab", "gitea", "none"]),
            help="`none` uses git alone. Default: told from origin's URL, or the CI system.",
        ),
        click.option("--base", help="The branch that plans merge into. Default: origin's default."),
        click.option("--api-url", help="The forge's API. Default: told from origin's URL."),
    )
    for option in reversed(options):
        function = option(function)
    return function


@contextmanager
def open_remote(
    repo: Path, forge: str | None, base: str | None, api_url: str | None
) -> Iterator[Remote]:
    import tempfile

    from resettle.propose.forges.connect import connect
    from resettle.propose.git import Git
    from resettle.propose.repository import Remote

    git = Git(repo)
    client = connect(git, forge, api_url, warn)
    with tempfile.TemporaryDirectory(prefix="resettle-") as scratch:
        yield Remote(git, client, base, Path(scratch), warn, note)


def add_to_summary(file: Path | None, text: str) -> None:
    """A summary is a courtesy, so a failure to write it fails nothing."""
    if file:
        try:
            with file.open("a", encoding="utf-8") as summary:
                summary.write(f"{text}\n\n")
        except OSError as error:
            warn(f"{file}: cannot write: {error.strerror}")


summary_option = click.option(
    "--summary",
    type=PATH,
    envvar="GITHUB_STEP_SUMMARY",
    help="Append the outcome to this Markdown file. Default: $GITHUB_STEP_SUMMARY.",
)


@click.command()
@click.argument("folder", metavar="PLAN", type=PATH)
@remote_options
@click.option("--split", is_flag=True, help="One pull request for each group of namespaces.")
@click.option(
    "--dashboard/--no-dashboard",
    default=True,
    help="Keep an issue that lists what is blocked and held. Default: on.",
)
@click.option(
    "--lift",
    multiple=True,
    metavar="NAMESPACE/WORKLOAD",
    help="End its veto first. A glob. Repeatable.",
)
@summary_option
def command(
    folder: Path,
    repo: Path,
    forge: str | None,
    base: str | None,
    api_url: str | None,
    split: bool,
    dashboard: bool,
    lift: tuple[str, ...],
    summary: Path | None,
) -> None:
    """Push a plan to a branch, and open or update its pull request.

    A drain gets a branch of its own, and so do the moves that the policy's resettle.autoMerge lets
    go without approval.

    The token comes from $RESETTLE_TOKEN, else $GITHUB_TOKEN, $GITLAB_TOKEN or $GITEA_TOKEN. The
    clone's work tree, index and branches are left as they are.

    \b
    Example:
      resettle propose plan --repo . --forge github
    """
    from resettle.markdown import escape
    from resettle.planfile.report import render_report
    from resettle.planfile.verify import require_unexpired, verify_plan
    from resettle.propose.run import Options, propose

    reviewed = verify_plan(folder)
    require_unexpired(reviewed.plan, folder, now())
    with open_remote(repo, forge, base, api_url) as remote:
        for outcome in propose(reviewed, remote, Options(split, dashboard, lift), now()):
            click.echo(outcome)
            link = f" ([pull request](<{outcome.url}>))" if outcome.url else ""
            line = f"`{outcome.slot}` **{outcome.action}**: {escape(outcome.message)}{link}"
            add_to_summary(summary, line)
    if summary:
        add_to_summary(summary, render_report(reviewed.plan, _SUMMARY_CHARACTERS))
