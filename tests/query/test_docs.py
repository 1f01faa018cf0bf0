"""The examples in the docs run, and find something."""

import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest

from tests.query.fleet import query, run

ROOT = Path(__file__).parents[2]
OWN_PAGES = [ROOT / "docs/reference" / name for name in ("sql.md", "store.md", "simulate.md")]


def blocks(language, pages):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in pages
        for number, block in enumerate(pattern.findall(page.read_text(encoding="utf-8")))
    ]


@pytest.fixture
def workplace(shop_folder, own_store, tmp_path, monkeypatch):
    """A folder with the `snapshot` and the `store` that the docs speak of."""
    shutil.copytree(shop_folder, tmp_path / "snapshot")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "sql", blocks("sql", [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))])
)
def test_sql(sql, shop_folder, fleet_store):
    assert query(fleet_store, "--with", shop_folder, sql)


@pytest.mark.parametrize("commands", blocks("sh", OWN_PAGES))
def test_commands(commands, workplace):
    for line in commands.splitlines():
        program, *arguments = shlex.split(line)
        assert program == "resettle"
        printed = run(*arguments).output
        assert (
            Path(arguments[arguments.index("--out") + 1]).exists() if "--out" in line else printed
        )


@pytest.mark.parametrize("code", blocks("python", OWN_PAGES))
def test_python(code, workplace):
    names = {}
    exec(code, names)
    frames = [value for value in names.values() if isinstance(value, pl.DataFrame)]
    assert frames
    assert not any(frame.is_empty() for frame in frames)


def test_the_rule_and_its_policy(shop_folder, tmp_path):
    (policy,) = blocks("yaml", OWN_PAGES)
    (sql,) = [each for each in blocks("sql", OWN_PAGES) if "AS reason" in each.values[0]]
    (tmp_path / "policy.yaml").write_text(policy.values[0])
    (tmp_path / "old-nodes.sql").write_text(sql.values[0])
    asked = "SELECT message FROM findings WHERE pod = 'web-3' AND message LIKE 'old-nodes%'"
    assert query(shop_folder, asked, "--policy", tmp_path / "policy.yaml") == [
        ("old-nodes: runs on b1, which is over 12 hours old",)
    ]
