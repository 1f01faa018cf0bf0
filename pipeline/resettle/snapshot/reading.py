"""Reading a table's file: refusing one that is damaged, and completing an older one."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import inspect

from resettle.snapshot.arrow import schema_of
from resettle.snapshot.rows import TABLES, SnapshotInfo
from resettle.snapshot.upgrade import later_columns

DAMAGE = (OSError, pa.ArrowException, ValueError)
"""What reading a damaged file raises."""

_BATCH_ROWS = 10_000


def read_table(info: SnapshotInfo, name: str, source: Path | pa.Buffer) -> pa.Table:
    return pa.Table.from_batches(_batches(info, name, source), schema_of(TABLES[name]))


def checked(info: SnapshotInfo, name: str, file: Path) -> pa.Table | Path:
    """The file, read once to its end, if SQL can use it as it is. Else its table."""
    if pq.read_schema(file) != schema_of(TABLES[name]):
        return read_table(info, name, file)
    for _ in _batches(info, name, file):
        pass
    return file


def _batches(info: SnapshotInfo, name: str, source: Path | pa.Buffer) -> Iterator[pa.RecordBatch]:
    """With today's columns and types."""
    file = pq.ParquetFile(source, page_checksum_verification=True)
    row_type, schema = inspect.type_info(TABLES[name]), schema_of(TABLES[name])
    assert isinstance(row_type, inspect.StructType)
    missing = set(schema.names).difference(file.schema_arrow.names)
    if lost := missing - later_columns(info, name):
        raise ValueError(f"it lacks the column {min(lost)}")
    rows = 0
    for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
        batch.validate(full=True)
        columns = []
        for field, kind in zip(row_type.fields, schema.types, strict=True):
            if field.name in missing:
                default = {} if pa.types.is_map(kind) else field.default
                columns.append(pa.repeat(pa.scalar(default, kind), len(batch)))
            else:
                columns.append(batch[field.name].cast(kind))
            if columns[-1].null_count and not isinstance(field.type, inspect.UnionType):
                raise ValueError(f"the column {field.name} has a null")
        rows += len(batch)
        yield pa.RecordBatch.from_arrays(columns, schema=schema)
    if rows != file.metadata.num_rows:
        raise ValueError(f"it has {rows} rows of {file.metadata.num_rows}")
