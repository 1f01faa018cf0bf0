"""Evict and Remove: one request, which cannot be undone."""

from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from resettle.apply.backoff import TEMPORARY_REFUSALS, Backoff
from resettle.apply.eviction import Answer, Sender
from resettle.apply.executors import Attempt
from resettle.apply.expectations import Expectations
from resettle.apply.journal import Journal
from resettle.apply.lister import Lister
from resettle.apply.stop import Stop, halt
from resettle.planfile.document import Move


@dataclass
class Evict:
    _sender: Sender
    _lister: Lister
    _journal: Journal
    _expectations: Expectations
    _backoff: Backoff
    _requests: dict[Future[Answer], Attempt] = field(default_factory=dict)

    @property
    def moves(self) -> list[Move]:
        return [attempt.move for attempt in self._requests.values()]

    def start(self, attempt: Attempt) -> None:
        move, pod = attempt.move, self._lister.pod(attempt.move.uid)
        is_in_doubt = self._journal[move].outcome == "requested"
        if not is_in_doubt:  # else the pod may have left, and its replacement come
            attempt.earlier_pods = self._lister.uids_of(move.owner_uid)
            self._journal.mark_requested(move, was_ready=pod is None or pod.is_true("Ready"))
        self._journal.save()  # before the request, so that no eviction goes unrecorded
        self._requests[self._sender.submit(attempt, is_in_doubt)] = attempt

    def tick(self) -> list[Attempt]:
        done = [(future, attempt) for future, attempt in self._requests.items() if future.done()]
        return [attempt for future, attempt in done if self._receive(future)]

    def wind_down(self) -> None:
        for attempt in self._requests.values():
            attempt.outdated_by = "the brake"

    def close(self) -> None:
        for future in list(self._requests):
            with suppress(Stop):
                self._receive(future)

    def _receive(self, future: Future[Answer]) -> bool:
        """Act on the API server's answer. Returns whether to try again on the same verdict."""
        attempt, answer = self._requests.pop(future), future.result()
        move = attempt.move
        if answer.kind == "evicted":
            self._backoff.accepted(move)
            self._expectations.begin(attempt)
        elif answer.kind == "gone":
            self._expectations.follow_departed(move, answer.reason)
        elif answer.kind == "skip":
            self._journal.finish(move, "skipped", answer.reason, answer.message)
        elif answer.kind == "refused":
            self._expectations.fail(move, answer.reason, answer.message)
        else:
            self._journal.mark_waiting(move, answer.reason, answer.message, answer.is_in_doubt)
            if answer.kind == "halt":
                raise halt(answer.reason, answer.message)
            self._postpone(move, answer)
        return answer.kind == "wait"

    def _postpone(self, move: Move, answer: Answer) -> None:
        delay, waited = self._backoff.refused(move, answer)
        if delay is None and answer.reason in TEMPORARY_REFUSALS:
            message = f"gave up after {waited:.0f} s: {answer.message}"
            self._journal.finish(move, "skipped", answer.reason, message)
        elif delay is None:
            message = f"could not evict {move.key} in {waited:.0f} s: {answer.message}"
            raise halt("api-unavailable", message)
