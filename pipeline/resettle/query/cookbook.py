"""The ready questions of queries/cookbook/.

A recipe's header is its question, then any notes, and may hold these lines:

    -- Reads: the last 2 snapshots of each cluster
    -- $name = default: what it means
"""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from resettle.errors import InputError
from resettle.shipped import shipped

_READS = re.compile(r"^-- Reads: the last (\d+ )?snapshots? of each cluster", re.MULTILINE)
_PARAMETER = re.compile(r"^-- \$(\w+) = (\S*): ", re.MULTILINE)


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

    def parameters(self, given: Mapping[str, object]) -> dict[str, object]:
        if unknown := sorted(set(given) - set(self.defaults)):
            takes = ", ".join(self.defaults) or "none"
            raise InputError(f"{self.name} has no parameter {unknown[0]!r}; it takes: {takes}")
        return {**self.defaults, **given}


@cache
def recipes() -> dict[str, Recipe]:
    files = sorted((shipped("queries") / "cookbook").glob("*.sql"))
    return {file.stem: Recipe(file.stem, file.read_text(encoding="utf-8")) for file in files}


def recipe(name: str) -> Recipe:
    if found := recipes().get(name.replace("_", "-")):
        return found
    close = difflib.get_close_matches(name, recipes(), n=1)
    hint = f"did you mean {close[0]}?" if close else "`resettle query --list` shows them all"
    raise InputError(f"the cookbook has no recipe {name!r}; {hint}")


def parse_parameters(pairs: Iterable[str]) -> dict[str, str]:
    """From NAME=VALUE. DuckDB reads each value as it would a quoted literal in that place."""
    parameters = {}
    for pair in pairs:
        name, equals, value = pair.removeprefix("$").partition("=")
        if not equals or not re.fullmatch(r"\w+", name):
            raise InputError(f"the parameter {pair!r} is not of the form NAME=VALUE")
        parameters[name] = value
    return parameters
