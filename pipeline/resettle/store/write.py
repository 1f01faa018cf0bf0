"""Adding a snapshot to a store. Writers need no lock, as no two write the same file."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress

import pyarrow as pa

from resettle.errors import InputError, ResettleError
from resettle.policy.convert import to_document
from resettle.policy.model import Policy
from resettle.snapshot.folder import Snapshot, in_memory, write_table
from resettle.sql import catalog
from resettle.sql.database import Database
from resettle.store.layout import (
    COMMIT_TABLE,
    PARTITION_COLUMNS,
    POLICY_KEY,
    Write,
    commits,
    tables_in,
)
from resettle.store.location import Store


def stored_views() -> list[str]:
    """The views that are evaluated once, when a snapshot is added."""
    public = {name for name, view in catalog.views().items() if view.layer == "views"}
    return sorted(public | {"findings", "unverified"})


def add_snapshot(store: Store, snapshot: Snapshot, policy: Policy) -> str:
    """Write the snapshot with its findings and public views, and say where it went.

    It replaces an earlier snapshot of the same cluster and time.
    """
    if not snapshot.info.cluster:
        raise InputError("a snapshot in a store needs a cluster name; give one with --cluster")
    write = Write.new(snapshot.info.cluster, snapshot.info.taken_at)
    files = dict(_files(snapshot, policy))  # a rule that fails does so before anything is written
    order = sorted(files, key=lambda table: table == COMMIT_TABLE)
    store.create()
    try:
        for table in order:
            store.put(write.file(table), files[table])
    except BaseException:
        with suppress(ResettleError):  # what stays is either unseen or whole
            remove_write(store, write, reversed(order))
        raise
    with suppress(ResettleError):  # a writer may have no right to delete; pruning catches up
        for superseded in commits(store, write.folder(COMMIT_TABLE))[:-1]:
            remove_write(store, superseded, tables_in(store))
    return store.address(write.folder(COMMIT_TABLE))


def remove_write(store: Store, write: Write, tables: Iterable[str]) -> None:
    """`tables` must start with the commit table."""
    for table in tables:
        store.remove(write.file(table))


def _files(snapshot: Snapshot, policy: Policy) -> Iterator[tuple[str, pa.Buffer]]:
    database = Database(snapshot, policy)
    document = to_document(database.policy)
    database.need(*stored_views())
    for name in stored_views():
        yield name, _parquet(database.table(f"FROM {name}"))
    database.connection.close()
    for name, source in snapshot.tables.items():
        table = in_memory(source)
        if name == COMMIT_TABLE:
            table = table.replace_schema_metadata({POLICY_KEY: json.dumps(document)})
        yield name, _parquet(table)


def _parquet(table: pa.Table) -> pa.Buffer:
    """The partition columns are in the path, as Hive has it, and not in the file."""
    sink = pa.BufferOutputStream()
    columns = [name for name in table.column_names if name not in PARTITION_COLUMNS]
    write_table(table.select(columns), sink)
    return sink.getvalue()
