"""One paged LIST per kind. Pages are decoded while the next ones are on their way."""

import queue
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from resettle.errors import ResettleError
from resettle.export.capture import Capture
from resettle.export.kinds import Kind
from resettle.export.objects.base import name_in
from resettle.kube.client import ApiError, Client, Page

_LISTS_AT_ONCE = 3
_PAGES_AHEAD = 3
_TRIES_AFTER_EXPIRY = 3


class _Start(NamedTuple):
    """A list begins, or begins again."""


_Step = _Start | Page | Exception


def list_kinds(
    client: Client, capture: Capture, kinds: Sequence[Kind], warn: Callable[[str], None]
) -> dict[str, str]:
    """Replace what the capture holds of these kinds.

    Returns the resourceVersion of each kind that was listed. An optional kind that is forbidden
    or not served is left uncaptured. Any other failure is raised, and spoils the capture.
    """
    versions: dict[str, str] = {}
    with closing(_fetched(client, kinds)) as steps:
        for kind, step in steps:
            if isinstance(step, Page):
                _add(capture, kind, step)
                versions[kind.name] = step.resource_version
                continue
            capture.forget(kind.name)
            versions.pop(kind.name, None)
            status = step.status if isinstance(step, ApiError) else None
            if isinstance(step, _Start) or (status == 404 and kind.is_custom):
                capture.mark_captured(kind.name)
            elif status in (403, 404) and not kind.is_required:
                cause = "listing them is forbidden" if status == 403 else "they are not served"
                warn(f"{kind.resource} are left out, so what rests on them is unverified: {cause}")
            else:
                raise step
    return versions


def _add(capture: Capture, kind: Kind, page: Page) -> None:
    try:
        for raw in page.items:
            capture.add(kind.name, raw)
    except ValueError as error:
        name = name_in(raw)
        raise ResettleError(f"cannot read the {kind.name} {name}: {error}") from error


def _steps(client: Client, kind: Kind) -> Iterator[_Step]:
    for tries_left in reversed(range(_TRIES_AFTER_EXPIRY + 1)):
        yield _Start()
        try:
            if not kind.is_custom or _is_installed(client, kind):
                yield from client.pages(kind.path)
        except Exception as error:  # the decoding thread decides what it means
            if tries_left and isinstance(error, ApiError) and error.status == 410:
                continue
            yield error
        return


def _is_installed(client: Client, kind: Kind) -> bool:
    """Asks discovery, because without the right to list, even an absent kind is "forbidden"."""
    response = client.request("GET", f"/apis/{kind.api_version}")
    if response.status == 200:
        return f'"{kind.plural}"'.encode() in response.body
    return response.status != 404


def _fetched(client: Client, kinds: Sequence[Kind]) -> Generator[tuple[Kind, _Step], None, None]:
    waiting = iter(list(kinds))
    ready: queue.Queue[tuple[Kind, _Step] | None] = queue.Queue(_PAGES_AHEAD)
    abandoned = threading.Event()

    def hand_over(message: tuple[Kind, _Step] | None) -> bool:
        while not abandoned.is_set():
            with suppress(queue.Full):
                ready.put(message, timeout=0.1)
                return True
        return False

    def fetch() -> None:
        if all(hand_over((kind, step)) for kind in waiting for step in _steps(client, kind)):
            hand_over(None)

    # Daemon threads, so that Ctrl-C does not wait for a slow server.
    threads = [threading.Thread(target=fetch, daemon=True) for _ in kinds[:_LISTS_AT_ONCE]]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            yield from iter(ready.get, None)
    finally:
        abandoned.set()
