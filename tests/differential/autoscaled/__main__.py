"""The long runs under a real autoscaler: python -m tests.differential.autoscaled"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import click

from tests.differential.autoscaled import growth, held, retirement
from tests.support.autoscalers import AUTOSCALERS

RUNS = {"growth": growth.judge, "held": held.judge, "retirement": retirement.judge}
LEAST_AGREEMENT = 0.95


@click.command()
@click.argument("run", type=click.Choice(RUNS))
@click.argument("autoscaler", type=click.Choice(AUTOSCALERS))
@click.option("--clusters", default=6, type=click.IntRange(1), help="How many to play.")
@click.option("--seed", default=0, help="The first cluster's seed. The others count up from it.")
@click.option("--keep", type=Path, help="Keep the records here, and use those that it has.")
def main(run, autoscaler, clusters, seed, keep):
    """Set the model against a real autoscaler, and exit 1 if they agree too seldom."""
    tally = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for each in range(seed, seed + clusters):
            folder = Path(keep or scratch, f"{run}-{autoscaler}-{each}")
            for case, verdict, details in RUNS[run](autoscaler, each, folder):
                tally[verdict] += 1
                if not verdict.startswith("agreed"):
                    click.echo("\n    ".join([f"seed {each}, {case}: {verdict}", *details]))
    for verdict, count in tally.most_common():
        click.echo(f"{count:5} {verdict}")
    agreed = sum(count for verdict, count in tally.items() if verdict.startswith("agreed"))
    sys.exit(int(agreed < LEAST_AGREEMENT * tally.total() or growth.NO_NODE_CAME in tally))


main()
