"""Options and output that several commands share."""

from __future__ import annotations

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from resettle.memory import collector_paused

if TYPE_CHECKING:
    from resettle.policy.model import Policy

PATH = click.Path(path_type=Path)

policy_option = click.option(
    "--policy",
    "policy_file",
    type=PATH,
    help="A DeschedulerPolicy, or a ready one such as hard-rules. Default: recommended.",
)
kept_policy_option = click.option(
    "--policy",
    "policy_file",
    type=PATH,
    help="The repository's policy. A plan that goes beyond it is refused.",
)
scheduler_option = click.option(
    "--scheduler-config",
    type=PATH,
    help="The cluster's KubeSchedulerConfiguration, or a ready one such as "
    "gke-optimize-utilization.",
)
kubeconfig_option = click.option(
    "--kubeconfig", type=PATH, help="Default: $KUBECONFIG, ~/.kube/config, then in-cluster."
)
context_option = click.option("--context", help="The kubeconfig context to use.")


def note(text: str) -> None:
    """Progress, on stderr."""
    from resettle.output import printable

    click.echo(printable(text, keep="\n"), err=True)


def warn(text: str) -> None:
    note(f"warning: {text}")


def read_policy(file: Path | None) -> Policy:
    """The policy in `file`, or `recommended`, with its warnings printed."""
    from resettle.policy.load import load_policy

    return load_policy(file, warn)


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """A command's objects are not searched afterwards either, nor when the process ends."""
    atexit.register(gc.freeze)
    with collector_paused():
        try:
            yield
        finally:
            gc.freeze()  # these two make them old
            gc.unfreeze()
