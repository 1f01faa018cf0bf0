"""What an API server answers, and how its failures are put into words."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from urllib3 import exceptions

from resettle.errors import ResettleError

_LONGEST_WAIT_SECONDS = 120


class _Status(msgspec.Struct):
    message: str


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # whatever their letter case
    body: bytes

    @property
    def message(self) -> str:
        """The message of a Status, or else the start of the body."""
        try:
            return msgspec.json.decode(self.body, type=_Status).message
        except ValueError:
            return " ".join(self.body[:300].decode(errors="replace").split())

    @property
    def retry_after(self) -> float | None:
        """In seconds."""
        given = self.headers.get("Retry-After", "").strip()
        return min(float(given), _LONGEST_WAIT_SECONDS) if given.isdecimal() else None


class ApiError(ResettleError):
    """The server answered, and refused."""

    def __init__(self, status: int, said: str, action: str) -> None:
        advice = {
            401: "; the server does not accept these credentials: log in again, or renew the token",
            403: "; these credentials lack that right (deploy/rbac.yaml grants what is needed)",
        }
        super().__init__(f"cannot {action}: {said} (HTTP {status}){advice.get(status, '')}")
        self.status = status


class Aborted(ResettleError):
    """The client's time is up. The request may have taken effect, and is not to be tried again."""


class ConnectionFailed(ResettleError):
    """No whole answer came. Unless `was_sent` is false, the request may have taken effect."""

    def __init__(self, server: str, error: Exception) -> None:
        cause = str(error.__cause__ or error)
        self.is_lasting = False  # trying again will not help
        self.was_sent = not isinstance(
            error, exceptions.ConnectTimeoutError | exceptions.ProxyError
        )
        if isinstance(error, exceptions.ProxyError):
            cause = f"its proxy failed: {error.original_error}"
        elif isinstance(error, exceptions.SSLError) and "CERTIFICATE" in str(error):
            self.is_lasting = True
            cause = f"TLS failed: {error}; check the certificates that are configured for it"
        elif isinstance(error, exceptions.NewConnectionError):
            cause += "; is it running, and can it be reached from here?"
        elif isinstance(error, exceptions.TimeoutError):
            cause = "it did not answer in time"
        super().__init__(f"cannot talk to {server}: {cause}")
