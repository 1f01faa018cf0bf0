"""Removing old snapshots, and what killed writers left behind."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from itertools import groupby

from resettle.store.layout import COMMIT_TABLE, Write, commits, snapshots_in, tables_in
from resettle.store.location import Store

# An uncommitted file that is younger may belong to a writer that is still at work.
ABANDONED_AFTER = timedelta(days=1)


def expired(
    writes: Sequence[Write], before: datetime | None, keep_last: int, clusters: Collection[str] = ()
) -> list[Write]:
    """Those taken before that time, but for each cluster's last few. `writes` is in order."""
    chosen: list[Write] = []
    for cluster, group in groupby(writes, key=lambda write: write.cluster):
        if not clusters or cluster in clusters:
            history = list(group)
            older = history[: max(len(history) - keep_last, 0)]
            chosen += [write for write in older if before is None or write.taken_at < before]
    return chosen


def prune(store: Store, writes: Collection[Write], now: datetime) -> int:
    """Remove these snapshots and any abandoned files. Returns the number of files removed."""
    committed, visible = commits(store), set(snapshots_in(store))
    # Oldest first, or a superseded commit would come back into sight if this were interrupted.
    doomed = [write for write in committed if write in writes or write not in visible]
    for write in doomed:
        store.remove(write.file(COMMIT_TABLE))
    removed, gone, kept = len(doomed), set(doomed), visible.difference(doomed)
    for table in tables_in(store):
        for path, file in store.files(table).items():
            owner = Write.of_file(path)
            if (
                owner
                and owner not in kept
                and (owner in gone or file.mtime < now - ABANDONED_AFTER)
            ):
                store.remove(path)
                removed += 1
    return removed
