from typing import Any

import click

from resettle.cli.plan import planned, planning_options


@click.command("explain")
@planning_options
@click.argument("pod", metavar="NAMESPACE/POD|NAMESPACE/WORKLOAD")
def command(pod: str, **options: Any) -> None:
    """Tell which rules a pod breaks, where it could go, and what `plan` does with it.

    A workload is named as shop/web, or shop/Deployment/web. The options are those of `plan`.
    """
    from resettle.output import printable
    from resettle.plan.explain import explain

    click.echo(printable(explain(planned(**options), pod), keep="\n"))
