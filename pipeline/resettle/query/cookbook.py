"""The ready questions of queries/cookbook/.

A recipe's header is its question, then any notes, and may hold these lines:

    -- Caveat: what its answer does not show, which is printed with it
    --   and may go on in indented lines
    -- Reads: the last 2 snapshots of each cluster
    -- $name = default: what it means

A parameter named zone, node, namespace or cluster is a glob, which must match one.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from resettle.check.selection import nearest
from resettle.errors import InputError
from resettle.output import FOR_PEOPLE
from resettle.query.session import Session, suggestion
from resettle.shipped import shipped

_READS = re.compile(r"^-- Reads: the last (\d+ )?snapshots? of each cluster", re.MULTILINE)
_PARAMETER = re.compile(r"^-- \$(\w+) = (\S*): ", re.MULTILINE)
_CAVEAT = re.compile(r"^-- Caveat: (.*(?:\n--   .*)*)", re.MULTILINE)
_GLOBBED = {
    "zone": "SELECT zone AS name FROM node_utilization WHERE zone IS NOT NULL",
    "node": "SELECT name FROM nodes",
    "namespace": "SELECT namespace AS name FROM workloads UNION SELECT name FROM namespaces",
    "cluster": "SELECT cluster AS name FROM snapshots",
}


@dataclass(frozen=True)
class Recipe:
    name: str
    sql: str

    @property
    def question(self) -> str:
        return self.sql.splitlines()[0].removeprefix("-- ")

    @property
    def last(self) -> int | None:
        """How many of each cluster's snapshots it is about. None: all."""
        reads = _READS.search(self.sql)
        return int(reads[1] or 1) if reads else None

    @property
    def defaults(self) -> dict[str, str]:
        return dict(_PARAMETER.findall(self.sql))

    @property
    def caveat(self) -> str | None:
        caveat = _CAVEAT.search(self.sql)
        return caveat[1].replace("\n--  ", "") if caveat else None

    def parameters(
        self, session: Session, given: Mapping[str, object], style: str | None = None
    ) -> dict[str, object]:
        """With the defaults. In a `style` for people, a recipe that has a summary gives it."""
        if unknown := sorted(set(given) - set(self.defaults)):
            takes = ", ".join(self.defaults) or "none"
            raise InputError(f"{self.name} has no parameter {unknown[0]!r}; it takes: {takes}")
        for noun in sorted(given.keys() & _GLOBBED.keys()):
            _require_match(session, noun, str(given[noun]))
        is_summed = "summary" in self.defaults and style in FOR_PEOPLE
        return {**self.defaults, **({"summary": True} if is_summed else {}), **given}


def _require_match(session: Session, noun: str, glob: str) -> None:
    """An empty answer about something that is not there would read as good news."""
    names = f"SELECT DISTINCT name FROM ({_GLOBBED[noun]})"
    if not session.values(f"{names} WHERE name GLOB $1", glob):
        raise InputError(f"{noun}={glob} matches no {noun}; {nearest(glob, session.values(names))}")


@cache
def recipes() -> dict[str, Recipe]:
    files = sorted((shipped("queries") / "cookbook").glob("*.sql"))
    return {file.stem: Recipe(file.stem, file.read_text(encoding="utf-8")) for file in files}


def recipe(name: str) -> Recipe:
    if found := recipes().get(name.replace("_", "-")):
        return found
    raise InputError(f"the cookbook has no recipe {name!r}; {suggestion(name, recipes())}")


def parse_parameters(pairs: Iterable[str]) -> dict[str, str]:
    """From NAME=VALUE. DuckDB reads each value as it would a quoted literal in that place."""
    parameters = {}
    for pair in pairs:
        name, equals, value = pair.removeprefix("$").partition("=")
        if not equals or not re.fullmatch(r"\w+", name):
            raise InputError(f"the parameter {pair!r} is not of the form NAME=VALUE")
        parameters[name] = value
    return parameters
