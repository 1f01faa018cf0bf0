"""Starting the attempts of one round, while their verdicts hold."""

import time
from collections.abc import Sequence

from resettle.apply.executors import Attempt
from resettle.apply.pulse import VERDICT_SECONDS, Pulse
from resettle.apply.stop import Stop


class Dispatch:
    def __init__(self, pulse: Pulse) -> None:
        self._pulse = pulse
        self._informer = pulse.informer
        self._expectations = pulse.expectations
        self._backoff = pulse.backoff
        self._options = pulse.options
        self._steerer = pulse.steerer
        self._starved_since: float | None = None

    def run(self, attempts: list[Attempt]) -> None:
        """One round. A move whose verdict dies, or grows old, is left for the next."""
        queue, good_until = list(attempts), time.monotonic() + VERDICT_SECONDS
        breaks, evicted = self._informer.breaks, self._expectations.count
        while queue or self._pulse.started():
            queue += self._pulse.tick()
            if self._informer.breaks != breaks:
                for attempt in attempts:
                    attempt.outdated_by = "the watch"
            queue[:] = [
                t for t in queue if not t.outdated_by and self._expectations.is_open(t.move)
            ]
            is_all_refused = all(self._backoff.not_before(attempt.move) for attempt in queue)
            has_landed = self._expectations.count > evicted and not self._expectations.under_way
            is_old = time.monotonic() > good_until
            is_overtaken = is_all_refused and has_landed and not self._pulse.started()
            if self._pulse.stop or is_old or is_overtaken:
                queue.clear()
            elif self._informer.is_fresh and self._pulse.sender.may_send():
                self._send_next(queue)
        self._informer.invalidator.clear()
        self._give_up_on_churn(attempts)
        self._pulse.settle()

    def _give_up_on_churn(self, attempts: Sequence[Attempt]) -> None:
        """Where verdicts keep dying before any can be used, the moves are skipped in the end."""
        if not attempts or any(attempt.is_started for attempt in attempts):
            self._starved_since = None
            return
        clock = time.monotonic()
        self._starved_since = self._starved_since or clock
        if (waited := clock - self._starved_since) > self._options.budget_seconds:
            self._starved_since = None
            for attempt in attempts:
                if attempt.outdated_by and self._expectations.is_open(attempt.move):
                    message = f"gave up after {waited:.0f} s: {attempt.outdated_by} keeps changing"
                    self._pulse.journal.finish(attempt.move, "skipped", "changed", message)

    def _send_next(self, queue: list[Attempt]) -> None:
        clock = time.monotonic()
        moving = len(self._pulse.started()) + self._expectations.under_way
        if not queue or moving >= self._options.concurrency or clock < self._backoff.next_request:
            return
        attempt = min(queue, key=lambda each: self._backoff.not_before(each.move))
        if clock < self._backoff.not_before(attempt.move) or not self._steerer.prepare(attempt):
            return
        try:
            self._pulse.check_brake()
        except Stop as stop:
            self._pulse.wind_down(stop)
            return
        queue.remove(attempt)
        attempt.is_started = True
        self._pulse.executors[attempt.move.action].start(attempt)
        self._backoff.next_request = clock + 1 / self._options.rate
