"""One snapshot of a store, read table by table as it is needed."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from resettle.errors import InputError
from resettle.policy.upgrade import upgrade_policy
from resettle.snapshot.arrow import table_of
from resettle.snapshot.folder import Snapshot
from resettle.snapshot.reading import DAMAGE, read_table
from resettle.snapshot.rows import TABLES, SnapshotInfo
from resettle.snapshot.upgrade import info_of, may_lack_table
from resettle.store.layout import COMMIT_TABLE, POLICY_KEY, Write
from resettle.store.location import Store


@dataclass(frozen=True, eq=False)
class _Tables(Mapping[str, pa.Table]):
    store: Store
    write: Write
    info: SnapshotInfo

    def __getitem__(self, name: str) -> pa.Table:
        if name not in self:
            raise KeyError(name)
        if name == COMMIT_TABLE:
            return table_of(SnapshotInfo, [self.info])
        file = self.write.file(name)
        if may_lack_table(self.info, name) and not self.store.has(file):
            return table_of(TABLES[name], [])
        try:
            return read_table(self.info, name, self.store.get(file))
        except DAMAGE as error:
            raise InputError(f"{self.store.address(file)}: is damaged ({error})") from error

    def __contains__(self, name: object) -> bool:
        return name in TABLES

    def __iter__(self) -> Iterator[str]:
        return iter(TABLES)

    def __len__(self) -> int:
        return len(TABLES)


def read_snapshot(store: Store, write: Write) -> tuple[Snapshot, dict[str, Any]]:
    """The snapshot, and the document of the policy that it was added under."""
    file = write.file(COMMIT_TABLE)
    try:
        commit = pq.ParquetFile(store.get(file)).read()
        (row,) = commit.to_pylist()
        row |= {"cluster": write.cluster, "taken_at": write.taken_at}
        info = info_of(row, store.address(file))
        policy = upgrade_policy(json.loads(commit.schema.metadata[POLICY_KEY]))
    except (*DAMAGE, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{store.address(file)}: is damaged ({error})") from error
    return Snapshot(info, _Tables(store, write, info)), policy
