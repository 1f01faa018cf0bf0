"""The snapshots that a query spans, and where each one's tables are to be had."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from resettle.errors import InputError
from resettle.output import cell_text
from resettle.policy.model import Policy
from resettle.snapshot.arrow import table_of
from resettle.snapshot.folder import Snapshot, open_snapshot
from resettle.snapshot.rows import FORMAT_VERSION, TABLES, SnapshotInfo
from resettle.snapshot.upgrade import ADDED_COLUMNS, ADDED_TABLES
from resettle.sql.database import Database
from resettle.store.layout import Write, cluster_folder, require_clusters, snapshots_in
from resettle.store.location import Store, is_store, open_store
from resettle.store.read import read_snapshot

Key = tuple[str, datetime]  # cluster and taken_at
KEYS = pa.schema([("cluster", pa.string()), ("taken_at", pa.timestamp("us", "UTC"))])


@cache
def default_policy() -> Policy:
    from resettle.policy.load import load_policy

    return load_policy(None, lambda _: None)


def empty_database() -> Database:
    """A cluster with nothing in it, whose views have columns but no rows."""
    info = SnapshotInfo(FORMAT_VERSION, "", None, datetime.fromtimestamp(0, UTC), ())
    tables = {name: table_of(row_type, []) for name, row_type in TABLES.items()}
    tables["snapshot"] = table_of(SnapshotInfo, [info])
    return Database(Snapshot(info, tables), Policy())


@dataclass(frozen=True)
class FolderPart:
    """A snapshot in a folder of its own."""

    snapshot: Snapshot
    filesystem: fs.FileSystem = field(default_factory=fs.LocalFileSystem)

    @property
    def key(self) -> Key:
        return self.snapshot.info.cluster, self.snapshot.info.taken_at

    def file(self, name: str) -> str | None:
        """The Parquet file that holds this table or view, if one does."""
        table = self.snapshot.tables.get(name)
        return table.resolve().as_posix() if isinstance(table, Path) else None

    def policy(self) -> Policy:
        return default_policy()

    def database(self, policy: Policy | None) -> Database:
        return Database(self.snapshot, policy or self.policy())


class _StoreIndex:
    """Which views were stored. It lists each view once per cluster."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._listed: dict[str, Collection[str]] = {}

    def has(self, write: Write, name: str) -> bool:
        folder = cluster_folder(name, write.cluster)
        if folder not in self._listed:
            self._listed[folder] = self.store.files(folder)
        return write.file(name) in self._listed[folder]


@dataclass(frozen=True)
class StorePart:
    """A snapshot in a store."""

    index: _StoreIndex
    write: Write

    @property
    def key(self) -> Key:
        return self.write.cluster, self.write.taken_at

    @property
    def filesystem(self) -> fs.FileSystem:
        return self.index.store.filesystem

    def file(self, name: str) -> str | None:
        if name in ADDED_COLUMNS or name in ADDED_TABLES:
            # An older write is known by a table that it lacks, with no file opened.
            is_usable = self.index.has(self.write, ADDED_TABLES[-1])
        else:
            is_usable = name in TABLES or self.index.has(self.write, name)
        return self.index.store.path(self.write.file(name)) if is_usable else None

    @cached_property
    def _stored(self) -> tuple[Snapshot, dict[str, Any]]:
        return read_snapshot(self.index.store, self.write)

    def policy(self) -> Policy:
        """The one that the snapshot was added with."""
        from resettle.policy.load import from_document

        return from_document(self._stored[1], self.index.store.address(self.write.file("snapshot")))

    def database(self, policy: Policy | None) -> Database:
        return Database(self._stored[0], policy or self.policy())


Part = FolderPart | StorePart


def open_parts(locations: Sequence[str]) -> list[Part]:
    """Every snapshot in these snapshot folders and stores, by cluster and time."""
    parts: dict[Key, Part] = {}
    for location in locations:
        for part in _parts_in(location):
            if parts.setdefault(part.key, part) is not part:
                cluster, taken_at = part.key
                raise InputError(
                    f"{location}: the snapshot of {cluster!r} at {cell_text(taken_at)} is given "
                    "twice; export one with another --cluster or --at"
                )
    return [parts[key] for key in sorted(parts)]


def _parts_in(location: str) -> Sequence[Part]:
    if not is_store(location):
        return [FolderPart(open_snapshot(Path(location)))]
    index = _StoreIndex(open_store(location, must_exist=True))
    return [StorePart(index, write) for write in snapshots_in(index.store)]


def narrowed(parts: Sequence[Part], clusters: Collection[str], last: int | None) -> list[Part]:
    """Those of the clusters named, if any are, and of each cluster only the `last` few."""
    histories: dict[str, list[Part]] = {}
    for part in parts:
        histories.setdefault(part.key[0], []).append(part)
    require_clusters(clusters, histories)
    return [
        part
        for cluster, history in histories.items()
        if not clusters or cluster in clusters
        for part in (history[-last:] if last else history)
    ]
