"""resettle policy"""

from pathlib import Path

import click

from resettle.cli.common import PATH, read_policy


@click.group("policy")
def command() -> None:
    """Check or convert a policy."""


@command.command()
@click.argument("file", type=PATH, required=False)
@click.option(
    "--convert", is_flag=True, help="Print it as plain v1alpha2, with all that it extends."
)
def check(file: Path | None, convert: bool) -> None:
    """Say what the policy in FILE will do, or what is wrong with it.

    FILE holds a DeschedulerPolicy: bare, or in a ConfigMap, Helm values, a Flux HelmRelease or an
    Argo CD Application. It may also name a ready policy. Without FILE, this shows `recommended`.

    \b
    resettle policy check hard-rules
    resettle policy check values.yaml
    resettle policy check values.yaml --convert > policy.yaml
    """
    from resettle.output import printable
    from resettle.policy.convert import to_yaml
    from resettle.policy.describe import describe, unlike_upstream

    policy = read_policy(file)
    if convert:
        click.echo(to_yaml(policy), nl=False)
    else:
        lines = list(describe(policy))
        if drains := policy.drains:
            lines += ["", "For drains", *(f"  {line}".rstrip() for line in describe(drains))]
        lines += unlike_upstream(policy.settings)
        if own := {name: load() for name, load in policy.clusters.items()}:
            lines += ["", f"These clusters have a sound policy of their own: {', '.join(own)}"]
        click.echo(printable("\n".join(lines), keep="\n"))


@command.command()
def schema() -> None:
    """Print the JSON Schema of a policy, for editors."""
    from resettle.policy.schema import schema_text

    click.echo(schema_text(), nl=False)
