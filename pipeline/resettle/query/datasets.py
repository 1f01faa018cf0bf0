"""Many snapshots' files of one table, as something that DuckDB scans without an extension."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.dataset as ds

from resettle.errors import InputError
from resettle.query.sources import KEYS, Part


def datasets(files: Sequence[tuple[Part, str]]) -> Iterator[ds.Dataset]:
    """One per file system. Filters that DuckDB pushes down skip further files."""
    groups: list[list[tuple[Part, str]]] = []
    for part, file in files:
        group = next((g for g in groups if g[0][0].filesystem.equals(part.filesystem)), None)
        if group is None:
            groups.append([(part, file)])
        else:
            group.append((part, file))
    parquet = ds.ParquetFileFormat()
    for group in groups:
        newest, file = max(group, key=lambda each: each[0].key[1])
        try:
            stored = parquet.inspect(file, newest.filesystem)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{file}: cannot read: {error}") from error
        yield ds.FileSystemDataset.from_paths(
            [file for _, file in group],
            pa.schema([*KEYS, *(field for field in stored if field.name not in KEYS.names)]),
            parquet,
            newest.filesystem,
            [_partition(*part.key) for part, _ in group],
        )


def _partition(cluster: str, taken_at: object) -> ds.Expression:
    time = pa.scalar(taken_at, KEYS.field("taken_at").type)
    return (ds.field("cluster") == cluster) & (ds.field("taken_at") == time)
