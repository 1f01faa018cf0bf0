"""The files of a store: TABLE/cluster=NAME/taken_at=TIME/WRITE.parquet.

All files of one write share a name. The one in `snapshot` is written last and removed first, so
it is the commit: readers use only files that are named like it. Where a cluster and time have
several commits, the greatest name, which is the latest write, counts.
"""

import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote, unquote

from resettle.errors import InputError
from resettle.output import cell_text
from resettle.store.location import Store

COMMIT_TABLE = "snapshot"
PARTITION_COLUMNS = ("cluster", "taken_at")
POLICY_KEY = b"resettle.policy"  # in the commit's Parquet metadata

_FILE = re.compile(r"\w+/cluster=([^/]+)/taken_at=([^/]+)/\.?(\d{8}T\d{12}-\w{8})\.parquet[^/]*")
_READ_AS_NULL = ("null", "__hive_default_partition__")


@dataclass(frozen=True, order=True)
class Write:
    """One attempt to add a snapshot."""

    cluster: str
    taken_at: datetime
    name: str

    @classmethod
    def new(cls, cluster: str, taken_at: datetime) -> "Write":
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(4)}"
        return cls(cluster, taken_at.astimezone(UTC), name)

    @classmethod
    def of_file(cls, path: str) -> "Write | None":
        """The write that made this file or scratch file, if any did."""
        match = _FILE.fullmatch(path)
        try:
            taken_at = datetime.fromisoformat(unquote(match[2])) if match else None
        except ValueError:
            return None
        if match is None or taken_at is None or taken_at.tzinfo is None:
            return None
        return cls(unquote(match[1]), taken_at, match[3])

    def folder(self, table: str) -> str:
        time = quote(cell_text(self.taken_at), safe="")
        return f"{cluster_folder(table, self.cluster)}/taken_at={time}"

    def file(self, table: str) -> str:
        return f"{self.folder(table)}/{self.name}.parquet"


def cluster_folder(table: str, cluster: str) -> str:
    name = quote(cluster, safe="")
    if name.lower() in _READ_AS_NULL:
        name = f"%{ord(name[0]):02X}{name[1:]}"
    return f"{table}/cluster={name}"


def commits(store: Store, folder: str = COMMIT_TABLE) -> list[Write]:
    """Every commit below the folder, in order, superseded ones included. Opens no file."""
    found = ((path, Write.of_file(path)) for path in store.files(folder))
    return sorted(write for path, write in found if write and path == write.file(COMMIT_TABLE))


def snapshots_in(store: Store) -> list[Write]:
    """What a reader sees, by cluster and time."""
    return list({(write.cluster, write.taken_at): write for write in commits(store)}.values())


def tables_in(store: Store) -> list[str]:
    """The commit table comes first."""
    names = (entry.base_name for entry in store.entries() if not entry.is_file)
    return sorted(names, key=lambda name: (name != COMMIT_TABLE, name))


def require_clusters(named: Collection[str], present: Collection[str]) -> None:
    if missing := sorted(set(named) - set(present)):
        there = ", ".join(map(repr, sorted(present))) or "none"
        raise InputError(f"no snapshot is of the cluster {missing[0]!r}; there are: {there}")
