"""The heart of apply: recheck, evict, wait, and again."""

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from resettle.apply import brake
from resettle.apply.attempts import Attempts
from resettle.apply.dispatch import Dispatch
from resettle.apply.drain import Drain
from resettle.apply.empty_label import EmptyLabels
from resettle.apply.objects import EMPTY
from resettle.apply.pulse import VERDICT_SECONDS, Pulse
from resettle.apply.stop import Stop
from resettle.apply.verdicts import nodes_to_keep
from resettle.errors import ResettleError
from resettle.planfile.document import Cordon, Move
from resettle.refusal import Refusal


class Rounds:
    def __init__(self, pulse: Pulse, labels: EmptyLabels) -> None:
        self._pulse = pulse
        self._reviewed = pulse.reviewed
        self._journal = pulse.journal
        self._informer = pulse.informer
        self._cordons = pulse.cordons
        self._labels = labels
        self._attempts, self._dispatch = Attempts(pulse), Dispatch(pulse)
        self.why_kept: dict[str, Refusal | None] = {}  # by node, once asked at the end

    def run(self) -> None:
        """Returns once every approved move has an outcome, and otherwise raises Stop."""
        try:
            self._pulse.begin()
            self._cordon()
            if self._reviewed.plan.until_empty:
                self._empty_nodes()
            else:
                self._make_listed_moves()
            brake.check_called_off(self._informer.lister, self._reviewed)
            if self._reviewed.cordons:
                self._pulse.await_fresh_state()
                self._ask_again()
                self._pulse.joined.check()
        except Stop as stop:
            if not self._labels.withheld:
                with suppress(ResettleError):
                    self._ask_again()
            self._journal.close(stop)  # before the undo, which a kill may cut short
            raise
        finally:
            self._pulse.close()

    def _cordon(self) -> None:
        """All of them before any pod moves, so that none moves twice."""
        if not self._reviewed.cordons:
            return
        self._pulse.await_fresh_state()
        kept = self._nodes_to_keep(self._reviewed.cordons, self._journal.open_moves())
        for node, refusal in kept.items():
            self._journal.mark_cordon(node, "skipped", refusal.reason, refusal.message)
        for cordon in self._reviewed.cordons:
            is_done = cordon.node in kept
            while not is_done:
                self._pulse.await_fresh_state()
                self._pulse.check_brake()
                is_done = self._cordons.start(cordon, self._pulse.sender.may_send)
        deadline = time.monotonic() + VERDICT_SECONDS
        while not self._cordons.are_delivered() and time.monotonic() < deadline:
            self._pulse.tick()

    def _ask_again(self) -> None:
        """Whether the nodes that no pod uses any more may be called empty. Raises Stop."""
        self._pulse.update_progress()
        cordons, entries = self._cordons.in_force(), self._journal.cordons
        empty = {each.node for each in cordons if entries[each.node].state == "empty"}
        is_packing = any(each.purpose == "consolidate" for each in cordons)
        if not (self._informer.is_fresh and (empty or is_packing)):
            return
        self._pulse.checks.alive()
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
                self._pulse.check_brake()
                self._informer.refresh()
                snapshot = self._informer.snapshot()
                self._dispatch.run(self._attempts.of(snapshot, moves, self._reviewed.approved))

    def _empty_nodes(self) -> None:
        """Plan again before each round, so that no move rests on older risks than its verdict."""
        books = self._journal, self._informer.lister, self._cordons, self._pulse.progress
        drain = Drain(self._reviewed, self._pulse.options, *books, self._pulse.checks.alive)
        while True:
            self._pulse.await_fresh_state()
            self._label_empty_nodes()
            brake.check_called_off(self._informer.lister, self._reviewed)
            self._may_leave(self._left(self._journal.open_moves()))
            self._pulse.update_progress()
            if not drain.nodes_in_use():
                break
            self._pulse.check_brake()
            self._informer.refresh()
            wave = drain.next_wave(snapshot := self._informer.snapshot())
            self._pulse.update_progress()
            if wave:
                self._dispatch.run(self._attempts.of(snapshot, wave, drain.planned))
            elif pause := drain.pause():
                self._pulse.wait(pause)
            else:
                break
        drain.finish()

    def _label_empty_nodes(self) -> None:
        def is_needed(node: str) -> bool:
            return self._journal.cordons[node].state != "empty"

        self._pulse.update_progress()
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

    def _may_leave(self, moves: Sequence[Move]) -> list[Move]:
        """Skips the moves from a node that is not cordoned as planned."""
        refusals = self._cordons.refusals(moves)
        for move in moves:
            if refusal := refusals.get(move.node or ""):
                self._journal.finish(move, "skipped", refusal.reason, refusal.message)
        return [move for move in moves if move.node not in refusals]

    def _left(self, moves: Sequence[Move]) -> list[Move]:
        """The moves still to judge, on a fresh state in which no planned pod is under way."""
        while moves := [move for move in moves if self._pulse.expectations.is_open(move)]:
            self._pulse.await_fresh_state()
            if not self._pulse.expectations.adopt_departed():
                break
            self._pulse.settle()
        return moves
