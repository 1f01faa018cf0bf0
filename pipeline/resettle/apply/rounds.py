"""The heart of apply: recheck, evict, wait, and again.

All decisions are taken on one thread. Others only carry requests and watch events.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from resettle.apply import brake
from resettle.apply.backoff import Backoff
from resettle.apply.drain import Drain
from resettle.apply.empty_label import EmptyLabels
from resettle.apply.eviction import Sender
from resettle.apply.executors import Attempt, Executor
from resettle.apply.executors.cordon import Cordons
from resettle.apply.executors.evict import Evict
from resettle.apply.executors.surge import Surge
from resettle.apply.expectations import Expectations
from resettle.apply.informer import Informer
from resettle.apply.joined import Joined
from resettle.apply.journal import Journal
from resettle.apply.objects import EMPTY, Object
from resettle.apply.options import Options
from resettle.apply.patcher import Patcher
from resettle.apply.progress import Progress
from resettle.apply.steering import Steerer, one_steering_per_owner
from resettle.apply.stop import Stop, halt
from resettle.apply.verdicts import judge, nodes_to_keep
from resettle.errors import ResettleError
from resettle.plan.recheck import Verdict
from resettle.planfile.document import Cordon, Move
from resettle.planfile.verify import Reviewed
from resettle.refusal import Refusal
from resettle.snapshot.folder import Snapshot

VERDICT_SECONDS = 10.0  # at most: metrics and the clock change with no word from a watch
_TICK_SECONDS = 0.02
_SAVE_SECONDS = 0.5


class Checks(NamedTuple):
    """Each raises Stop."""

    alive: Callable[[], None]  # no signal, and the Lease is ours
    time: Callable[[], None]  # the plan has not expired, and a window is open


@dataclass
class Rounds:
    _reviewed: Reviewed
    _options: Options
    _journal: Journal
    _informer: Informer
    _sender: Sender
    _patcher: Patcher
    _expectations: Expectations
    _labels: EmptyLabels
    _checks: Checks
    _next_save: float = 0.0
    _starved_since: float | None = None
    _stop: Stop | None = None

    def __post_init__(self) -> None:
        self.why_kept: dict[str, Refusal | None] = {}  # by node, once asked at the end
        self._backoff, self._baseline = Backoff(self._options), self._reviewed.plan.baseline
        self._held_until: dict[str, float] = {}  # by a move's UID
        sender, patcher, informer = self._sender, self._patcher, self._informer
        books = self._journal, self._expectations, self._backoff
        self._cordons = Cordons(self._reviewed, patcher, informer.lister, self._journal)
        self._progress = Progress(
            self._reviewed.plan,
            self._options,
            self._journal,
            informer.lister,
            self._cordons,
            informer.snapshot,
        )
        self._joined = Joined(self._reviewed, informer.lister)
        self._steerer = Steerer(patcher, informer.lister, self._journal, self._options)
        self._executors: dict[str, Executor] = {
            "evict": Evict(sender, informer.lister, *books),
            "surge": Surge(
                self._reviewed, self._options, sender, patcher, informer, *books, self._check_brake
            ),
        }

    def run(self) -> None:
        """Returns once every approved move has an outcome, and otherwise raises Stop."""
        try:
            self._await_fresh_state()
            brake.check_called_off(self._informer.lister, self._reviewed)
            self._baseline = brake.trusted_baseline(self._informer.lister, self._reviewed)
            self._expectations.resume()
            self._settle()
            self._cordon()
            if self._reviewed.plan.until_empty:
                self._empty_nodes()
            else:
                self._make_listed_moves()
            brake.check_called_off(self._informer.lister, self._reviewed)
            if self._reviewed.cordons:
                self._await_fresh_state()
                self._ask_again()
                self._joined.check()
        except Stop as stop:
            if not self._labels.withheld:
                with suppress(ResettleError):
                    self._ask_again()
            self._journal.close(stop)  # before the undo, which a kill may cut short
            raise
        finally:
            for executor in self._executors.values():
                executor.close()
            self._steerer.close()

    def _cordon(self) -> None:
        """All of them before any pod moves, so that none moves twice."""
        if not self._reviewed.cordons:
            return
        self._await_fresh_state()
        kept = self._nodes_to_keep(self._reviewed.cordons, self._journal.open_moves())
        for node, refusal in kept.items():
            self._journal.mark_cordon(node, "skipped", refusal.reason, refusal.message)
        for cordon in self._reviewed.cordons:
            is_done = cordon.node in kept
            while not is_done:
                self._await_fresh_state()
                self._check_brake()
                is_done = self._cordons.start(cordon, self._sender.may_send)
        deadline = time.monotonic() + VERDICT_SECONDS
        while not self._cordons.are_delivered() and time.monotonic() < deadline:
            self._tick()

    def _ask_again(self) -> None:
        """Whether the nodes that no pod uses any more may be called empty. Raises Stop."""
        self._update_progress()
        cordons, entries = self._cordons.in_force(), self._journal.cordons
        empty = {each.node for each in cordons if entries[each.node].state == "empty"}
        is_packing = any(each.purpose == "consolidate" for each in cordons)
        if not (self._informer.is_fresh and (empty or is_packing)):
            return
        self._checks.alive()
        kept = self._nodes_to_keep(cordons, ())
        self._labels.withheld = set(kept)
        self.why_kept = {each.node: kept.get(each.node) for each in cordons}
        for node in sorted(empty & kept.keys()):
            self._journal.note(kept[node].message)

    def _nodes_to_keep(
        self, cordons: Sequence[Cordon], moves: Sequence[Move]
    ) -> dict[str, Refusal]:
        self._informer.refresh()
        try:
            return nodes_to_keep(self._informer.snapshot(), self._reviewed, moves, cordons)
        except Stop:
            self._labels.withheld = {each.node for each in cordons}
            for node, entry in self._journal.cordons.items():
                if entry.state == "empty":
                    self._journal.mark_state(node, "stuck", ())
            raise

    def _make_listed_moves(self) -> None:
        for _, wave in groupby(self._reviewed.approved, key=lambda move: move.wave):
            moves = list(wave)
            while moves := self._may_leave(self._left(moves)):
                self._check_brake()
                self._informer.refresh()
                self._evict(self._judge(self._informer.snapshot(), moves, self._reviewed.approved))

    def _empty_nodes(self) -> None:
        """Plan again before each round, so that no move rests on older risks than its verdict."""
        books = self._journal, self._informer.lister, self._cordons, self._progress
        drain = Drain(self._reviewed, self._options, *books, self._checks.alive)
        while True:
            self._await_fresh_state()
            self._label_empty_nodes()
            brake.check_called_off(self._informer.lister, self._reviewed)
            self._may_leave(self._left(self._journal.open_moves()))
            self._update_progress()
            if not drain.nodes_in_use():
                break
            self._check_brake()
            self._informer.refresh()
            wave = drain.next_wave(snapshot := self._informer.snapshot())
            self._update_progress()
            if wave:
                self._evict(self._judge(snapshot, wave, drain.planned))
            elif pause := drain.pause():
                self._wait(pause)
            else:
                break
        drain.finish()

    def _label_empty_nodes(self) -> None:
        def is_needed(node: str) -> bool:
            return self._journal.cordons[node].state != "empty"

        self._update_progress()
        nodes = self._informer.lister.nodes
        wrong = [
            each
            for each in self._cordons.in_force()
            if (EMPTY in nodes[each.uid].metadata.labels) == is_needed(each.node)
        ]
        if not all(is_needed(each.node) for each in wrong):
            self._ask_again()
        for cordon in wrong:
            self._labels.correct(cordon.node, cordon.uid, is_needed)

    def _update_progress(self) -> None:
        if self._informer.is_fresh:
            self._progress.update()

    def _may_leave(self, moves: Sequence[Move]) -> list[Move]:
        """Skips the moves from a node that is not cordoned as planned."""
        refusals = self._cordons.refusals(moves)
        for move in moves:
            if refusal := refusals.get(move.node or ""):
                self._journal.finish(move, "skipped", refusal.reason, refusal.message)
        return [move for move in moves if move.node not in refusals]

    def _left(self, moves: Sequence[Move]) -> list[Move]:
        """The moves still to judge, on a fresh state in which no planned pod is under way."""
        while moves := [move for move in moves if self._expectations.is_open(move)]:
            self._await_fresh_state()
            if not self._expectations.adopt_departed():
                break
            self._settle()
        return moves

    def _doubts_first(self, moves: Sequence[Move]) -> list[Move]:
        """An unanswered request may yet take effect, so its siblings wait until it is settled."""
        doubtful = {move.uid: move for move in moves if self._journal[move].outcome == "requested"}
        busy = {move.workload_key for move in doubtful.values()}
        return [move for move in moves if move.uid in doubtful or move.workload_key not in busy]

    def _judge(
        self, snapshot: Snapshot, moves: Sequence[Move], planned: Sequence[Move]
    ) -> list[Attempt]:
        """`planned` are all the waves that `moves` are one of."""
        is_open = self._expectations.is_open
        moves = self._doubts_first(list(filter(is_open, moves)))
        if not moves:
            return []
        still_open = [move for move in planned if move.uid not in self._journal or is_open(move)]
        verdicts = judge(snapshot, self._reviewed, moves, still_open, self._cordons.in_force())
        nodes = _mending_nodes([verdict for verdict in verdicts if verdict.action == "go"])
        attempts = []
        for verdict in verdicts:
            move = verdict.move
            if verdict.action == "skip":
                self._journal.finish(move, "skipped", verdict.reason or "unknown", verdict.message)
            elif verdict.settling_seconds:
                self._hold(verdict)
            elif verdict.action == "go" and (pod := self._informer.lister.pod(move.uid)):
                attempts.append(self._attempt(verdict, pod, nodes.get(move.owner_uid, ())))
        attempts = one_steering_per_owner(attempts)
        if attempts:
            self._held_until.clear()  # their replacements will be new in their turn
        elif all(map(self._expectations.is_open, moves)):
            if not (waits := [each.settling_seconds for each in verdicts if each.settling_seconds]):
                raise halt("stuck", f"the recheck lets none of {len(moves)} evictions go ahead")
            self._wait(min(*waits, VERDICT_SECONDS))
        self._informer.invalidator.watch(attempts, snapshot, self._informer.pods())
        return attempts

    def _hold(self, verdict: Verdict) -> None:
        """Where new pods keep coming, the move is skipped in the end."""
        move, clock = verdict.move, time.monotonic()
        patience = verdict.settling_seconds + self._options.budget_seconds
        why = "a pod that is to serve in its place has only just become Ready"
        is_in_doubt = self._journal[move].outcome == "requested"
        if clock > self._held_until.setdefault(move.uid, clock + patience) and not is_in_doubt:
            self._journal.finish(move, "skipped", "changed", f"gave up waiting: {why}")
        else:
            message = f"{why}, and counts in {verdict.settling_seconds:.0f} s"
            self._journal.mark_waiting(move, "settling", message, is_in_doubt)

    def _attempt(self, verdict: Verdict, pod: Object, nodes: Sequence[Container[str]]) -> Attempt:
        move, lister = verdict.move, self._informer.lister
        self._journal.warn_of([replace(move, risks=verdict.risks)])
        is_awaited = verdict.replacement == "scheduled" or move.action == "surge"
        if not is_awaited:
            self._expectations.allow_pending(move)
        return Attempt(
            move,
            pod.marks,
            awaits_replacement=is_awaited,
            mending_nodes=nodes,
            earlier_pods=lister.uids_of(move.owner_uid),
            predicted_node=verdict.predicted_node,
            earlier_shortfall=lister.shortfall(move.owner_uid) or 0,
            steering=verdict.steering,
            risks=verdict.risks,
            shuns_spot=verdict.shuns_spot,
        )

    def _evict(self, attempts: list[Attempt]) -> None:
        """One round. A move whose verdict dies, or grows old, is left for the next."""
        queue, good_until = list(attempts), time.monotonic() + VERDICT_SECONDS
        breaks, evicted = self._informer.breaks, self._expectations.count
        while queue or self._started():
            queue += self._tick()
            if self._informer.breaks != breaks:
                for attempt in attempts:
                    attempt.outdated_by = "the watch"
            queue[:] = [
                t for t in queue if not t.outdated_by and self._expectations.is_open(t.move)
            ]
            is_all_refused = all(self._backoff.not_before(attempt.move) for attempt in queue)
            has_landed = self._expectations.count > evicted and not self._expectations.under_way
            is_old = time.monotonic() > good_until
            if self._stop or is_old or (is_all_refused and has_landed and not self._started()):
                queue.clear()
            elif self._informer.is_fresh and self._sender.may_send():
                self._send_next(queue)
        self._informer.invalidator.clear()
        self._give_up_on_churn(attempts)
        self._settle()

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
                    self._journal.finish(attempt.move, "skipped", "changed", message)

    def _send_next(self, queue: list[Attempt]) -> None:
        clock = time.monotonic()
        is_full = len(self._started()) + self._expectations.under_way >= self._options.concurrency
        if not queue or is_full or clock < self._backoff.next_request:
            return
        attempt = min(queue, key=lambda each: self._backoff.not_before(each.move))
        if clock < self._backoff.not_before(attempt.move) or not self._steerer.prepare(attempt):
            return
        try:
            self._check_brake()
        except Stop as stop:
            self._wind_down(stop)
            return
        queue.remove(attempt)
        attempt.is_started = True
        self._executors[attempt.move.action].start(attempt)
        self._backoff.next_request = clock + 1 / self._options.rate

    def _started(self) -> list[Move]:
        return [move for executor in self._executors.values() for move in executor.moves]

    def _tick(self) -> list[Attempt]:
        """Take in what has happened. Returns the attempts to try again."""
        self._checks.alive()
        self._informer.poll(_TICK_SECONDS)
        again = []
        for executor in self._executors.values():
            try:
                again += executor.tick()
            except Stop as stop:
                self._wind_down(stop)
        if self._informer.is_fresh:
            self._expectations.look()
            self._steerer.tick(self._started())
        if failures := self._expectations.too_many_failures():
            self._wind_down(failures)
        if time.monotonic() > self._next_save:
            self._update_progress()
            self._journal.save()
            self._next_save = time.monotonic() + _SAVE_SECONDS
        return again

    def _check_brake(self) -> None:
        brake.check_called_off(self._informer.lister, self._reviewed)
        self._checks.time()
        self._joined.check()
        brake.check_pause(self._informer.lister.namespaces.values(), self._options.namespaces)
        expected = self._expectations.expected_pending()
        expected += Counter(move.owner_uid for move in self._started())
        brake.check_health(
            self._informer.lister,
            self._reviewed,
            self._baseline,
            expected,
            self._journal.open_moves(),
        )
        if self._reviewed.plan.until_empty:  # a surge that has begun is stopped by nothing else
            for refusal in self._cordons.refusals(self._executors["surge"].moves).values():
                raise halt(refusal.reason, f"{refusal.message}; run apply again for the others")

    def _wind_down(self, stop: Stop) -> None:
        """Start no further eviction, but see those under way to their end."""
        if self._stop is None:
            self._stop = stop
            for executor in self._executors.values():
                executor.wind_down()
            if self._expectations.under_way:
                self._journal.note(f"stopping once the pods under way have landed: {stop}")

    def _settle(self) -> None:
        self._tick()
        while self._expectations.under_way or self._started():
            self._tick()
        if self._stop:
            raise self._stop

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._tick()

    def _await_fresh_state(self) -> None:
        self._tick()
        while not self._informer.is_fresh:
            self._tick()


def _mending_nodes(verdicts: Sequence[Verdict]) -> dict[str | None, list[Container[str]]]:
    """By owner: siblings that leave together have replacements that cannot be told apart."""
    pooled, unbounded = defaultdict(list), set()
    for verdict in verdicts:
        if verdict.mending_nodes is None:
            unbounded.add(verdict.move.owner_uid)
        else:
            pooled[verdict.move.owner_uid].append(verdict.mending_nodes)
    return {owner: nodes for owner, nodes in pooled.items() if owner not in unbounded}
