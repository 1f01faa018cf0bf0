"""Ending a run before the plan is done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from resettle.errors import ResettleError
from resettle.records.documents import Status

_EXIT_CODES = {"deferred": 0, "expired": 2}


class Stop(ResettleError):
    """The receipt's status, a stable word for the cause, and the cause for people."""

    def __init__(self, status: Status, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.exit_code = _EXIT_CODES.get(status, 1)


def halt(reason: str, message: str) -> Stop:
    return Stop("halted", reason, message)


class Signals:
    """Notes SIGTERM and SIGINT, so that the run ends between steps. A second one ends it now."""

    def __init__(self) -> None:
        self.received: str | None = None

    def check(self) -> None:
        if self.received:
            message = f"stopped by {self.received}; run apply again to finish"
            raise Stop("interrupted", "signal", message)

    @contextmanager
    def catching(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGTERM, signal.SIGINT) if is_main else ()
        before = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        self.received = signal.Signals(number).name
        signal.signal(number, signal.SIG_DFL)
