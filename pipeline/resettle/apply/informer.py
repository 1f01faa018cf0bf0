"""A live copy of the cluster: one LIST and then a WATCH for each kind.

A thread per kind only fetches. What it fetches takes effect in `poll`, on the caller's thread, so
the copy never changes under a decision.
"""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from typing import Self

from resettle.apply.invalidator import Invalidator
from resettle.apply.lister import Lister
from resettle.apply.objects import Json
from resettle.apply.stop import halt
from resettle.errors import ResettleError
from resettle.export.autoscaler_status import capture_status
from resettle.export.capture import Capture
from resettle.export.kinds import KINDS, Kind
from resettle.export.metrics import capture_metrics
from resettle.export.version import server_version
from resettle.kube.client import ApiError, Client, Watch
from resettle.kube.watch import Event
from resettle.planfile.verify import Reviewed
from resettle.snapshot import rows
from resettle.snapshot.folder import Snapshot

# The server ends each watch after this long, so one that has gone silent is soon noticed.
_WATCH_SECONDS = 15
_ROLE = "deploy/rbac.yaml grants that"
_STEADY_SECONDS = 3.0  # a watch that has lasted this long shows that the server has recovered


class Informer:
    def __init__(
        self,
        client: Client,
        reviewed: Reviewed,
        patience: float,
        warn: Callable[[str], None],
        keeps_watching: bool = True,
    ) -> None:
        """`patience` is the seconds for which a kind may be out of reach."""
        self._client, self._reviewed, self._patience, self._warn = client, reviewed, patience, warn
        self._warn_once = cache(warn)
        self._keeps_watching = keeps_watching
        self._capture = Capture()
        self.lister = Lister(reviewed.plan)
        self.invalidator = Invalidator()
        self.breaks = 0  # a verdict from before one may have missed a change
        self._stale = {kind.name for kind in KINDS}
        self._trouble: dict[str, tuple[float, str]] = {}  # by kind: since when, and what
        self._changes: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._watches: dict[str, Watch] = {}
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        self._capture.server_version = server_version(self._client)
        for kind in KINDS:
            threading.Thread(target=self._run, args=[kind], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        for watch in list(self._watches.values()):
            watch.close()

    @property
    def is_fresh(self) -> bool:
        """Every kind has been listed, and has been watched without a break since."""
        return not self._stale

    def poll(self, seconds: float) -> None:
        """Take in all changes so far, waiting up to `seconds` for the first."""
        with suppress(queue.Empty):
            self._changes.get(timeout=seconds)()
        for _ in range(self._changes.qsize()):
            self._changes.get()()
        for since, cause in self._trouble.values():
            if time.monotonic() - since > self._patience:
                raise halt("api-unavailable", cause)

    def refresh(self) -> None:
        """Fetch what cannot be watched."""
        if (
            self._reviewed.plan.cordons
            or self._reviewed.policy.settings.surge.wait_for_node_seconds
        ):
            capture_status(self._client, self._capture, self._warn_once)
        capture_metrics(self._client, self._capture, self._reviewed.policy, self._warn)

    def snapshot(self) -> Snapshot:
        return self._capture.snapshot(self._reviewed.plan.cluster.name, datetime.now(UTC))

    def pods(self) -> list[rows.Pod]:
        return self._capture.pods()

    # On a kind's own thread

    def _run(self, kind: Kind) -> None:
        try:
            self._follow(kind)
        except Exception as error:  # a thread that died unnoticed would leave a frozen copy
            self._changes.put(partial(_give_up, "error", f"cannot follow {kind.path}: {error!r}"))

    def _follow(self, kind: Kind) -> None:
        failing_since, pause = None, 0.0
        while not self._closed.wait(pause):
            listed_at = None
            try:
                version = self._list(kind)
                listed_at = time.monotonic()
                while version and self._keeps_watching and not self._closed.is_set():
                    version = self._watch(kind, version)
                return self._changes.put(partial(self._stale.discard, kind.name))
            except ResettleError as error:
                clock = time.monotonic()
                if failing_since is None or (listed_at and clock - listed_at > _STEADY_SECONDS):
                    failing_since = clock
                pause = min((clock - failing_since) / 2 + 0.05, 5.0)
                if isinstance(error, ApiError) and error.status == 403:
                    return self._changes.put(partial(_give_up, "forbidden", f"{error}; {_ROLE}"))
                if clock - failing_since > self._patience:
                    return self._changes.put(partial(_give_up, "api-unavailable", str(error)))
                self._changes.put(partial(self._on_break, kind.name, str(error)))

    def _list(self, kind: Kind) -> str | None:
        """The version to watch from, or None for a kind that is done without."""
        version, is_captured = None, True
        self._changes.put(partial(self._on_listing, kind.name))
        try:
            for page in self._client.pages(kind.path):
                self._changes.put(partial(self._on_objects, kind.name, page.items))
                version = page.resource_version
        except ApiError as error:
            if not (kind.is_custom and error.status in (403, 404)):
                raise
            is_captured = error.status == 404
        self._changes.put(partial(self._on_listed, kind.name, is_captured))
        return version

    def _watch(self, kind: Kind, version: str) -> str:
        opened_at = time.monotonic()
        watch = self._watches[kind.name] = self._client.watch(kind.path, version, _WATCH_SECONDS)
        if self._closed.is_set():
            watch.close()
        self._changes.put(partial(self._stale.discard, kind.name))
        for event in watch:
            if event.type == "DELETED":
                self._changes.put(partial(self._on_deletion, kind.name, event))
            else:
                self._changes.put(partial(self._on_objects, kind.name, [event.raw]))
        if time.monotonic() - opened_at < 1:
            raise ResettleError(f"cannot watch {kind.path}: the stream ends as soon as it opens")
        self._changes.put(partial(self._stale.add, kind.name))  # until the next one is open
        return watch.resource_version

    # On the caller's thread

    def _on_listing(self, kind: str) -> None:
        self._capture.forget(kind)
        self.lister.doubt(kind)

    def _on_objects(self, kind: str, items: Sequence[Json]) -> None:
        self._trouble.pop(kind, None)
        for raw in items:
            try:
                self._capture.add(kind, raw)
                self.lister.add(kind, raw)
                self.invalidator.note(kind, raw, is_deleted=False)
            except ValueError as error:
                raise halt("unreadable", f"the server sent a malformed {kind}: {error}") from error

    def _on_listed(self, kind: str, is_captured: bool) -> None:
        if is_captured:
            self._capture.mark_captured(kind)
        self.lister.drop_doubted(kind)
        self._trouble.pop(kind, None)

    def _on_deletion(self, kind: str, event: Event) -> None:
        self._capture.remove(kind, event.uid)
        self.lister.remove(kind, event.uid)
        self.invalidator.note(kind, event.raw, is_deleted=True)

    def _on_break(self, kind: str, cause: str) -> None:
        if not self._trouble:
            self._warn(f"{cause}; listing again")
        self.breaks += 1
        self._stale.add(kind)
        since, _ = self._trouble.get(kind, (time.monotonic(), cause))
        self._trouble[kind] = since, cause


def _give_up(reason: str, message: str) -> None:
    raise halt(reason, message)
