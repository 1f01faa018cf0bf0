"""When to ask again for an eviction that was not granted, and when to stop asking."""

import time

from resettle.apply.eviction import Answer
from resettle.apply.options import Options
from resettle.planfile.document import Move

# The cluster works, and says "not now". Past the deadline these skip a move; faults halt the run.
TEMPORARY_REFUSALS = ("budget", "webhook", "changed")
_LONGEST_DELAY = 5.0


class Backoff:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.next_request = 0.0  # of any move, on the monotonic clock
        self._not_before: dict[str, float] = {}  # by UID
        # A workload's moves share a deadline, so that a shut budget is waited for only once.
        self._refused_since: dict[tuple[str, str], float] = {}
        self._failing_since: dict[str, float] = {}  # by UID

    def not_before(self, move: Move) -> float:
        """On the monotonic clock; zero for a move that has not been refused."""
        return self._not_before.get(move.uid, 0.0)

    def accepted(self, move: Move) -> None:
        self._refused_since.pop(move.workload_key, None)

    def refused(self, move: Move, answer: Answer) -> tuple[float | None, float]:
        """The seconds until the next try, or None past the deadline; and the seconds waited."""
        clock, options = time.monotonic(), self._options
        is_temporary = answer.reason in TEMPORARY_REFUSALS
        if is_temporary or clock - self.not_before(move) > max(options.api_seconds, 60):
            self._failing_since.pop(move.uid, None)  # the last fault was too long ago to count
        if is_temporary:
            waited = clock - self._refused_since.setdefault(move.workload_key, clock)
            left = options.budget_seconds - waited
        else:
            waited = clock - self._failing_since.setdefault(move.uid, clock)
            left = options.api_seconds - waited
        if left <= 0:
            return None, waited
        delay = min(answer.retry_after or min(0.2 + waited / 4, _LONGEST_DELAY), left)
        self._not_before[move.uid] = clock + delay
        if answer.reason == "rate-limit":
            self.next_request = max(self.next_request, clock + delay)
        return delay, waited
