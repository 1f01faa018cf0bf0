"""The guides stay true.

A `console` block is run on the example clusters, and must print what it shows, where `...` stands
for any text. A `yaml` block that starts with a file's name is saved under it. An `sh` block needs
a cluster or a forge, so only the commands and options of its `resettle` lines are checked.
"""

import re
import shlex
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from resettle.cli import main
from resettle.demo import write_examples

ROOT = Path(__file__).parents[2]
GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))
BLOCK = re.compile(r"^```(console|yaml|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands(block):
    """Each command's words, and the text under it."""
    for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        line, _, shown = step.partition("\n")
        yield shlex.split(line, comments=True), shown


def output_of(words):
    match words:
        case ["resettle", *arguments]:
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            return result.output, result.exit_code
        case ["cat", file]:
            return Path(file).read_text(encoding="utf-8"), 0
        case ["rm", file]:
            Path(file).unlink()
            return "", 0
    pytest.fail(f"cannot run {words}")


def play(block):
    code = 0
    for words, shown in commands(block):
        if words == ["echo", "$?"]:
            printed, code = str(code), 0
        else:
            assert code == 0, f"the command before {words} failed"
            printed, code = output_of(words)
        parts = (re.escape(" ".join(part.split())) for part in shown.split("..."))
        is_shown = re.fullmatch(".*".join(parts), " ".join(printed.split()))
        assert is_shown, f"$ {shlex.join(words)}\n{printed}"
    assert code == 0, block


def parse(block):
    for line in re.findall(
        r"(?:^|\| |run: )resettle (.*)", block.replace("\\\n", ""), re.MULTILINE
    ):
        command, arguments = main, shlex.split(line.partition(" > ")[0], comments=True)
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), arguments.pop(0))
        command.make_context("resettle", arguments)


@pytest.mark.parametrize("page", [ROOT / "README.md", *GUIDES], ids=lambda page: page.name)
def test_the_commands_do_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_examples(Path("resettle-demo"))
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    assert blocks
    for language, block in blocks:
        if language == "console":
            play(block)
        elif named := re.match(r"# (\S+\.yaml)\n", block):
            Path(named[1]).write_text(block, encoding="utf-8")
        else:
            parse(block)


@pytest.mark.parametrize("page", [ROOT / "README.md", *GUIDES], ids=lambda page: page.name)
def test_each_link_leads_to_a_page_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"]({page}" not in readme] == []
