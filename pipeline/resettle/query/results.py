"""Where a result goes: the terminal, a file of rows, or a DuckDB file of the views."""

from collections.abc import Iterator
from pathlib import Path

import duckdb

from resettle.errors import InputError
from resettle.files import whole_file
from resettle.output import Row, distinct_names, print_rows, render_rows
from resettle.query.reference import public_entries
from resettle.query.session import RECEIPTS, Session
from resettle.snapshot.rows import TABLES

_BATCH_ROWS = 10_000


def _rows(result: duckdb.DuckDBPyRelation) -> Iterator[Row]:
    """Fetches the first rows at once, so that a query that fails prints nothing."""
    first = result.fetchmany(_BATCH_ROWS)

    def every(batch: list[tuple[object, ...]]) -> Iterator[Row]:
        while batch:
            yield from batch
            batch = result.fetchmany(_BATCH_ROWS)

    return every(first)


def print_result(result: duckdb.DuckDBPyRelation, style: str) -> None:
    print_rows(result.columns, _rows(result), style)


def write_result(result: duckdb.DuckDBPyRelation, style: str, file: Path) -> None:
    with whole_file(file) as scratch:
        if style == "parquet":
            _write_parquet(result, scratch)
        else:
            with scratch.open("w", encoding="utf-8", newline="") as stream:
                stream.writelines(render_rows(result.columns, _rows(result), style))


def _write_parquet(result: duckdb.DuckDBPyRelation, file: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    reader, names = result.to_arrow_reader(), distinct_names(result.columns)
    schema = pa.schema(zip(names, reader.schema.types, strict=True))
    with file.open("wb") as stream, pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        for batch in reader:
            writer.write_batch(batch.rename_columns(names))


def _literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def _require_database_or_nothing(file: Path) -> None:
    try:
        with file.open("rb") as stream:
            head = stream.read(12)
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"{file}: cannot replace it: {error.strerror}") from error
    if head and head[8:] != b"DUCK":
        raise InputError(f"{file}: exists and is not a DuckDB file; choose another path")
    if file.with_name(f"{file.name}.wal").exists():
        raise InputError(f"{file}: is open in another client, or was not closed; close it first")


def write_database(session: Session, file: Path) -> list[str]:
    """The public views and the snapshot's tables, as plain tables with their comments."""
    _require_database_or_nothing(file)
    entries = {
        entry.name: entry for entry in public_entries() if entry.name != RECEIPTS or session.records
    }
    names = [*entries, *TABLES]
    session.attach(names)
    run = session.connection.execute
    with session.explaining(), whole_file(file) as scratch:
        run(f"ATTACH {_literal(scratch)} AS written (TYPE duckdb, STORAGE_VERSION 'v1.0.0')")
        try:
            for name in names:
                run(f'CREATE TABLE written."{name}" AS FROM "{name}"')
            for name, entry in entries.items():
                run(f'COMMENT ON TABLE written."{name}" IS {_literal(entry.summary)}')
                for column, meaning in entry.columns.items():
                    run(f'COMMENT ON COLUMN written."{name}"."{column}" IS {_literal(meaning)}')
        finally:
            run("DETACH written")
    return names
