"""What goes on whenever apply waits: news is taken in, moves advance, and the brake is checked.

All decisions are taken on one thread. Others only carry requests and watch events.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from resettle.apply import brake
from resettle.apply.backoff import Backoff
from resettle.apply.eviction import Sender
from resettle.apply.executors import Attempt, Executor
from resettle.apply.executors.cordon import Cordons
from resettle.apply.executors.evict import Evict
from resettle.apply.executors.surge import Surge
from resettle.apply.expectations import Expectations
from resettle.apply.informer import Informer
from resettle.apply.joined import Joined
from resettle.apply.journal import Journal
from resettle.apply.options import Options
from resettle.apply.patcher import Patcher
from resettle.apply.progress import Progress
from resettle.apply.steering import Steerer
from resettle.apply.stop import Stop, halt
from resettle.planfile.document import Move
from resettle.planfile.verify import Reviewed

VERDICT_SECONDS = 10.0  # at most: metrics and the clock change with no word from a watch
_TICK_SECONDS = 0.02
_SAVE_SECONDS = 0.5


class Checks(NamedTuple):
    """Each raises Stop."""

    alive: Callable[[], None]  # no signal, and the Lease is ours
    time: Callable[[], None]  # the plan has not expired, and a window is open


@dataclass
class Pulse:
    reviewed: Reviewed
    options: Options
    journal: Journal
    informer: Informer
    sender: Sender
    patcher: Patcher
    expectations: Expectations
    checks: Checks
    stop: Stop | None = None
    _next_save: float = 0.0

    def __post_init__(self) -> None:
        self.backoff, self._baseline = Backoff(self.options), self.reviewed.plan.baseline
        sender, patcher, informer = self.sender, self.patcher, self.informer
        books = self.journal, self.expectations, self.backoff
        self.cordons = Cordons(self.reviewed, patcher, informer.lister, self.journal)
        self.progress = Progress(
            self.reviewed.plan,
            self.options,
            self.journal,
            informer.lister,
            self.cordons,
            informer.snapshot,
        )
        self.joined = Joined(self.reviewed, informer.lister)
        self.steerer = Steerer(patcher, informer.lister, self.journal, self.options)
        self.executors: dict[str, Executor] = {
            "evict": Evict(sender, informer.lister, *books),
            "surge": Surge(
                self.reviewed, self.options, sender, patcher, informer, *books, self.check_brake
            ),
        }

    def begin(self) -> None:
        """Returns once the moves that an earlier run left under way have ended."""
        self.await_fresh_state()
        brake.check_called_off(self.informer.lister, self.reviewed)
        self._baseline = brake.trusted_baseline(self.informer.lister, self.reviewed)
        self.expectations.resume()
        self.settle()

    def close(self) -> None:
        for executor in self.executors.values():
            executor.close()
        self.steerer.close()

    def started(self) -> list[Move]:
        return [move for executor in self.executors.values() for move in executor.moves]

    def tick(self) -> list[Attempt]:
        """Take in what has happened. Returns the attempts to try again."""
        self.checks.alive()
        self.informer.poll(_TICK_SECONDS)
        again = []
        for executor in self.executors.values():
            try:
                again += executor.tick()
            except Stop as stop:
                self.wind_down(stop)
        if self.informer.is_fresh:
            self.expectations.look()
            self.steerer.tick(self.started())
        if failures := self.expectations.too_many_failures():
            self.wind_down(failures)
        if time.monotonic() > self._next_save:
            self.update_progress()
            self.journal.save()
            self._next_save = time.monotonic() + _SAVE_SECONDS
        return again

    def update_progress(self) -> None:
        if self.informer.is_fresh:
            self.progress.update()

    def check_brake(self) -> None:
        brake.check_called_off(self.informer.lister, self.reviewed)
        self.checks.time()
        self.joined.check()
        brake.check_pause(self.informer.lister.namespaces.values(), self.options.namespaces)
        expected = self.expectations.expected_pending()
        expected += Counter(move.owner_uid for move in self.started())
        brake.check_health(
            self.informer.lister,
            self.reviewed,
            self._baseline,
            expected,
            self.journal.open_moves(),
        )
        if self.reviewed.plan.until_empty:  # a surge that has begun is stopped by nothing else
            for refusal in self.cordons.refusals(self.executors["surge"].moves).values():
                raise halt(refusal.reason, f"{refusal.message}; run apply again for the others")

    def wind_down(self, stop: Stop) -> None:
        """Start no further eviction, but see those under way to their end."""
        if self.stop is None:
            self.stop = stop
            for executor in self.executors.values():
                executor.wind_down()
            if self.expectations.under_way:
                self.journal.note(f"stopping once the pods under way have landed: {stop}")

    def settle(self) -> None:
        self.tick()
        while self.expectations.under_way or self.started():
            self.tick()
        if self.stop:
            raise self.stop

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.tick()

    def await_fresh_state(self) -> None:
        self.tick()
        while not self.informer.is_fresh:
            self.tick()
