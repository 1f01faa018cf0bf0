"""The command line. A command's module imports its stage only when it runs."""

import importlib
import os
import sys

import click

from resettle import __version__
from resettle.cli.common import note
from resettle.errors import ResettleError
from resettle.signals import end_on_sigterm

COMMANDS = (
    "demo",
    "init",
    "export",
    "check",
    "plan",
    "explain",
    "simulate",
    "advise",
    "propose",
    "verify",
    "apply",
    "gitops",
    "query",
    "report",
    "store",
    "policy",
)


class _Commands(click.Group):
    """Finds each command as `command` in the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"resettle.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except ResettleError as error:
            note(f"error: {error}")
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            # The reader left, as `head` does. Python would complain again when it flushes.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="resettle")
def main() -> None:
    """Find pods that break their placement rules, and mend them with reviewed evictions."""
    end_on_sigterm()
