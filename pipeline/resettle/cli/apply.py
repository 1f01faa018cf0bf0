from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from resettle.apply.options import OWN_NAMESPACE, Options
from resettle.cli.common import (
    PATH,
    context_option,
    kept_policy_option,
    kubeconfig_option,
    note,
    read_policy,
    warn,
)
from resettle.errors import InputError

if TYPE_CHECKING:
    from resettle.apply.metrics import MetricsFile
    from resettle.apply.run import Applier

_DAY = 24 * 3600
_SECONDS = click.FloatRange(min=0, max=7 * _DAY)
_PACE = ("rate", "concurrency", "ready_seconds", "budget_seconds")


def _tuning(flag: str, field: str, kind: Any, unit: str, text: str) -> Callable[[Any], Any]:
    source = "the policy's resettle.pace, else " if field in _PACE else ""
    text = f"{text} Default: {source}{getattr(Options, field):g}."
    return click.option(flag, field, type=kind, metavar=unit, help=text)


def _metrics(_: click.Context, __: click.Parameter, path: Path | None) -> MetricsFile | None:
    from resettle.apply.metrics import MetricsFile

    return MetricsFile(path) if path else None


_OPTIONS = (
    kubeconfig_option,
    context_option,
    kept_policy_option,
    click.option(
        "--unattended",
        is_flag=True,
        help="Nobody reviewed the plan, so make only the moves that resettle.autoMerge calls safe "
        "on the cluster as it is. Needs --policy.",
    ),
    click.option(
        "--dry-run", is_flag=True, help="Say what would happen, and write nothing at all."
    ),
    click.option(
        "--metrics-file",
        type=PATH,
        callback=_metrics,
        help="Write the outcome here as Prometheus text.",
    ),
    _tuning("--rate", "rate", click.FloatRange(min=0.001), "N", "Eviction requests a second."),
    _tuning(
        "--concurrency", "concurrency", click.IntRange(min=1), "N", "Pods on the move at once."
    ),
    _tuning("--ready-timeout", "ready_seconds", _SECONDS, "SECONDS", "Wait for a replacement."),
    _tuning("--budget-timeout", "budget_seconds", _SECONDS, "SECONDS", "Wait for a budget."),
    _tuning(
        "--drain-timeout",
        "drain_seconds",
        _SECONDS,
        "SECONDS",
        "Wait for a Job or rollout that holds up a drain.",
    ),
    click.option(
        "--nodes-at-a-time",
        type=click.IntRange(min=1),
        metavar="N",
        help="Empty fewer nodes at once than an --until-empty plan allows.",
    ),
    _tuning("--api-timeout", "api_seconds", _SECONDS, "SECONDS", "Wait for a failing API server."),
    _tuning("--lease-timeout", "lease_wait_seconds", _SECONDS, "SECONDS", "Wait for the Lease."),
    _tuning("--grace-period", "grace_seconds", _SECONDS, "SECONDS", "Undo after a signal."),
    _tuning(
        "--lease-duration",
        "lease_seconds",
        click.IntRange(min=1, max=_DAY),
        "SECONDS",
        "How long the Lease outlives a killed applier.",
    ),
    click.option(
        "--lease-namespace",
        metavar="NAME",
        help=f"Beside kube-system, for the Lease and the pause flag. Default: {OWN_NAMESPACE}.",
    ),
)


def apply_options(function: Callable[..., None]) -> Callable[..., None]:
    """The flags that `apply_plan` takes."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


@click.command("apply")
@click.argument("folder", metavar="PLAN", type=PATH)
@click.option(
    "--call-off", is_flag=True, help="End the plan's drain for good, and lift the cordons it made."
)
@apply_options
def command(folder: Path, **flags: Any) -> None:
    """Carry out a reviewed plan.

    Each move is judged again on the cluster as it is now, and skipped if it is no longer
    needed or safe. The outcome goes to PLAN/receipt.json. After any interruption, run it again.

    \b
    To halt it from the cluster:
      kubectl annotate namespace kube-system resettle.io/paused=REASON
    """
    apply_plan(folder, **flags)


def apply_plan(
    folder: Path,
    policy_file: Path | None,
    dry_run: bool,
    metrics_file: MetricsFile | None,
    call_off: bool = False,
    unattended: bool = False,
    **flags: Any,
) -> None:
    from resettle.apply.dry_run import preview
    from resettle.apply.run import Run
    from resettle.apply.summary import print_previews, print_receipt
    from resettle.planfile.harm import harms
    from resettle.planfile.verify import verify_plan

    if call_off and dry_run:
        raise InputError("--call-off has no dry run; leave out one of the two flags")
    try:
        kept = read_policy(policy_file) if policy_file else None
        reviewed = verify_plan(folder, kept, unattended)
    except InputError:
        if not dry_run:  # what a killed applier has left does not wait for a sound plan
            applier_of(**flags).clean_up()
        raise
    pace = reviewed.policy.settings.pace
    flags |= {field: getattr(pace, field) for field in _PACE if flags.get(field) is None}
    run = Run(applier_of(**flags), reviewed, folder)
    if dry_run:
        if metrics_file:
            warn("a dry run writes nothing, so --metrics-file is ignored")
        print_previews(previews := preview(run))
        for harm in harms(each.move for each in previews if each.move):
            warn(harm)
    else:
        run.apply(metrics_file, print_receipt, call_off)


def applier_of(kubeconfig: Path | None, context: str | None, **tuning: Any) -> Applier:
    from resettle.apply.run import Applier

    tuning.pop("unattended", None)  # which bears on a plan
    options = Options(**{field: value for field, value in tuning.items() if value is not None})
    return Applier(kubeconfig, context, options, _carefree(note), _carefree(warn))


def _carefree(say: Callable[[str], None]) -> Callable[[str], None]:
    """A reader that leaves, as `head` does, must not stop the run half way."""

    def try_to_say(text: str) -> None:
        with suppress(BrokenPipeError):
            say(text)

    return try_to_say
