"""Paged lists, several at once. Pages are decoded while the next ones are on their way."""

import queue
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from typing import NamedTuple, TypeVar

from resettle.errors import ResettleError
from resettle.export.capture import Capture
from resettle.export.kinds import BY_NAME, Kind
from resettle.export.objects.base import name_in
from resettle.export.revisions import namespaces_to_sift, replica_sets_in
from resettle.kube.client import ApiError, Client, Page

_T = TypeVar("_T")

_LISTS_AT_ONCE = 3
_NAMESPACES_AT_ONCE = 6  # their lists are short, so round trips count
_PAGES_AHEAD = 3
_TRIES_AFTER_EXPIRY = 3
# Whatever the watch cache holds, like resourceVersion=0, but still in pages. A server that cannot
# page through its cache reads etcd.
_FROM_CACHE = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}


class _Start(NamedTuple):
    """A list begins, or begins again."""


def list_kinds(
    client: Client,
    capture: Capture,
    kinds: Sequence[Kind],
    warn: Callable[[str], None],
    from_cache: bool = False,
) -> None:
    """Replace what the capture holds of these kinds.

    An optional kind that is forbidden or not served is left uncaptured. Any other failure is
    raised, and spoils the capture.
    """
    discovery = cache(partial(_discover, client))
    if any(kind.is_custom for kind in kinds):
        discovery("/apis")  # before the threads would each ask
    lists = [_steps(client, kind, from_cache, discovery) for kind in kinds]
    with closing(_merged(lists, _LISTS_AT_ONCE)) as steps:
        for kind, step in steps:
            if isinstance(step, Page):
                _add(capture, kind, step)
                continue
            capture.forget(kind.name)
            if isinstance(step, _Start) or (step.status == 404 and kind.is_custom):
                capture.mark_captured(kind.name)
            elif step.status in (403, 404) and not kind.is_required:
                cause = "listing them is forbidden" if step.status == 403 else "they are not served"
                warn(f"{kind.resource} are left out, so what rests on them is unverified: {cause}")
            else:
                raise step


def list_live_replica_sets(client: Client, capture: Capture, warn: Callable[[str], None]) -> None:
    """Without retired revisions, where that saves time. The other kinds must be listed first."""
    kind = BY_NAME["ReplicaSet"]
    if lists := [replica_sets_in(client, each) for each in namespaces_to_sift(capture)]:
        with suppress(ApiError), closing(_merged(lists, _NAMESPACES_AT_ONCE)) as pages:
            capture.mark_captured(kind.name)
            for page in pages:
                _add(capture, kind, page)
            return
    list_kinds(client, capture, [kind], warn, from_cache=True)


def _add(capture: Capture, kind: Kind, page: Page) -> None:
    try:
        for raw in page.items:
            capture.add(kind.name, raw)
    except ValueError as error:
        name = name_in(raw)
        raise ResettleError(f"cannot read the {kind.name} {name}: {error}") from error


def _steps(
    client: Client, kind: Kind, from_cache: bool, discovery: Callable[[str], bytes | None]
) -> Iterator[tuple[Kind, _Start | Page | ApiError]]:
    query = _FROM_CACHE if from_cache else None
    for tries_left in reversed(range(_TRIES_AFTER_EXPIRY + 1)):
        yield kind, _Start()
        try:
            if not kind.is_custom or _is_installed(kind, discovery):
                yield from ((kind, page) for page in client.pages(kind.path, query))
        except ApiError as error:
            if tries_left and (error.status == 410 or query):
                query = None  # the cache's version of a quiet kind may have been compacted away
                continue
            yield kind, error
        return


def _is_installed(kind: Kind, discovery: Callable[[str], bytes | None]) -> bool:
    """Asks discovery, because without the right to list, even an absent kind is "forbidden"."""
    for path, name in (("/apis", kind.api_version), (f"/apis/{kind.api_version}", kind.plural)):
        if (served := discovery(path)) is not None and f'"{name}"'.encode() not in served:
            return False
    return True


def _discover(client: Client, path: str) -> bytes | None:
    """None if the server does not say."""
    response = client.request("GET", path)
    return {200: response.body, 404: b""}.get(response.status)


def _merged(sources: Sequence[Iterator[_T]], at_once: int) -> Generator[_T, None, None]:
    """What the sources yield or raise, as it comes. They run on other threads."""
    waiting = iter(sources)
    ready: queue.Queue[_T | Exception | None] = queue.Queue(_PAGES_AHEAD)
    abandoned = threading.Event()

    def hand_over(message: _T | Exception | None) -> bool:
        while not abandoned.is_set():
            with suppress(queue.Full):
                ready.put(message, timeout=0.1)
                return True
        return False

    def fetch() -> None:
        try:
            if all(hand_over(each) for source in waiting for each in source):
                hand_over(None)
        except Exception as error:
            hand_over(error)

    # Daemon threads, so that Ctrl-C does not wait for a slow server.
    threads = [threading.Thread(target=fetch, daemon=True) for _ in sources[:at_once]]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            while (message := ready.get()) is not None:
                if isinstance(message, Exception):
                    raise message
                yield message
    finally:
        abandoned.set()
