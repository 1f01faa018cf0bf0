"""SIGTERM and SIGINT, which a runner or a kubelet sends shortly before it kills."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def handled_by(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Python lets only the main thread handle signals, so on another this does nothing."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if is_main else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def postponed() -> Iterator[None]:
    """A signal takes effect when the block has ended."""
    received: list[int] = []
    try:
        with handled_by(lambda number, _: received.append(number)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


def end_on_sigterm() -> None:
    """Any process does so but a container's first, for which Linux drops an unhandled signal."""
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
