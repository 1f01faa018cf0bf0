"""Opening DuckDB."""

from collections.abc import Hashable
from functools import cache

import duckdb

from resettle.sql import catalog


def connect() -> duckdb.DuckDBPyConnection:
    """An in-memory database with the macros. It fetches no extension, and reads no Python name."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
    )
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection.execute(catalog.macros())


_for_macros = cache(connect)


@cache
def holds(macro: str, *arguments: Hashable) -> bool:
    """What a macro says of these values, for code that has no snapshot at hand."""
    with _for_macros().cursor() as cursor:
        call = f"SELECT {macro}({', '.join('?' * len(arguments))})"
        return cursor.execute(call, arguments).fetchone() == (True,)
