"""The long run: python -m tests.differential"""

import math
import sys

import click

from tests.differential.compare import PROBES_PER_WORLD, run


@click.command()
@click.option("--cases", default=2000, type=click.IntRange(1), help="Rounded up to whole worlds.")
@click.option("--seed", default=0, help="The first world's seed. The others count up from it.")
def main(cases, seed):
    """Put random pods to kube-scheduler and to the model, and exit 1 if they disagree."""

    def progress(done, tally):
        so_far = f"{tally.cases} cases, {len(tally.disagreements)} disagreements"
        click.echo(f"seed {done}: {so_far}", err=True)

    tally = run(range(seed, seed + math.ceil(cases / PROBES_PER_WORLD)), progress)
    click.echo(tally.report())
    if untested := tally.untested():
        click.echo(f"Too few cases to test {', '.join(untested)}.")
    sys.exit(1 if tally.disagreements or untested else 0)


main()
