from pathlib import Path

import click

from resettle.cli.common import PATH, kept_policy_option, read_policy


@click.command("verify")
@click.argument("folder", metavar="PLAN", type=PATH)
@kept_policy_option
@click.option(
    "--unattended",
    is_flag=True,
    help="Nobody reviews the plan, so refuse it unless resettle.autoMerge calls every move safe. "
    "Needs --policy.",
)
def command(folder: Path, policy_file: Path | None, unattended: bool) -> None:
    """Check a reviewed plan, without a cluster.

    Refuses a plan that has expired, lasts longer than its policy allows or is of a newer format,
    and a manifest that was added, edited or damaged. A deleted manifest is a veto, and is listed.
    """
    from datetime import UTC, datetime

    from resettle.output import printable
    from resettle.planfile import ties
    from resettle.planfile.verify import require_unexpired, verify_plan
    from resettle.planfile.wording import counted, scope

    reviewed = verify_plan(folder, read_policy(policy_file) if policy_file else None, unattended)
    plan, left = reviewed.plan, reviewed.left
    require_unexpired(plan, folder, datetime.now(UTC))
    surges = sum(move.action == "surge" for move in reviewed.approved)
    closed = {cordon.node for cordon in reviewed.cordons}
    lines = [
        f"The plan for {plan.cluster.name} is sound: {len(reviewed.approved)} to evict"
        + (f" ({surges} by surge)" if surges else "")
        + (f", {len(closed)} to cordon" if plan.cordons else "")
        + f", {len(reviewed.vetoed)} vetoed, {len(reviewed.dropped)} dropped. "
        f"It leaves {len(left.blocked)} of {counted(sum(plan.findings.values()), 'finding')}"
        f"{scope(plan)}. "
        f"It expires on {plan.expires_at.astimezone(UTC):%Y-%m-%d at %H:%M} UTC.",
        *(f"vetoed   {move.key}" for move in reviewed.vetoed),
        *(
            f"dropped  {one.key}, which {'waits for' if one.after else 'falls with'} a vetoed move"
            for one in reviewed.dropped
        ),
        *(f"open     node {one.node}" for one in plan.cordons if one.node not in closed),
        *(
            f"in use   node {node}, by {', '.join(f'{one.namespace}/{one.pod}' for one in pods)}"
            for node, pods in ties.remaining(left).items()
        ),
    ]
    if plan.until_empty:
        lines.insert(1, "It approves the nodes until they are empty. Its moves are a forecast.")
    click.echo("\n".join(map(printable, lines)))
