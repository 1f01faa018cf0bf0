"""A snapshot, in memory or as a folder of Parquet files."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from resettle.errors import InputError
from resettle.files import whole_folder
from resettle.snapshot.arrow import table_of
from resettle.snapshot.reading import DAMAGE, checked
from resettle.snapshot.rows import TABLES, SnapshotInfo
from resettle.snapshot.upgrade import info_of, may_lack_table


@dataclass(frozen=True)
class Snapshot:
    """Every table of `rows.TABLES`, each in memory or as the path of its file."""

    info: SnapshotInfo
    tables: Mapping[str, pa.Table | Path]
    digest: str = ""  # of the files; empty for a snapshot that was never written


def is_snapshot(folder: Path) -> bool:
    """Whether the folder holds a snapshot and nothing else."""
    names = {entry.name for entry in folder.iterdir()}
    return "snapshot.parquet" in names and names <= {f"{table}.parquet" for table in TABLES}


def in_memory(table: pa.Table | Path) -> pa.Table:
    return pq.ParquetFile(table).read() if isinstance(table, Path) else table


def write_table(table: pa.Table, sink: Path | pa.NativeFile) -> None:
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)


def write_snapshot(snapshot: Snapshot, folder: Path) -> None:
    with whole_folder(folder, "snapshot", is_snapshot) as scratch:
        for name, table in snapshot.tables.items():
            write_table(in_memory(table), scratch / f"{name}.parquet")


def open_snapshot(folder: Path) -> Snapshot:
    if not (folder / "snapshot.parquet").is_file():
        cause = "is not a snapshot" if folder.exists() else "does not exist"
        raise InputError(
            f"{folder}: {cause}; make one with `resettle export [--from DUMP] --out SNAPSHOT`"
        )
    info = _read_info(folder / "snapshot.parquet")
    tables: dict[str, pa.Table | Path] = {}
    digest = hashlib.sha256()
    for name, row_type in TABLES.items():
        file = folder / f"{name}.parquet"
        if may_lack_table(info, name) and not file.exists():
            tables[name] = table_of(row_type, [])
            continue
        try:
            tables[name] = checked(info, name, file)
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
        except DAMAGE as error:
            raise _damaged(file, error) from error
    tables["snapshot"] = table_of(SnapshotInfo, [info])
    return Snapshot(info, tables, f"sha256:{digest.hexdigest()}")


def _read_info(file: Path) -> SnapshotInfo:
    try:
        (row,) = pq.ParquetFile(file).read().to_pylist()
        return info_of(row, file)
    except (*DAMAGE, KeyError, TypeError, OverflowError) as error:
        raise _damaged(file, error) from error


def _damaged(file: Path, error: Exception) -> InputError:
    cause = f"is damaged ({error})" if file.exists() else "is missing"
    return InputError(f"{file}: {cause}; export the snapshot again")
