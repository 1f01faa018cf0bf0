"""The pods that have left, whether we evicted them or not, and the workloads that failed."""

import time
from collections import Counter
from datetime import UTC, datetime, timedelta

from resettle.apply.events import Events
from resettle.apply.executors import Attempt
from resettle.apply.expectation import NO_NODE, Expectation, Result
from resettle.apply.journal import Journal
from resettle.apply.lister import Lister
from resettle.apply.options import Options
from resettle.apply.stop import Stop, halt
from resettle.planfile.document import Move
from resettle.planfile.verify import Reviewed
from resettle.records.documents import Outcome

# Creation times are whole seconds, and come from another machine's clock.
_CLOCK_SLACK = timedelta(seconds=5)
_DEPARTURES = {
    "gone": "the pod has gone, or is going",
    "replaced": "another pod has taken its name",
}


class Expectations:
    def __init__(
        self, reviewed: Reviewed, options: Options, journal: Journal, lister: Lister, events: Events
    ) -> None:
        self._reviewed, self._options, self._journal = reviewed, options, journal
        self._lister, self._events = lister, events
        self._open: list[Expectation] = []
        self._claimed: set[str] = set()  # replacements that a finished move has called its own
        self._may_stay_pending: dict[str, str | None] = {}  # a move's UID, to its owner's
        self._failures: list[str] = []
        self._halted: dict[tuple[str, str], str] = {}  # a workload, to why
        self._no_node: str | None = None  # what a drain has waited for in vain
        self.node_seconds = reviewed.policy.settings.surge.wait_for_node_seconds
        self.count = 0  # of all that have begun

    @property
    def under_way(self) -> int:
        return len(self._open)

    def is_open(self, move: Move) -> bool:
        """Whether the move may yet be evicted. Closes it if its workload has been halted."""
        if not self._journal[move].is_open:
            return False
        if self._journal[move].outcome == "requested" and self._lister.has_left(move.uid):
            return True  # for the receipt to say that it was evicted
        if cause := self._halted.get(move.workload_key):
            self._journal.finish(move, "skipped", "workload-halted", cause)
        return not cause

    def allow_pending(self, move: Move) -> None:
        self._may_stay_pending[move.uid] = move.owner_uid

    def expected_pending(self) -> Counter[str | None]:
        """By owner: replacements on their way, and those that the plan leaves Pending."""
        left = self._lister.has_left
        owners = {uid: owner for uid, owner in self._may_stay_pending.items() if left(uid)}
        owners |= {expected.move.uid: expected.move.owner_uid for expected in self._open}
        return Counter(owner for owner in owners.values() if owner)

    def resume(self) -> None:
        """Take up the evictions that an earlier run left unfinished, or saw fail."""
        for move in self._journal.moves.values():
            entry = self._journal[move]
            if move.replacement != "scheduled" and move.action != "surge":
                self.allow_pending(move)
            if not entry.evicted_at:
                continue
            if entry.reason == "not-mended":
                self._count_failure(move, entry.message or entry.reason)
            elif entry.outcome == "failed":
                self._adopt(move, entry.requested_at or entry.evicted_at, patience=0)
            elif not entry.finished_at:
                self._events.evicted(move)
                self._adopt(move, entry.requested_at or entry.evicted_at)
            elif entry.replacement_uid:
                self._claimed.add(entry.replacement_uid)

    def begin(self, attempt: Attempt) -> None:
        """The API server has accepted an eviction."""
        move = attempt.move
        self._journal.mark_evicted(move)
        self._events.evicted(move)
        self.count += 1
        was_ready = self._journal[move].was_ready
        self._open.append(
            Expectation.of(attempt, self._options.ready_seconds, self.node_seconds, was_ready)
        )

    def adopt_departed(self) -> bool:
        """Follow each planned pod that has left unseen. Returns whether there was any."""
        count = self.under_way
        for move in self._journal.open_moves():
            entry = self._journal[move]
            if not self._lister.has_left(move.uid):
                continue
            if entry.outcome == "requested" and entry.requested_at:
                self._journal.mark_evicted(move, at=entry.requested_at)
                self._events.evicted(move)
                self._adopt(move, entry.requested_at)
            else:
                reason = "replaced" if self._lister.has_successor(move) else "gone"
                self.follow_departed(move, reason)
        return self.under_way > count

    def follow_departed(self, move: Move, reason: str) -> None:
        """The pod left without us, or with a run whose receipt is lost. Either way its workload
        must be whole again before it loses another."""
        self._journal.finish(move, "skipped", reason, _DEPARTURES[reason])
        self._adopt(move, self._reviewed.plan.taken_at, is_ours=False)

    def look(self) -> None:
        clock, taken = time.monotonic(), set(self._claimed)
        awaited = self._awaited_departures()
        for expected in list(self._open):
            if not expected.is_ours and expected.move.uid not in awaited:
                self._open.remove(expected)
            elif result := expected.look(self._lister, taken, clock):
                self._open.remove(expected)
                self._end(expected, result)

    def fail(self, move: Move, reason: str, message: str) -> None:
        """The API server has refused an eviction for good."""
        self._journal.finish(move, "failed", reason, message)
        self._count_failure(move, message)
        if self._reviewed.policy.eviction_failure_events:
            self._events.refused(move, message)

    def skip(self, move: Move, reason: str, message: str) -> None:
        """A surge has come to nothing. That is no failure, but its siblings would fare the same."""
        self._journal.finish(move, "skipped", reason, message)
        self._note_no_node(move)
        self._halted[move.workload_key] = f"the surge of {move.pod} was given up: {message}"

    def too_many_failures(self) -> Stop | None:
        if self._no_node:
            return halt(NO_NODE, f"{self._no_node}, so the drain stops; see to the autoscaler")
        if self._reviewed.plan.until_empty and self._failures:
            return halt("failures", f"a move has failed, so the drain stops: {self._failures[0]}")
        allowed = self._reviewed.policy.settings.brake.failures
        if len(self._failures) <= allowed:
            return None
        causes = "; ".join(self._failures[: allowed + 1][-5:])
        message = f"more evictions have failed than the {allowed} that the policy allows: {causes}"
        return halt("failures", message)

    def _awaited_departures(self) -> set[str]:
        """Those that a sibling, or a move that needs their room, is still waiting for."""
        departed = [expected.move for expected in self._open if not expected.is_ours]
        if not departed:
            return set()
        open_moves = self._journal.open_moves()
        workloads = {move.workload_key for move in open_moves}
        keys = {key for move in open_moves for key in move.after}
        last_wave = max((move.wave for move in open_moves), default=-1)
        return {
            move.uid
            for move in departed
            if move.workload_key in workloads
            or move.key in keys
            or (move.wave < last_wave and self._lister.pod(move.uid))
        }

    def _adopt(
        self, move: Move, since: datetime, is_ours: bool = True, patience: float | None = None
    ) -> None:
        start = (self._journal[move].released_at or since) - _CLOCK_SLACK
        may_stay_pending = move.owner_uid in self._may_stay_pending.values()
        earlier = frozenset(
            pod.metadata.uid
            for pod in self._lister.pods_of(move.owner_uid)
            if (pod.metadata.creation_timestamp or datetime.min.replace(tzinfo=UTC)) < start
            or pod.metadata.uid in self._journal
            or (may_stay_pending and not pod.spec.node_name)
        )
        expected = Expectation(
            move,
            since=time.monotonic(),
            patience=self._options.ready_seconds if patience is None else patience,
            earlier_pods=earlier,
            awaits_replacement=move.replacement == "scheduled" or move.action == "surge",
            awaits_ready=self._journal[move].was_ready,
            is_ours=is_ours,
            node_seconds=self.node_seconds if patience is None else None,
        )
        self._open.append(expected)

    def _end(self, expected: Expectation, result: Result) -> None:
        move = expected.move
        if not expected.is_ours:
            if not result.is_success:
                self._halted[move.workload_key] = f"after {move.pod} left, {result.message}"
            return
        if result.replacement:
            self._claimed.add(result.replacement.metadata.uid)
        outcome: Outcome = "evicted" if result.is_success else "failed"
        self._journal.finish(move, outcome, result.reason, result.message, result.replacement)
        if not result.is_success:
            self._count_failure(move, result.message)
            self._note_no_node(move)

    def _note_no_node(self, move: Move) -> None:
        """The next pod to wait for one would fare no better."""
        entry = self._journal[move]
        is_left_pending = move.waits_for_node and entry.reason in (NO_NODE, "replacement-pending")
        if self._reviewed.plan.drain and is_left_pending:
            self._no_node = self._no_node or f"{move.key}: {entry.message}"

    def _count_failure(self, move: Move, message: str) -> None:
        """In a drain, one that has cost no Ready pod only leaves its node stuck."""
        is_harmless = self._journal[move].reason in ("refused", "not-mended")
        if not (is_harmless and self._reviewed.plan.until_empty):
            self._failures.append(f"{move.key}: {message}")
        self._halted[move.workload_key] = f"the move of {move.pod} failed: {message}"
