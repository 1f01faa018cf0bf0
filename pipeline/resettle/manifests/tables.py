"""Taking rows from a snapshot's tables, and putting others in, in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from resettle.snapshot.arrow import table_of
from resettle.snapshot.rows import TABLES
from resettle.sql.database import Database

_Row = TypeVar("_Row")
_KEYS = {
    "nodes": "name",
    "pods": "uid",
    "owners": "uid",
    "pod_specs": "spec_id",
    "limit_range_refusals": "pod_uid",
}


def fetch(database: Database, kind: type[_Row], text: str, *parameters: object) -> list[_Row]:
    """Rows of a snapshot's table, as the structs that they were written from."""
    result = database.sql(text, parameters)
    names = [column[0] for column in result.description]
    found: list[dict[str, Any]] = [dict(zip(names, row, strict=True)) for row in result.fetchall()]
    return [msgspec.convert(row, kind) for row in found]


def with_rows(database: Database, given: Mapping[str, Sequence[Any]]) -> Database:
    """Each row takes the place of those with its key, which is mostly its namespace and name."""
    tables = {}
    for name, rows in given.items():
        if rows:
            database.connection.register("given", table_of(TABLES[name], rows))
            key = _KEYS.get(name, "namespace, name" if hasattr(rows[0], "namespace") else "name")
            merged = f"FROM {name} ANTI JOIN given USING ({key}) UNION ALL BY NAME FROM given"
            tables[name] = database.table(merged)
    snapshot = replace(database.snapshot, tables={**database.snapshot.tables, **tables})
    return database.over(snapshot) if tables else database
