"""A forge's JSON API: retries, rate limits and paging."""

import http.client
import itertools
import json
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from email.message import Message
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec

from resettle import __version__
from resettle.errors import ResettleError
from resettle.output import printable
from resettle.propose.git import redact

T = TypeVar("T")

RETRY_SECONDS = (1, 3, 10, 30)
_LONGEST_WAIT_SECONDS = 300
_UNSTATED_WAIT_SECONDS = 60
_TIMEOUT_SECONDS = 60
_HINTS = {
    301: "the repository has moved, so update origin's URL",
    401: "the token is wrong or has expired",
    403: "the token must be allowed to write contents and pull requests",
    404: "check origin's URL, --api-url, and that the token can see the repository",
}


class ApiError(ResettleError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class _Answer:
    status: int  # 0 if there was none
    headers: Message
    body: bytes


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the token to wherever it points."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Api:
    def __init__(self, root: str, token: str, warn: Callable[[str], None]) -> None:
        self._root = root
        self._token = token
        self._warn = warn
        self._opener = urllib.request.build_opener(_NoRedirects)

    def call(self, method: str, path: str, shape: type[T], body: object = None) -> T:
        decoded: T = self._decode(self._request(method, path, body), path, shape)
        return decoded

    def pages(self, path: str, shape: type[T], query: Mapping[str, object]) -> Iterator[T]:
        """The items of a list. Page numbers are counted here, so no given URL is followed."""
        seen = 0
        for page in itertools.count(1):
            answer = self._request("GET", f"{path}?{urlencode({**query, 'page': page})}", None)
            items: list[T] = self._decode(answer, path, list[shape] | None) or []  # type: ignore[valid-type]
            yield from items
            seen += len(items)
            more = (
                'rel="next"' in answer.headers.get("Link", "")
                or answer.headers.get("X-Next-Page")
                or (_number(answer.headers, "X-Total-Count") or 0) > seen
            )
            if not items or not more:
                return

    def _decode(self, answer: _Answer, path: str, shape: Any) -> Any:
        try:
            return msgspec.json.decode(answer.body, type=shape)
        except msgspec.DecodeError as error:
            raise ApiError(
                f"{self._safe(self._root + path)}: not the answer of this forge's API ({error}); "
                "check --forge and --api-url"
            ) from None

    def _request(self, method: str, path: str, body: object) -> _Answer:
        for pause in (*RETRY_SECONDS, None):
            answer = self._send(method, path, body)
            if 200 <= answer.status < 300:
                return answer
            said = self._safe(answer.body.decode(errors="replace"))[:300]
            where = self._safe(self._root + path)
            problem = f"{method} {where}: {answer.status or 'no answer'}: {said}"
            wait = _rate_limit_wait(answer)
            if wait is None and 0 < answer.status < 500:
                hint = _HINTS.get(answer.status)
                raise ApiError(f"{problem}; {hint}" if hint else problem, answer.status)
            if pause is None or (wait or 0) > _LONGEST_WAIT_SECONDS:
                break
            wait = pause if wait is None else wait
            self._warn(f"{problem}; trying again in {wait:.0f} s")
            time.sleep(wait)
        raise ApiError(f"{problem}; the next run takes up from here", answer.status)

    def _send(self, method: str, path: str, body: object) -> _Answer:
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": f"resettle/{__version__}",
        }
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self._root + path, data, headers, method=method)
        try:
            try:
                response = self._opener.open(request, timeout=_TIMEOUT_SECONDS)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                return _Answer(response.status, response.headers, response.read())
        except (OSError, http.client.HTTPException) as error:
            return _Answer(0, Message(), str(error).encode())

    def _safe(self, text: str) -> str:
        return printable(" ".join(redact(text, [self._token]).split()))


def _rate_limit_wait(answer: _Answer) -> float | None:
    """The seconds to wait, if the answer is a rate limit. GitHub gives those as 403 too."""
    if answer.status not in (403, 429):
        return None
    if (seconds := _number(answer.headers, "Retry-After")) is not None:
        return seconds
    for prefix in ("X-RateLimit", "RateLimit"):
        reset = _number(answer.headers, f"{prefix}-Reset")
        if reset and _number(answer.headers, f"{prefix}-Remaining") == 0:
            return max(reset - time.time(), 0) + 1
    if answer.status == 429 or b"rate limit" in answer.body:
        return _UNSTATED_WAIT_SECONDS
    return None


def _number(headers: Message, name: str) -> int | None:
    value = headers.get(name, "")
    return int(value) if value.isdecimal() else None
