"""From the recheck's verdicts to the attempts of one round."""

import time
from collections import defaultdict
from collections.abc import Container, Sequence

from msgspec.structs import replace

from resettle.apply.executors import Attempt
from resettle.apply.objects import Object
from resettle.apply.pulse import VERDICT_SECONDS, Pulse
from resettle.apply.steering import one_steering_per_owner
from resettle.apply.stop import halt
from resettle.apply.verdicts import judge
from resettle.plan.recheck import Verdict
from resettle.planfile.document import Move
from resettle.snapshot.folder import Snapshot


class Attempts:
    def __init__(self, pulse: Pulse) -> None:
        self._pulse = pulse
        self._journal = pulse.journal
        self._informer = pulse.informer
        self._expectations = pulse.expectations
        self._held_until: dict[str, float] = {}  # by a move's UID

    def of(
        self, snapshot: Snapshot, moves: Sequence[Move], planned: Sequence[Move]
    ) -> list[Attempt]:
        """`planned` are all the waves that `moves` are one of."""
        is_open = self._expectations.is_open
        moves = self._doubts_first(list(filter(is_open, moves)))
        if not moves:
            return []
        still_open = [move for move in planned if move.uid not in self._journal or is_open(move)]
        verdicts = judge(
            snapshot, self._pulse.reviewed, moves, still_open, self._pulse.cordons.in_force()
        )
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
            self._pulse.wait(min(*waits, VERDICT_SECONDS))
        self._informer.invalidator.watch(attempts, snapshot, self._informer.pods())
        return attempts

    def _doubts_first(self, moves: Sequence[Move]) -> list[Move]:
        """An unanswered request may yet take effect, so its siblings wait until it is settled."""
        doubtful = {move.uid: move for move in moves if self._journal[move].outcome == "requested"}
        busy = {move.workload_key for move in doubtful.values()}
        return [move for move in moves if move.uid in doubtful or move.workload_key not in busy]

    def _hold(self, verdict: Verdict) -> None:
        """Where new pods keep coming, the move is skipped in the end."""
        move, clock = verdict.move, time.monotonic()
        patience = verdict.settling_seconds + self._pulse.options.budget_seconds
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


def _mending_nodes(verdicts: Sequence[Verdict]) -> dict[str | None, list[Container[str]]]:
    """By owner: siblings that leave together have replacements that cannot be told apart."""
    pooled, unbounded = defaultdict(list), set()
    for verdict in verdicts:
        if verdict.mending_nodes is None:
            unbounded.add(verdict.move.owner_uid)
        else:
            pooled[verdict.move.owner_uid].append(verdict.mending_nodes)
    return {owner: nodes for owner, nodes in pooled.items() if owner not in unbounded}
