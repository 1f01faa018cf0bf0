"""Ending a run before the plan is done."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from resettle.errors import ResettleError
from resettle.kube.client import Client
from resettle.records.documents import CALLED_OFF, Status
from resettle.signals import handled_by

_EXIT_CODES = {"deferred": 0, "expired": 2}


class Stop(ResettleError):
    """The receipt's status, a stable word for the cause, and the cause for people."""

    def __init__(self, status: Status, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.exit_code = 0 if reason == CALLED_OFF else _EXIT_CODES.get(status, 1)


def halt(reason: str, message: str) -> Stop:
    return Stop("halted", reason, message)


def called_off() -> Stop:
    return halt(CALLED_OFF, "the drain has been called off")


class Signals:
    """Notes SIGTERM and SIGINT, so that the run ends between steps. The same again ends it now."""

    def __init__(self, grace_seconds: float) -> None:
        self.received: str | None = None
        self._grace_seconds, self._deadline = grace_seconds, float("inf")

    def is_grace_over(self) -> bool:
        return time.monotonic() > self._deadline

    def check(self) -> None:
        if self.received:
            message = f"stopped by {self.received}; run apply again to finish"
            raise Stop("interrupted", "signal", message)

    @contextmanager
    def catching(self, client: Client) -> Iterator[None]:
        """Whoever sends a signal is about to kill, so the client stops when the grace is over."""
        client.is_out_of_time = self.is_grace_over
        with handled_by(self._note):
            yield

    def _note(self, number: int, _: object) -> None:
        self.received = signal.Signals(number).name
        self._deadline = min(self._deadline, time.monotonic() + self._grace_seconds)
        signal.signal(number, signal.SIG_DFL)
