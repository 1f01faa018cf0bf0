"""Starting servers on loopback, and waiting for them."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import platformdirs
from filelock import FileLock

_CLAIMED = []  # the locks of this process's ports


def free_port():
    """A port that stays free until its server starts, however many tests run at once.

    Outgoing connections get higher ports, and a lock keeps other tests off this one. The lock comes
    first: to probe another's port is to hold it, just when its server may want to listen.
    """
    folder = platformdirs.user_cache_path("resettle-tests", ensure_exists=True) / "ports"
    for port in range(20_000, 30_000):
        with suppress(OSError), socket.socket() as probe:  # a lock's timeout is one too
            lock = FileLock(folder / str(port), timeout=0)
            lock.acquire()
            _CLAIMED.append(lock)
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no port is free")


def wait_for(condition, what, seconds=120):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)
    return value


@contextmanager
def running(command, log, **options):
    """Run a server for the length of the block, with its output in the file `log`."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
