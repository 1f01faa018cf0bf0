"""A thread-safe client that leaves bodies undecoded."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec
import urllib3
from msgspec import Raw, Struct, field
from urllib3.exceptions import HTTPError

from resettle import __version__
from resettle.errors import ResettleError
from resettle.kube.credentials import Credentials, Source
from resettle.kube.responses import Aborted, ApiError, ConnectionFailed, Response
from resettle.kube.transport import pool_for
from resettle.kube.watch import Watch

__all__ = [
    "Aborted",
    "ApiError",
    "Client",
    "ConnectionFailed",
    "Page",
    "Response",
    "Watch",
    "connect",
]

Query = Mapping[str, str | int]

PAGE_ITEMS = 2000
_PIECE_BYTES = 2**20
_TIMEOUT_SECONDS = 90.0  # the API server gives up after 60
_CONNECT_SECONDS = 15.0
_THROTTLED_TRIES = 10
_PAUSES_AFTER_FAULTS = (0.2, 0.8, 2.0)
_PASSING_FAULTS = (500, 502, 503, 504)


class Page(NamedTuple):
    items: list[Raw]  # built-in kinds' items lack `kind` and `apiVersion`
    resource_version: str


class _ListMetadata(Struct):
    resource_version: str = field(default="", name="resourceVersion")
    next_page: str = field(default="", name="continue")


class _List(Struct):
    metadata: _ListMetadata
    items: list[Raw] | None


class Client:
    def __init__(self, source: Source, sleep: Callable[[float], None] = time.sleep) -> None:
        self._source, self._sleep = source, sleep
        self._lock = threading.Lock()
        self._is_stale = False
        # Once this is true, every request raises Aborted, those under way included.
        self.is_out_of_time: Callable[[], bool] | None = None
        self.credentials: Credentials = source.load()
        self._pool = pool_for(self.credentials.route)
        self.cluster_name = self.credentials.cluster_name
        self.server = self.credentials.route.server

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
        timeout: float = _TIMEOUT_SECONDS,
        retry: bool = True,
    ) -> Response:
        """Returns whatever status came, and raises ConnectionFailed if none did.

        Only a GET is ever sent again: after a 401, a 429, a 5xx or a broken connection.
        `body` is bytes, or anything that can be encoded as JSON.
        """
        payload = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)

        def send() -> Response:
            self._check_time()
            answer = self._open(method, path, query, timeout, payload, content_type, accept)
            try:
                # Each piece is unpacked while the server packs the next.
                pieces = list(answer.stream(_PIECE_BYTES, decode_content=True))
            except (HTTPError, OSError) as error:
                raise ConnectionFailed(self.server, error) from error
            return Response(answer.status, answer.headers, b"".join(pieces))

        call = partial(self._patiently, send) if retry and method == "GET" else send
        return self._abortably(call) if self.is_out_of_time else call()

    def pages(self, path: str, query: Query | None = None) -> Iterator[Page]:
        """One consistent list. After an ApiError with status 410, its pages are of no use."""
        asked: Query = {"limit": PAGE_ITEMS, **(query or {})}
        action = f"list {path}"
        while True:
            response = self.request("GET", path, query=asked)
            if response.status != 200:
                raise ApiError(response.status, response.message, action)
            try:
                page = msgspec.json.decode(response.body, type=_List)
            except ValueError as error:
                raise ResettleError(
                    f"cannot {action}: {self.server} did not answer with a list ({error}); "
                    "is it a Kubernetes API server?"
                ) from error
            yield Page(page.items or [], page.metadata.resource_version)
            if not page.metadata.next_page:
                return
            # The token holds the version, and the server refuses the two together.
            asked = {key: asked[key] for key in asked if not key.startswith("resourceVersion")}
            asked = {**asked, "continue": page.metadata.next_page}

    def watch(self, path: str, resource_version: str, timeout_seconds: int = 300) -> Watch:
        """Opens a watch, with one try."""
        query: Query = {
            "watch": "true",
            "resourceVersion": resource_version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": timeout_seconds,
        }
        answer = self._open("GET", path, query, timeout_seconds + 30, is_watch=True)
        return Watch(answer, self.server, path, resource_version)

    def close(self) -> None:
        self._pool.clear()

    def _check_time(self) -> None:
        if self.is_out_of_time and self.is_out_of_time():
            raise Aborted(f"no time is left to wait for {self.server}")

    def _abortably(self, call: Callable[[], Response]) -> Response:
        """A read cannot be interrupted, so it is left behind, on a thread that holds up no exit."""
        answer: Future[Response] = Future()

        def run() -> None:
            try:
                answer.set_result(call())
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        while not wait([answer], timeout=0.1).done:
            self._check_time()
        return answer.result()

    def _patiently(self, send: Callable[[], Response]) -> Response:
        pauses = iter(_PAUSES_AFTER_FAULTS)
        throttled, has_renewed = 0, False
        while True:
            try:
                response = send()
            except ConnectionFailed as error:
                if error.is_lasting or (pause := next(pauses, None)) is None:
                    raise
                self._sleep(pause)
                continue
            is_fault = response.status in _PASSING_FAULTS
            if response.status == 401 and not has_renewed:
                has_renewed = True
            elif response.status == 429 or (is_fault and response.retry_after is not None):
                throttled += 1
                if throttled > _THROTTLED_TRIES:
                    return response
                self._sleep(1.0 if response.retry_after is None else response.retry_after)
            elif is_fault and (pause := next(pauses, None)) is not None:
                self._sleep(pause)
            else:
                return response

    def _open(
        self,
        method: str,
        path: str,
        query: Query | None,
        timeout: float,
        body: bytes | None = None,
        content_type: str = "",
        accept: str = "application/json",
        is_watch: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        credentials, pool = self._fresh()
        headers = urllib3.HTTPHeaderDict(credentials.headers)
        headers.update({"Accept": accept, "User-Agent": f"resettle/{__version__}"})
        if body is not None:
            headers["Content-Type"] = content_type
        if not is_watch:
            headers["Accept-Encoding"] = "gzip"
        try:
            answer = pool.urlopen(
                method,
                self.server + path + (f"?{urlencode(query)}" if query else ""),
                body=body,
                headers=headers,
                retries=False,
                redirect=False,
                timeout=urllib3.Timeout(connect=min(timeout, _CONNECT_SECONDS), read=timeout),
                preload_content=False,
            )
        except (HTTPError, OSError) as error:
            raise ConnectionFailed(self.server, error) from error
        self._is_stale |= answer.status == 401 and credentials is self.credentials
        return answer

    def _fresh(self) -> tuple[Credentials, urllib3.PoolManager]:
        with self._lock:
            if self._is_stale or time.time() >= self.credentials.reload_at:
                loaded = self._source.load()
                if self._is_stale or loaded.route != self.credentials.route:
                    self._pool = pool_for(loaded.route)
                self.credentials, self._is_stale = loaded, False
            return self.credentials, self._pool


def connect(kubeconfig: Path | None, context: str | None) -> Client:
    """Loads credentials, and sends nothing yet."""
    return Client(Source(kubeconfig, context))
