"""The events of one WATCH request."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
import urllib3
from msgspec import Raw, Struct
from urllib3.exceptions import HTTPError

from resettle.kube.responses import ApiError, ConnectionFailed, Response


class Event(NamedTuple):
    type: str  # ADDED, MODIFIED or DELETED
    raw: bytes  # the object
    uid: str


class _Line(Struct):
    type: str
    object: Raw


class _Metadata(Struct, rename="camel"):
    uid: str = ""
    resource_version: str = ""


class _Object(Struct):
    metadata: _Metadata


class _Failure(Struct):
    code: int = 500
    message: str = ""


class Watch:
    """Iteration ends when the server's timeout does, or after `close`.

    It raises ConnectionFailed on a break, after which a new watch can go on from
    `resource_version`, and ApiError on a refusal. Status 410 means: list again.
    """

    def __init__(
        self, answer: urllib3.BaseHTTPResponse, server: str, path: str, resource_version: str
    ) -> None:
        self._answer, self._server, self._action = answer, server, f"watch {path}"
        self._is_closed = False
        self.resource_version = resource_version  # of the latest event or bookmark

    def __iter__(self) -> Iterator[Event]:
        answer = self._answer
        try:
            if answer.status != 200:
                said = Response(answer.status, answer.headers, answer.data).message
                raise ApiError(answer.status, said, self._action)
            for text in self._lines():
                line = msgspec.json.decode(text, type=_Line)
                if line.type == "ERROR":
                    failure = msgspec.json.decode(line.object, type=_Failure)
                    raise ApiError(failure.code, failure.message, self._action)
                metadata = msgspec.json.decode(line.object, type=_Object).metadata
                if line.type != "BOOKMARK":
                    yield Event(line.type, bytes(line.object), metadata.uid)
                self.resource_version = metadata.resource_version or self.resource_version
        except (HTTPError, OSError, ValueError) as error:
            if not self._is_closed:
                raise ConnectionFailed(self._server, error) from error
        finally:
            answer.close()
            answer.release_conn()

    def close(self) -> None:
        """May be called from another thread, to end a read that is waiting."""
        self._is_closed = True
        with suppress(OSError, ValueError, RuntimeError):
            self._answer.shutdown()

    def _lines(self) -> Iterator[bytes]:
        rest = b""
        while chunk := self._answer.read1(2**16):
            *lines, rest = (rest + chunk).split(b"\n")
            yield from filter(bytes.strip, lines)
        if rest.strip():
            yield rest
