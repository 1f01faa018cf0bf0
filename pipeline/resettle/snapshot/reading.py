"""Reading a table's file: refusing one that is damaged, and completing an older one.

Older formats lack some of today's tables and columns. Such a table is read as empty, and such a
column as its default in `rows`, so that default must be the careful reading of "not recorded".
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import inspect

from resettle.errors import InputError
from resettle.snapshot.arrow import schema_of
from resettle.snapshot.rows import FORMAT_VERSION, TABLES, SnapshotInfo

# The tables, and the columns of older tables, that each format brought.
_TABLES_SINCE = {
    2: ("limit_ranges", "limit_range_refusals", "csi_nodes"),
    3: ("storage_classes", "autoscalers"),
}
_COLUMNS_SINCE = {
    2: {
        "snapshot": "server_version",
        "nodes": "kubelet_version declared_features",
        "owners": "is_past_deadline",
        "pod_specs": "security_violations required_features is_in_gang has_eviction_responders",
    },
    3: {
        "snapshot": "lacks_pods",
        "owners": "labels annotations max_surge max_unavailable template_labels",
        "pod_specs": "has_readiness_gates ephemeral_volumes",
        "services": "type",
    },
}
ADDED_TABLES = tuple(chain(*_TABLES_SINCE.values()))
"""The last of them is in no snapshot of an older format."""
ADDED_COLUMNS = frozenset(chain(*_COLUMNS_SINCE.values()))
"""The tables that have gained columns."""
DAMAGE = (OSError, pa.ArrowException, ValueError)
"""What reading a damaged file raises."""

_BATCH_ROWS = 10_000


def info_of(row: dict[str, Any], source: object) -> SnapshotInfo:
    if row["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{source}: snapshot format {row['format_version']} is newer than this resettle "
            f"reads ({FORMAT_VERSION}); upgrade resettle"
        )
    return msgspec.convert(row, SnapshotInfo)


def may_lack_table(info: SnapshotInfo, name: str) -> bool:
    return any(name in _TABLES_SINCE[each] for each in _TABLES_SINCE if each > info.format_version)


def _later_columns(info: SnapshotInfo, name: str) -> set[str]:
    later = (added for each, added in _COLUMNS_SINCE.items() if each > info.format_version)
    return {column for added in later for column in added.get(name, "").split()}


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
    if lost := missing - _later_columns(info, name):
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
