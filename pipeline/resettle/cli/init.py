"""resettle init"""

from pathlib import Path
from typing import Any

import click

from resettle.cli.common import PATH, note, scheduler_option, warn


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option(
    "--forge", type=click.Choice(["github", "gitlab", "gitea"]), default="github", show_default=True
)
@click.option(
    "--source",
    metavar="GIT_URL",
    help="Where workflows install resettle from; end it with @TAG or @COMMIT. "
    "Default: the git server that this copy came from.",
)
@click.option(
    "--cluster",
    "clusters",
    multiple=True,
    default=["production"],
    show_default=True,
    help="A cluster's name, which is also its kubeconfig context. May be repeated.",
)
@click.option("--branch", help="The default branch. Default: as DIR has it, else main.")
@scheduler_option
@click.option(
    "--split",
    "split_label",
    metavar="LABEL",
    help="Open one pull request for each value of this label of namespaces.",
)
@click.option("--auto-merge", is_flag=True, help="Have safe moves merged without a review.")
@click.option(
    "--require-approval/--no-require-approval",
    "requires_approval",
    default=True,
    help="Apply no other plan unless a person approved its pull request. Default: on.",
)
def command(folder: Path, **flags: Any) -> None:
    """Write a policy, workflows and RBAC into a repository.

    No file is overwritten. The path of a --scheduler-config is taken within DIR.

    \b
    Example:
      resettle init . --forge gitea --source https://git.example.com/resettle.git@v0.1.0
    """
    from resettle.init.scaffold import Options, scaffold

    readme = None
    for path, is_new in scaffold(folder, Options(**flags), warn):
        click.echo(f"{'wrote' if is_new else 'kept '} {path}")
        readme = path
    note("Optional roles: deploy/surge.yaml to move pods by surge, deploy/cordon.yaml to cordon.")
    note(f"The other roles, and the steps that are left, are in {readme}.")
