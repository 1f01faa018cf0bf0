"""Putting rows into a snapshot's tables, in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from resettle.snapshot.arrow import table_of
from resettle.snapshot.rows import TABLES
from resettle.sql.database import Database

_KEYS = {
    "pods": "uid",
    "owners": "uid",
    "pod_specs": "spec_id",
    "namespaces": "name",
    "priority_classes": "name",
    "limit_range_refusals": "pod_uid",
}


def with_rows(database: Database, given: Mapping[str, Sequence[Any]]) -> Database:
    """Each row takes the place of those with its key, which is mostly its namespace and name."""
    tables = {}
    for name, rows in given.items():
        if rows:
            database.connection.register("given", table_of(TABLES[name], rows))
            key = _KEYS.get(name, "namespace, name")
            merged = f"FROM {name} ANTI JOIN given USING ({key}) UNION ALL BY NAME FROM given"
            tables[name] = database.table(merged)
    snapshot = replace(database.snapshot, tables={**database.snapshot.tables, **tables})
    return database.over(snapshot) if tables else database
