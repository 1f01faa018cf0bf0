"""A forge's JSON API: retries, rate limits and paging."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeVar
from urllib.parse import unquote, urlencode
from urllib.request import getproxies, proxy_bypass

import msgspec
import urllib3
from urllib3 import BaseHTTPResponse as Answer

from resettle import __version__
from resettle.errors import ResettleError
from resettle.output import printable
from resettle.propose.git import RETRY_SECONDS
from resettle.urls import redact

T = TypeVar("T")

_LONGEST_WAIT_SECONDS = 300
_UNSTATED_WAIT_SECONDS = 60
_TIMEOUT_SECONDS = 60
_RETRIED = {403, 429, *range(500, 600)}
_HEADERS = {"Accept": "application/json", "User-Agent": f"resettle/{__version__}"}
_LATER = "the next run takes up from here"
_HINTS = {
    301: "the repository has moved, so update origin's URL",
    401: "the token is wrong or has expired",
    403: "the token must be allowed to write contents, pull requests and issues",
    404: "check origin's URL, --api-url, and that the token can see the repository",
}


class ApiError(ResettleError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class _Retry(urllib3.Retry):
    """With the forges' own ways to state a rate limit, and a word before each wait."""

    announce: Callable[[Answer | Exception, float], None]

    def get_backoff_time(self) -> float:
        return RETRY_SECONDS[len(self.history) - 1]

    def get_retry_after(self, response: Answer) -> float | None:
        return _rate_limit_wait(response, len(self.history) - 1)

    def increment(self, method: Any, url: Any, response: Any = None, **more: Any) -> Self:  # type: ignore[override]
        wait = _rate_limit_wait(response, len(self.history)) if response else None
        if (response and _is_refusal(response)) or (wait or 0) > _LONGEST_WAIT_SECONDS:
            raise urllib3.exceptions.MaxRetryError(more["_pool"], url)
        retry = super().increment(method, url, response, **more)
        retry.announce = self.announce
        self.announce(response or more["error"], wait or retry.get_backoff_time())
        return retry


class Api:
    def __init__(self, root: str, token: str, warn: Callable[[str], None]) -> None:
        self.root, self._token, self._warn = root, token, warn
        self._pool = _pool_for(root)

    def at(self, root: str) -> "Api":
        """Another API of the same server."""
        return Api(root, self._token, self._warn)

    def call(
        self, method: str, path: str, shape: type[T], body: object = None, once: bool = False
    ) -> T:
        return self._decode(self._request(method, path, body, once), path, shape)

    def pages(self, path: str, shape: type[T], query: Mapping[str, object]) -> Iterator[T]:
        """The items of a list. Page numbers are counted here, so no given URL is followed."""
        seen = 0
        for page in itertools.count(1):
            answer = self._request("GET", f"{path}?{urlencode({**query, 'page': page})}", None)
            items: list[T] = self._decode(answer, path, list[shape] | None) or []  # type: ignore[valid-type, arg-type]
            yield from items
            seen += len(items)
            more = (
                'rel="next"' in answer.headers.get("Link", "")
                or answer.headers.get("X-Next-Page")
                or (_number(answer.headers, "X-Total-Count") or 0) > seen
            )
            if not items or not more:
                return

    def _decode(self, answer: Answer, path: str, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(answer.data or b"null", type=shape)
        except msgspec.DecodeError as error:
            raise ApiError(
                f"{self._safe(self.root + path)}: not the answer of this forge's API ({error}); "
                "check --forge and --api-url"
            ) from None

    def _request(self, method: str, path: str, body: object, once: bool = False) -> Answer:
        url = self.root + path

        def problem(cause: Answer | Exception | None) -> str:
            status, said = "no answer", str(cause)
            if isinstance(cause, Answer):
                status, said = str(cause.status), cause.data.decode(errors="replace")
            return f"{method} {self._safe(url)}: {status}: {self._safe(said)[:300]}"

        retry = _Retry(
            0 if once else len(RETRY_SECONDS), allowed_methods=None, status_forcelist=_RETRIED
        )
        retry.raise_on_status = False
        retry.announce = lambda why, s: self._warn(f"{problem(why)}; trying again in {s:.0f} s")
        headers = {"Authorization": f"Bearer {self._token}", **_HEADERS}
        try:
            # A redirect would carry the token to wherever it points.
            answer = self._pool.request(
                method, url, headers=headers, json=body, retries=retry, redirect=False
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(f"{problem(getattr(error, 'reason', error))}; {_LATER}") from None
        if 200 <= answer.status < 300:
            return answer
        hint = _HINTS.get(answer.status) if _is_refusal(answer) else _LATER
        raise ApiError("; ".join(filter(None, (problem(answer), hint))), answer.status)

    def _safe(self, text: str) -> str:
        return printable(" ".join(redact(text, [self._token]).split()))


def _pool_for(root: str) -> urllib3.PoolManager:
    """By way of the proxy that the environment names, if any."""
    url = urllib3.util.parse_url(root)
    if not (given := getproxies().get(url.scheme or "")) or proxy_bypass(url.netloc or ""):
        return urllib3.PoolManager(timeout=_TIMEOUT_SECONDS)
    proxy = urllib3.util.parse_url(given if "://" in given else f"http://{given}")
    login = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth))
    return urllib3.ProxyManager(proxy.url, proxy_headers=login, timeout=_TIMEOUT_SECONDS)


def _is_refusal(answer: Answer) -> bool:
    return answer.status < 500 and _rate_limit_wait(answer) is None


def _rate_limit_wait(answer: Answer, retries: int = 0) -> float | None:
    """The seconds to wait, if the answer is a rate limit. GitHub gives those as 403 too."""
    if answer.status not in (403, 429):
        return None
    if (seconds := _number(answer.headers, "Retry-After")) is not None:
        return seconds
    for prefix in ("X-RateLimit", "RateLimit"):
        reset = _number(answer.headers, f"{prefix}-Reset")
        if reset and _number(answer.headers, f"{prefix}-Remaining") == 0:
            return max(reset - time.time(), 0) + 1
    if answer.status == 429 or b"rate limit" in answer.data:
        return _UNSTATED_WAIT_SECONDS << retries  # doubled each time, as GitHub asks
    return None


def _number(headers: Mapping[str, str], name: str) -> int | None:
    value = headers.get(name, "")
    return int(value) if value.isdecimal() else None
