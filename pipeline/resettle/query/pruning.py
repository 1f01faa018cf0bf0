"""Which tables a query reads, and of which snapshots, from DuckDB's own parse of it.

A WHERE condition on nothing but `cluster` and `taken_at` is tried on the list of snapshots, which
takes no file to be opened. Whatever is not understood here prunes nothing.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import duckdb

from resettle.query.sources import Key

Node = dict[str, Any]

LISTING = "snapshots"
_KEY_COLUMNS = {"cluster", "taken_at"}
_PROBE = f"SELECT cluster, taken_at FROM (SELECT cluster, taken_at FROM {LISTING}) AS probe"
_VOLATILE = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "nextval", "currval"}


def snapshots_read(
    connection: duckdb.DuckDBPyConnection, sql: str, parameters: Mapping[str, object]
) -> dict[str, set[Key] | None] | None:
    """Each name read, to the snapshots that can matter (None: all). None unless it is a SELECT."""
    tree = _parse(connection, sql)
    if tree["error"]:
        return None
    nodes = list(_walk(tree))
    ctes = {
        entry["key"].lower() for node in nodes for entry in node.get("cte_map", {}).get("map", ())
    }
    kept: dict[int, set[Key]] = {}
    for table, condition in () if LISTING in ctes else _filters(nodes):
        passing = _passing(connection, _alias(table), condition, parameters)
        if passing is not None:
            kept[id(table)] = kept.get(id(table), passing) & passing
    read: dict[str, set[Key] | None] = {}
    for table in _tables(nodes):
        name, keys = table["table_name"].lower(), kept.get(id(table))
        before = read.get(name, set())
        read[name] = None if before is None or keys is None else before | keys
    return read


def has_star(connection: duckdb.DuckDBPyConnection, sql: str) -> bool:
    """Whether it selects columns without naming them."""
    return any(node.get("class") == "STAR" for node in _walk(_parse(connection, sql)))


def _parse(connection: duckdb.DuckDBPyConnection, sql: str) -> Node:
    ((text,),) = connection.execute("SELECT json_serialize_sql($1)", [sql]).fetchall()
    try:
        tree: Node = json.loads(text)
    except (ValueError, RecursionError):
        return {"error": True}
    return tree


def _walk(root: object) -> Iterator[Node]:
    pending = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            pending.extend(item.values())
        elif isinstance(item, list):
            pending.extend(item)


def _tables(nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if node.get("type") == "BASE_TABLE"]


def _alias(table: Node) -> str:
    return str(table["alias"] or table["table_name"])


def _filters(nodes: list[Node]) -> Iterator[tuple[Node, Node]]:
    """Each table, with each condition that its rows must meet to matter to the result."""
    for node in nodes:
        if node.get("type") == "SELECT_NODE" and node["where_clause"] and not node["sample"]:
            for condition in _conjuncts(node["where_clause"]):
                columns = [
                    each["column_names"] for each in _walk(condition) if "column_names" in each
                ]
                is_unqualified = all(len(column) == 1 for column in columns)
                for table in _filtered_tables(node["from_table"], is_unqualified):
                    yield table, condition


def _filtered_tables(source: Node, is_unqualified: bool) -> Iterator[Node]:
    """The tables for which filtering before the join is the same as filtering after it."""
    if source["sample"] or source.get("column_name_alias"):
        return
    if source["type"] == "BASE_TABLE":
        yield source
    elif source["type"] == "JOIN" and not source["alias"]:
        is_plain = source["ref_type"] in ("REGULAR", "CROSS", "NATURAL")
        if not is_plain or source["join_type"] not in ("INNER", "LEFT", "SEMI", "ANTI"):
            return
        yield from _filtered_tables(source["left"], is_unqualified)
        # After USING, a bare `cluster` is the left side's, and only equal rows of the right match.
        is_paired = {column.lower() for column in source["using_columns"]} >= _KEY_COLUMNS
        if source["join_type"] == "INNER" or (is_paired and is_unqualified):
            yield from _filtered_tables(source["right"], is_unqualified)


def _conjuncts(condition: Node) -> Iterator[Node]:
    if condition["type"] == "CONJUNCTION_AND":
        for child in condition["children"]:
            yield from _conjuncts(child)
    else:
        yield condition


def _may_be_on_keys(condition: Node, alias: str) -> bool:
    """Rules out what the probe would answer wrongly. It refuses other columns by itself."""
    nodes = list(_walk(condition))
    columns = {node["column_names"][-1].lower() for node in nodes if "column_names" in node}
    return (
        bool(columns & _KEY_COLUMNS)
        and alias.lower() not in columns
        and all(table["table_name"].lower() == LISTING for table in _tables(nodes))
        and not any(
            node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
            or node.get("type") == "TABLE_FUNCTION"
            or node.get("sample")
            or node.get("function_name", "").lower() in _VOLATILE
            for node in nodes
        )
    )


def _passing(
    connection: duckdb.DuckDBPyConnection,
    alias: str,
    condition: Node,
    parameters: Mapping[str, object],
) -> set[Key] | None:
    if not _may_be_on_keys(condition, alias):
        return None
    probe = _parse(connection, _PROBE)
    select = probe["statements"][0]["node"]
    select["from_table"]["alias"], select["where_clause"] = alias, condition
    used = {node["identifier"] for node in _walk(condition) if node.get("class") == "PARAMETER"}
    try:
        rewritten = connection.execute("SELECT json_deserialize_sql($1)", [json.dumps(probe)])
        ((sql,),) = rewritten.fetchall()
        values = {name: value for name, value in parameters.items() if name in used}
        return set(connection.execute(sql, values).fetchall())
    except duckdb.Error:
        return None
