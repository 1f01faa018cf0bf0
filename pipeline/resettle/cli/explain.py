from typing import Any

import click

from resettle.cli.common import read_policy
from resettle.cli.plan import planned, planning_options


@click.command("explain")
@planning_options
@click.argument("pod", metavar="NAMESPACE/POD|NAMESPACE/WORKLOAD|node/NAME")
def command(pod: str, **options: Any) -> None:
    """Tell which rules a pod breaks, where it could go, and what `plan` does with it.

    A workload is named as shop/web, or shop/Deployment/web. The options are those of `plan`.
    Of node/NAME, it tells why the autoscaler keeps that node.
    """
    from resettle.check.held import explain_node
    from resettle.output import printable
    from resettle.plan.explain import explain
    from resettle.snapshot.folder import open_snapshot
    from resettle.sql.database import Database

    text = None
    if pod.startswith("node/"):
        database = Database(open_snapshot(options["snapshot"]), read_policy(options["policy_file"]))
        text = explain_node(database, pod.removeprefix("node/"), str(options["snapshot"]))
    click.echo(printable(text or explain(planned(**options), pod), keep="\n"))
