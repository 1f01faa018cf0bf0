import shlex
from pathlib import Path

import click

from resettle.cli import check, export, plan, report, simulate
from resettle.cli.common import PATH, note


@click.command("demo")
@click.option(
    "--out", type=PATH, default="resettle-demo", show_default=True, help="The folder to work in."
)
@click.pass_context
def command(context: click.Context, out: Path) -> None:
    """Try resettle on an example cluster: check it, lose a zone, plan, and draw the page."""
    from resettle.demo import write_examples
    from resettle.demo.terminal import show_report
    from resettle.planfile.folder import REPORT_FILE

    dump, snapshot, planned = write_examples(out), out / "snapshot", out / "plan"
    page = out / "report.html"

    def run(purpose: str, step: click.Command, *arguments: object) -> None:
        words = [str(argument) for argument in arguments]
        note(f"\n# {purpose}\n$ resettle {step.name} {shlex.join(words)}")
        with step.make_context(step.name, words, context) as inner:
            step.invoke(inner)

    source = ("--from", dump, "--cluster", "demo")
    run("Take a snapshot of a small shop.", export.command, *source, "--out", snapshot)
    run("Which placement rules are broken?", check.command, snapshot)
    run("What if a zone is lost?", simulate.command, snapshot, "--lose-each", "zone")
    run("Plan the fewest moves that mend it.", plan.command, snapshot, "--out", planned)
    note("\n# The pull request would say this.")
    show_report((planned / REPORT_FILE).read_text(encoding="utf-8"))
    run("Draw all that as a page.", report.command, snapshot, "--plan", planned, "--out", page)
    folder = shlex.quote(str(snapshot))
    note(
        f"\nOpen {page.absolute().as_uri()} in a browser, and try next:\n"
        f"  resettle explain {folder} shop/search\n"
        f"  resettle advise {folder} --out {shlex.quote(str(out / 'advice'))}\n"
        f"  resettle query {folder} 'FROM spread_skew'"
    )
