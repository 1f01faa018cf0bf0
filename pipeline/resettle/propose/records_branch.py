"""The branch that keeps the records."""

import random
import tempfile
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from resettle.names import safe_name
from resettle.policy.model import Settings
from resettle.propose.git import Git, LostRace, Update
from resettle.propose.layout import RECORDS_BRANCH
from resettle.records.documents import Receipt
from resettle.records.folder import AnyRecord, add_record, read_records, record_path
from resettle.records.holds import Hold, read_holds

_PUSH_ATTEMPTS = 20  # every cluster of a fleet writes here


def latest_receipt(records: Iterable[AnyRecord | None], digest: str) -> Receipt | None:
    """The plan's receipt that got furthest. Of two runs at once, the later may have done less."""

    def progress(receipt: Receipt) -> tuple[bool, int, datetime]:
        evicted = sum(bool(entry.evicted_at) for entry in receipt.evictions)
        return receipt.is_final, evicted, receipt.finished_at or receipt.started_at

    own = (one for one in records if isinstance(one, Receipt) and one.plan_digest == digest)
    return max(own, key=progress, default=None)


class RecordsBranch:
    """A copy of the branch in `folder`, and one cluster's records in it."""

    def __init__(self, git: Git, commit: str | None, cluster: str, scratch: Path) -> None:
        self._git, self._commit, self._cluster = git, commit, cluster
        self.folder = Path(tempfile.mkdtemp(prefix="records-", dir=scratch))
        if commit:
            git.fetch([commit])
            git.extract(commit, self.folder)
        self.entries = [one for one in read_records(self.folder) if one.cluster == cluster]

    @property
    def receipts(self) -> list[Receipt]:
        return [record for record in self.entries if isinstance(record, Receipt)]

    def holds(self, settings: Settings, now: datetime) -> list[Hold]:
        return read_holds(self.folder, self._cluster, settings, now)

    def add(self, records: Sequence[AnyRecord], what: str) -> None:
        """Commit and push. A record's name follows from its content, so nothing can conflict."""
        files = {record_path(one).as_posix(): add_record(one, self.folder) for one in records}
        self._push(files, what)
        self.entries += records

    def put(self, name: str, content: bytes, what: str) -> None:
        """Keep a file that is no record, in place of its last version."""
        (self.folder / name).write_bytes(content)
        self._push({name: self.folder / name}, what)

    def _push(self, files: dict[str, Path], what: str) -> None:
        message = f"Record {what} for {safe_name(self._cluster)}\n"
        for attempt in range(_PUSH_ATTEMPTS):
            tree = self._git.tree_with(self._commit, files)
            if self._commit and tree == self._git.object_at(self._commit):
                break
            commit = self._git.commit(tree, self._commit, message)
            try:
                self._git.push(Update(RECORDS_BRANCH, self._commit, commit))
            except LostRace:
                if attempt + 1 == _PUSH_ATTEMPTS:
                    raise
                time.sleep(random.uniform(0, attempt / 2))
                self._commit = self._git.remote_heads()[1].get(RECORDS_BRANCH)
                self._git.fetch([self._commit] if self._commit else [])
            else:
                self._commit = commit
                break
