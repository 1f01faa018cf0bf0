"""The Lease that keeps two appliers off one cluster.

No clocks are compared. A waiter takes over once the Lease has not changed for its duration, by
the waiter's own clock; the holder stops evicting well before that could be so.
"""

import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import Any, Self
from urllib.parse import quote

import msgspec

from resettle.apply.options import Options
from resettle.apply.stop import Signals, Stop, halt
from resettle.errors import ResettleError
from resettle.kube.client import ApiError, Client

LEASE_NAME = "resettle-apply"
_REFUSALS = (400, 403, 404, 422)
_POLL_SECONDS = 0.25
_TRUSTED_SHARE = 2 / 3  # of the duration

Document = dict[str, Any]


class Leases:
    """One in our own namespace, and one in kube-system, where appliers of other namespaces meet.
    Each is held where it may be written, and waited for where it may be read."""

    def __init__(
        self, client: Client, options: Options, signals: Signals, note: Callable[[str], None]
    ) -> None:
        identity = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(4)}"
        self._options, self._stack, self._held = options, ExitStack(), list[_Lease]()
        lapsed: set[str | None] = set()
        self._wanted = {
            namespace: _Lease(client, options, signals, note, namespace, identity, lapsed)
            for namespace in options.namespaces
        }

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for count, (namespace, lease) in enumerate(self._wanted.items(), 1):
                try:
                    self._held.append(stack.enter_context(lease))
                except ApiError as error:
                    is_last_chance = count == len(self._wanted) and not self._held
                    is_needed = is_last_chance or namespace == self._options.lease_namespace
                    if is_needed or error.status not in _REFUSALS:
                        raise
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def is_held(self) -> bool:
        return all(lease.is_held for lease in self._held)

    def check(self) -> None:
        for lease in self._held:
            lease.check()

    def await_renewal(self) -> None:
        """Returns once they are certainly ours, and otherwise raises Stop."""
        while not self.is_held:
            self.check()
            time.sleep(_POLL_SECONDS)


class _Lease:
    def __init__(
        self,
        client: Client,
        options: Options,
        signals: Signals,
        note: Callable[[str], None],
        namespace: str,
        identity: str,
        lapsed: set[str | None],
    ) -> None:
        """`lapsed` gathers the holders that have let a Lease lapse, and so have stopped work."""
        self._client, self._options, self._signals, self._note = client, options, signals, note
        self._folder = f"/apis/coordination.k8s.io/v1/namespaces/{quote(namespace, safe='')}/leases"
        self._name, self._identity, self._lapsed = f"{namespace}/{LEASE_NAME}", identity, lapsed
        self._renewed_at = float("-inf")
        self._loss: Stop | None = None
        self._trouble = ""
        self._is_done = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def __enter__(self) -> Self:
        self._acquire()
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_done.set()
        self._renewer.join()
        for _try in range(3):  # if all fail, it lapses
            with suppress(ResettleError):
                current = self._read()
                if not current or _holder(current) != self._identity or self._write(current, None):
                    return

    @property
    def is_held(self) -> bool:
        """Whether it is certain that nobody else has taken over."""
        age = time.monotonic() - self._renewed_at
        return not self._loss and age < self._options.lease_seconds * _TRUSTED_SHARE

    def check(self) -> None:
        if self._loss:
            raise self._loss
        if self._signals.is_grace_over():
            self._signals.check()
        options = self._options
        if time.monotonic() - self._renewed_at > options.lease_seconds + options.api_seconds:
            raise halt("api-unavailable", f"cannot renew the Lease {self._name}: {self._trouble}")

    def _acquire(self) -> None:
        started = reached_at = time.monotonic()
        seen_spec, seen_at, announced = None, started, None
        while True:
            self._signals.check()
            try:
                current = self._read()
                reached_at, holder = time.monotonic(), _holder(current)
                spec = current.get("spec", {}) if current else {}
                if spec != seen_spec:
                    seen_spec, seen_at = spec, reached_at
                has_lapsed = reached_at - seen_at >= spec.get("leaseDurationSeconds", 15)
                if holder in (None, self._identity, *self._lapsed) or has_lapsed:
                    if self._write(current, self._identity):
                        self._lapsed.add(holder)
                        return
                elif holder != announced:
                    self._note(f"waiting for the Lease {self._name}, which {holder} holds")
                    announced = holder
            except ResettleError as error:
                is_final = isinstance(error, ApiError) and error.status in _REFUSALS
                if is_final or time.monotonic() - reached_at > self._options.api_seconds:
                    raise
                self._trouble = str(error)
            if time.monotonic() - started > self._options.lease_wait_seconds:
                cause = f"another applier, {announced}, holds it" if announced else self._trouble
                raise halt("lease-held", f"gave up waiting for the Lease {self._name}: {cause}")
            time.sleep(_POLL_SECONDS)

    def _keep_renewing(self) -> None:
        while not self._is_done.wait(self._options.lease_seconds / 6):
            try:
                current = self._read()
                if (holder := _holder(current)) != self._identity:
                    cause = f"{holder} has taken it" if holder else "it was freed or deleted"
                    self._loss = halt("lease-lost", f"lost the Lease {self._name}: {cause}")
                    return
                self._write(current, self._identity)
            except ResettleError as error:
                self._trouble = str(error)

    def _read(self) -> Document | None:
        response = self._client.request(
            "GET", f"{self._folder}/{LEASE_NAME}", timeout=self._timeout, retry=False
        )
        if response.status == 404:
            return None
        with suppress(ValueError):
            if response.status == 200:
                return msgspec.json.decode(response.body, type=Document)
        raise ApiError(response.status, response.message, f"read the Lease {self._name}")

    def _write(self, current: Document | None, holder: str | None) -> bool:
        """False if it has changed since it was read: its resourceVersion guards the write."""
        sent_at, stamp = time.monotonic(), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        lease = current or {"metadata": {"name": LEASE_NAME}}
        spec = {"holderIdentity": holder, "renewTime": stamp}
        if _holder(current) != holder:
            spec["acquireTime"] = stamp
        duration = {"leaseDurationSeconds": self._options.lease_seconds}
        body = lease | {"spec": lease.get("spec", {}) | spec | duration}
        method, path = (
            ("PUT", f"{self._folder}/{LEASE_NAME}") if current else ("POST", self._folder)
        )
        response = self._client.request(method, path, body, timeout=self._timeout)
        if response.status == 409:
            return False
        if response.status not in (200, 201):
            raise ApiError(response.status, response.message, f"write the Lease {self._name}")
        self._renewed_at = sent_at if holder else float("-inf")
        return True

    @property
    def _timeout(self) -> float:
        return min(max(self._options.lease_seconds / 3, 1.0), 10.0)


def _holder(lease: Document | None) -> str | None:
    return (lease or {}).get("spec", {}).get("holderIdentity") or None
