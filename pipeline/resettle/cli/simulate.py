"""resettle simulate"""

import re
from pathlib import Path

import click

from resettle.cli.check import FINDINGS_EXIT_CODE, namespace_options, style_option
from resettle.cli.common import (
    PATH,
    policy_option,
    read_policy,
    scheduler_option,
    warn,
    without_cycle_collection,
)

_NODES = "NODE|SELECTOR"


def _counts(_: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for pair in pairs:
        given = re.fullmatch(r"(.+)=([0-9]{1,9})", pair)
        if not given:
            raise click.BadParameter(f"{pair!r} is not of the form {option.metavar}")
        earlier = counts.get(given[1], 0) if option.name == "add" else 0
        counts[given[1]] = earlier + int(given[2])
    return counts


@click.command("simulate")
@click.argument("snapshot", type=PATH)
@click.option(
    "--lose", multiple=True, metavar=_NODES, help="These stop answering, but stay listed."
)
@click.option("--remove", multiple=True, metavar=_NODES, help="These leave the cluster.")
@click.option(
    "--add", multiple=True, metavar="NODE=COUNT", callback=_counts, help="Add nodes like this one."
)
@click.option(
    "--scale",
    multiple=True,
    metavar="NAMESPACE/WORKLOAD=N",
    callback=_counts,
    help="Give it this many replicas.",
)
@click.option(
    "--lose-each",
    metavar="LABEL",
    help="Lose each value of a node label in turn, and rank them. Also takes `zone` and `node`.",
)
@click.option("--peak", is_flag=True, help="Put all that an HPA or KEDA scales at its maximum.")
@click.option("--no-new-nodes", is_flag=True, help="Ask while no node group can get a node.")
@click.option("--plan", type=PATH, help="Ask of the cluster as this plan would leave it.")
@click.option(
    "--manifests",
    multiple=True,
    type=PATH,
    help="Deploy these first: a file, a folder, or - for standard input. "
    "-n then gives the namespace of the objects that name none.",
)
@click.option("--only-new", is_flag=True, help="Report only what the change makes worse.")
@click.option(
    "--annotate",
    is_flag=True,
    help="Also write the findings on manifests to stderr, as GitHub annotations.",
)
@policy_option
@scheduler_option
@namespace_options
@style_option
@click.option(
    "--fail-on-findings",
    is_flag=True,
    help="Exit 3 if a workload goes dark, falls below its budget or ends with pods missing, "
    "or if a manifest has a finding.",
)
def command(
    snapshot: Path,
    lose: tuple[str, ...],
    remove: tuple[str, ...],
    add: dict[str, int],
    scale: dict[str, int],
    lose_each: str | None,
    peak: bool,
    no_new_nodes: bool,
    plan: Path | None,
    manifests: tuple[Path, ...],
    only_new: bool,
    annotate: bool,
    policy_file: Path | None,
    scheduler_config: Path | None,
    namespaces: tuple[str, ...],
    namespace_selector: str | None,
    style: str,
    fail_on_findings: bool,
) -> None:
    """Ask what if: lose, remove or add nodes, scale workloads, or deploy manifests.

    The changes can be repeated and combined. They are made in memory, and no plan is written.
    """
    from resettle.check.findings import read_caveats
    from resettle.check.selection import chosen_namespaces
    from resettle.planfile.verify import verify_plan
    from resettle.policy.scheduler.load import load_scheduler_config
    from resettle.simulate.listing import print_outcomes
    from resettle.simulate.run import Question, after_plan, new_findings, simulate
    from resettle.snapshot.folder import open_snapshot
    from resettle.sql.database import Database

    if manifests and (namespaces[1:] or namespace_selector is not None):
        raise click.UsageError("with --manifests, give at most one -n and no --namespace-selector")
    if annotate and not manifests:
        raise click.UsageError("--annotate needs --manifests")
    if only_new and not (manifests or plan or remove or add or scale):
        raise click.UsageError("--only-new needs --manifests, --plan, --remove, --add or --scale")
    scheduler = load_scheduler_config(scheduler_config, warn)
    database = Database(open_snapshot(snapshot), read_policy(policy_file), scheduler)
    question = Question(lose, remove, add, scale, lose_each, peak, no_new_nodes)
    with without_cycle_collection():
        asked = after_plan(database, verify_plan(plan)) if plan else database
        if manifests:
            from resettle.manifests.judge import judge, staleness, unrecorded
            from resettle.manifests.listing import annotations, print_verdict
            from resettle.manifests.reading import read_manifests

            given = read_manifests(manifests, namespaces[0] if namespaces else "default", warn)
            verdict = judge(asked, given, question, only_new=only_new)
            print_verdict(verdict, given.passed_over, style)
            for line in annotations(verdict) if annotate else ():
                click.echo(line, err=True)
            for message in (*unrecorded(database), *staleness(database)):
                warn(message)
            has_findings = verdict.has_failed
        else:
            outcomes = simulate(
                asked, question, chosen_namespaces(database, namespaces, namespace_selector)
            )
            if only_new:
                outcomes = new_findings(database, question, outcomes)
            print_outcomes(asked, outcomes, style, is_ranking=lose_each is not None)
            has_findings = any(outcome.total("is_finding") for outcome in outcomes)
    topics = ["moves", "placement", "attachments", *([] if no_new_nodes else ["new nodes"])]
    for message in read_caveats(database, *topics):
        warn(message)
    if fail_on_findings and has_findings:
        raise SystemExit(FINDINGS_EXIT_CODE)
