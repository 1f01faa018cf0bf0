"""Asking the Eviction API for one pod, and making sense of the answer."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Literal, NamedTuple, Self

import msgspec

from resettle.apply.brake import check_pause
from resettle.apply.executors import Attempt
from resettle.apply.identity import read_namespaces
from resettle.apply.objects import Object, decode_object
from resettle.apply.options import Options
from resettle.apply.stop import Stop
from resettle.errors import ResettleError
from resettle.kube.client import Aborted, ApiError, Client, ConnectionFailed, Response
from resettle.planfile.document import Move, Plan
from resettle.planfile.folder import eviction

REQUEST_SECONDS = 20.0  # the server can take 10 to report a wrong UID
_THREADS = 8


class Answer(NamedTuple):
    """wait: ask again. recheck: judge it again first. refused: a failure. halt: ask no more."""

    kind: Literal["evicted", "gone", "wait", "recheck", "skip", "refused", "halt"]
    reason: str = ""
    message: str = ""
    retry_after: float | None = None
    is_in_doubt: bool = False  # a request may have taken effect, or may yet


class Sender:
    """Carries requests, on threads of its own."""

    def __init__(
        self, client: Client, plan: Plan, options: Options, may_send: Callable[[], bool]
    ) -> None:
        """`may_send` has the last word before each eviction leaves."""
        self._namespaces = options.namespaces
        self._client, self._plan, self.may_send = client, plan, may_send
        self.pool = ThreadPoolExecutor(_THREADS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.shutdown(cancel_futures=True)

    def check_pause(self) -> None:
        check_pause(read_namespaces(self._client, self._namespaces), self._namespaces)

    def submit(self, attempt: Attempt, is_in_doubt: bool) -> Future[Answer]:
        """`is_in_doubt` carries over from the last try."""
        deadline = time.monotonic() + REQUEST_SECONDS

        def send() -> Answer:
            found = self._look(attempt, is_in_doubt, deadline)
            answer = found if isinstance(found, Answer) else self._post(attempt.move, found)
            return answer._replace(is_in_doubt=answer.is_in_doubt or is_in_doubt)

        return self.pool.submit(send)

    def _look(self, attempt: Attempt, is_in_doubt: bool, deadline: float) -> Answer | Object:
        """The pod, or a reason not to ask: the API charges a budget before it compares UIDs."""
        move, cause = attempt.move, "the Lease is overdue for renewal, or the API is slow"
        held_back = Answer("wait", "delayed", cause)
        if not self.may_send():
            return held_back
        try:
            flags = list(read_namespaces(self._client, self._namespaces, REQUEST_SECONDS, False))
            found = self._client.request("GET", _path(move), timeout=REQUEST_SECONDS, retry=False)
            if found.status not in (200, 404):
                return _fault(found)
            pod = decode_object(found.body) if found.status == 200 else None
            if pod is None or pod.metadata.uid != move.uid or pod.is_leaving:
                reason = "replaced" if pod and pod.metadata.uid != move.uid else "gone"
                return Answer("evicted") if is_in_doubt else Answer("gone", reason)
            check_pause(flags, self._namespaces)
        except Stop as stop:
            return Answer("halt", stop.reason, str(stop))
        except (ResettleError, ValueError) as error:
            if isinstance(error, ApiError) and error.status == 403:
                return Answer("halt", "forbidden", str(error))
            return Answer("wait", "api-error", str(error))
        if changed := attempt.outdated_by or (pod.marks != attempt.marks and "the pod"):
            return Answer("recheck", "changed", f"{changed} has changed since the recheck")
        return pod if self.may_send() and time.monotonic() < deadline else held_back

    def _post(self, move: Move, pod: Object) -> Answer:
        path, body = f"{_path(move)}/eviction", eviction(self._plan, move)
        if move.action == "surge":  # so that a late request fails once the pod is handed back
            version = pod.metadata.resource_version
            body["deleteOptions"]["preconditions"]["resourceVersion"] = version
        try:
            return interpret(self._client.request("POST", path, body, timeout=REQUEST_SECONDS))
        except ResettleError as error:
            was_sent = isinstance(error, ConnectionFailed) and error.was_sent
            is_in_doubt = was_sent or isinstance(error, Aborted)
            return Answer("wait", "api-error", str(error), is_in_doubt=is_in_doubt)


def interpret(response: Response) -> Answer:
    """The meaning of the Eviction API's answer."""
    status, causes = response.status, _causes(response)
    message = " ".join(filter(None, [response.message, *causes.values()]))
    if status in (200, 201):
        return Answer("evicted")
    if status == 404:
        return Answer("wait", "not-found", message)  # the next look at the pod tells who took it
    if status == 409:
        return Answer("wait", "conflict", message)
    if "NamespaceTerminating" in causes:
        return Answer("skip", "namespace-terminating", message)
    if status == 500 and "more than one PodDisruptionBudget" in message:
        return Answer("skip", "several-budgets", message)
    is_overdrawn = "disruptions allowed is negative" in message or "DisruptedPods" in message
    if status in (403, 429) and ("DisruptionBudget" in causes or is_overdrawn):
        return Answer("wait", "budget", message, response.retry_after)
    if status == 429 and "admission webhook" in message:
        return Answer("wait", "webhook", message, response.retry_after)
    if status in (400, 422) or (status == 403 and "cannot create resource" not in message):
        return Answer("refused", "refused", f"the API server refused (HTTP {status}): {message}")
    return _fault(response)._replace(is_in_doubt=status >= 500)


def _fault(response: Response) -> Answer:
    message = f"{response.message} (HTTP {response.status})"
    if response.status == 403:
        return Answer("halt", "forbidden", f"{message}; deploy/rbac.yaml grants what is needed")
    reason = "rate-limit" if response.status == 429 else "api-error"
    return Answer("wait", reason, message, response.retry_after)


def _causes(response: Response) -> dict[str, str]:
    try:
        causes = msgspec.json.decode(response.body)["details"]["causes"]
        return {str(cause.get("reason")): str(cause.get("message", "")) for cause in causes}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def _path(move: Move) -> str:
    return f"/api/v1/namespaces/{move.namespace}/pods/{move.pod}"
