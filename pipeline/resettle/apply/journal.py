"""The receipt, kept up to date as a run goes."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from resettle.apply.objects import Object
from resettle.apply.stop import Stop, halt
from resettle.errors import InputError, ResettleError
from resettle.planfile.document import Cordon, Mend, Move
from resettle.planfile.harm import harms
from resettle.planfile.verify import Reviewed
from resettle.records.documents import (
    FORMAT_VERSION,
    CordonEntry,
    CordonOutcome,
    Entry,
    NodeState,
    Outcome,
    Receipt,
    RemainingPod,
)
from resettle.records.folder import RECEIPT_FILE, NewerFormatError, read_receipt, write_receipt

Say = Callable[[str], None]
_NO_ROLE = ("no-cordon-role", "no-surge-role", "no-steer-role")
_STILL_TO_CORDON = ("no-cordon-role", "refused", "autoscaler-uncordoned")


def now() -> datetime:
    time = datetime.now(UTC)
    return time.replace(microsecond=time.microsecond // 1000 * 1000)


def plan_mark(reviewed: Reviewed) -> str:
    """Names the plan on pods and nodes."""
    return reviewed.digest[:19]


class Journal:
    """Takes from an earlier receipt only what was evicted, or may have been. All else is judged
    afresh, so an edited receipt can hold an eviction back but never bring one about."""

    def __init__(
        self, reviewed: Reviewed, folder: Path, user: str | None, note: Say, warn: Say
    ) -> None:
        self._folder, self.note = folder, note
        self._warn_once = cache(warn)
        self._is_saved = False
        self._written: bytes | None = None
        self.holds_lease: Callable[[], bool] = lambda: True
        self.earlier = _earlier_receipt(folder, reviewed.digest, warn)
        self._blocked = {(b.namespace, b.workload, b.rule) for b in reviewed.plan.blocked}
        self._listed = {move.uid for move in reviewed.plan.moves}
        self._entries = self._first_entries(reviewed)
        # Of an earlier run's unlisted moves, only as much as it takes to follow their pods.
        unlisted = [_move_of(e) for uid, e in self._entries.items() if uid not in self._listed]
        self.moves = {move.uid: move for move in (*reviewed.plan.moves, *unlisted)}
        self._finished = {uid for uid, entry in self._entries.items() if entry.finished_at}
        self.plan_mark = plan_mark(reviewed)
        self.cordons = _cordon_entries(reviewed, self.earlier)
        self.receipt = Receipt(
            format_version=FORMAT_VERSION,
            cluster=reviewed.plan.cluster.name,
            plan_digest=reviewed.digest,
            status="running",
            applied_by=user or (self.earlier.applied_by if self.earlier else None),
            started_at=self.earlier.started_at if self.earlier else now(),
            evictions=tuple(self._entries.values()),
            cordons=tuple(self.cordons.values()),
        )

    def __getitem__(self, move: Move) -> Entry:
        return self._entries[move.uid]

    def __contains__(self, uid: str) -> bool:
        return uid in self._entries

    def entry(self, uid: str) -> Entry | None:
        return self._entries.get(uid)

    def open_moves(self) -> list[Move]:
        """Those that are approved, and have no outcome yet."""
        return [move for move in self.moves.values() if self[move].is_open]

    def closed(self, cordons: Iterable[Cordon]) -> list[Cordon]:
        return [c for c in cordons if self.cordons[c.node].outcome in ("cordoned", "emptied")]

    def add(self, move: Move) -> None:
        """A move that a drain has just planned. It takes the place of any forecast for its pod."""
        old, new = self.entry(move.uid), self._entry_of(move)
        self.moves[move.uid] = move
        if not (old and old.outcome == "requested"):
            self._entries[move.uid] = (
                replace(new, reason=old.reason, message=old.message) if old else new
            )
            self.receipt.evictions, self._is_saved = tuple(self._entries.values()), False

    def warn_of(self, moves: Iterable[Move]) -> None:
        """Names each harm that these moves do, unless this run already has."""
        for harm in harms(moves):
            self._warn_once(harm)

    def mark_state(self, node: str, state: NodeState, remaining: tuple[RemainingPod, ...]) -> None:
        entry = self.cordons[node]
        if state != entry.state and state in ("empty", "stuck"):
            self.note(f"node {node}: {state}")
        if (entry.state, entry.remaining) != (state, remaining):
            entry.state, entry.remaining, self._is_saved = state, remaining, False

    def mark_cordon(
        self, node: str, outcome: CordonOutcome, reason: str | None = None, message: str = ""
    ) -> None:
        entry = self.cordons[node]
        entry.outcome, entry.reason, entry.message = outcome, reason, message or None
        self._is_saved = False
        if outcome in ("skipped", "lifted"):
            is_denied = entry.purpose == "drain" and reason in _STILL_TO_CORDON
            entry.state, entry.remaining = "stuck" if is_denied else None, ()
        if outcome not in ("emptied", "lifted"):  # which the sweep tells of
            self.note(f"node {node}: {outcome}" + (f" ({reason}): {message}" if reason else ""))

    def mark_released(self, move: Move) -> None:
        self._change(move, "pending", "released").released_at = now()
        self.note(f"{move.key}: released; it serves until its replacement is Ready")

    def mark_requested(self, move: Move, was_ready: bool) -> None:
        entry = self._change(move, "requested")
        entry.was_ready, entry.requested_at = was_ready, now()

    def mark_waiting(self, move: Move, reason: str, message: str, is_in_doubt: bool) -> None:
        if self[move].reason != reason:
            word = reason if reason.startswith("undo") else f"waiting ({reason})"
            self.note(f"{move.key}: {word}: {message}")
        self._change(move, "requested" if is_in_doubt else "pending", reason, message)

    def mark_evicted(self, move: Move, at: datetime | None = None) -> None:
        self._change(move, "evicted").evicted_at = at or now()
        self.note(f"{move.key}: evicted from {move.node or 'no node'} ({move.rule})")

    def finish(
        self, move: Move, outcome: Outcome, reason: str, message: str, pod: Object | None = None
    ) -> None:
        entry = self._change(move, outcome, reason, message)
        entry.finished_at = now()
        if pod:
            entry.replacement_pod, entry.replacement_uid = pod.metadata.name, pod.metadata.uid
            entry.actual_node = pod.spec.node_name or None
        self._finished.add(move.uid)
        word = "done" if outcome == "evicted" else f"{outcome} ({reason})"
        self.note(f"[{len(self._finished)}/{len(self._entries)}] {move.key}: {word}: {message}")

    def check_roles(self) -> None:
        """Raises Stop if anything was skipped for lack of a role, so that a later run makes it."""
        entries: list[Entry | CordonEntry] = [*self.cordons.values(), *self._entries.values()]
        lacking: dict[str, str] = {}
        for entry in entries:
            if entry.outcome == "skipped" and entry.reason in _NO_ROLE:
                lacking.setdefault(entry.reason, entry.message or "")
        if lacking:
            raise halt("no-role", f"{'; '.join(lacking.values())}. Apply it, then run apply again")

    def save(self) -> None:
        if not (self._is_saved or self._is_superseded()):
            self._written = write_receipt(self.receipt, self._folder)
            self._is_saved = True

    def close(self, stop: Stop | None) -> None:
        receipt = self.receipt
        receipt.status, receipt.finished_at = stop.status if stop else "applied", now()
        if stop:
            receipt.reason, receipt.message = stop.reason, str(stop)
        self._is_saved = False
        self.save()

    def _is_superseded(self) -> bool:
        """An applier that has taken the Lease over, in the same folder, knows more than we do."""
        if self.holds_lease() or self._written is None:
            return False
        try:
            return (self._folder / RECEIPT_FILE).read_bytes() != self._written
        except OSError:
            return False

    def _change(
        self, move: Move, outcome: Outcome, reason: str | None = None, message: str | None = None
    ) -> Entry:
        entry = self[move]
        entry.outcome, entry.reason, entry.message = outcome, reason, message
        self._is_saved = False
        return entry

    def _entry_of(self, move: Move) -> Entry:
        return Entry(
            namespace=move.namespace,
            pod=move.pod,
            uid=move.uid,
            workload=move.workload,
            rule=move.rule,
            other_rules=tuple(sorted({mend.rule for mend in move.mends} - {move.rule})),
            action=move.action,
            is_unlisted=move.uid not in self._listed,
            owner_uid=None if move.uid in self._listed else move.owner_uid,
            outcome="pending",
            node=move.node,
            predicted_node=move.predicted_node,
            replacement=move.replacement,
            leaves_finding=(move.namespace, move.workload, move.rule) in self._blocked,
        )

    def _first_entries(self, reviewed: Reviewed) -> dict[str, Entry]:
        entries = {move.uid: self._entry_of(move) for move in reviewed.plan.moves}
        tied = "it stands or falls with a vetoed move"
        unapproved: list[tuple[tuple[Move, ...], Outcome, str, str]] = [
            (reviewed.vetoed, "vetoed", "vetoed", "its manifest was deleted"),
            (reviewed.dropped, "skipped", "after-vetoed", tied),
        ]
        for moves, outcome, reason, message in unapproved:
            for move in moves:
                entry = replace(entries[move.uid], outcome=outcome, reason=reason, message=message)
                entries[move.uid] = replace(entry, finished_at=now())
        until_empty = reviewed.plan.until_empty
        for old in self.earlier.evictions if self.earlier else ():
            new = entries.get(old.uid)
            is_in_doubt = old.outcome == "requested" and (new is None or new.is_open)
            # A drain has many runs, and plans each move anew, so it need not learn this twice.
            has_gone = (
                until_empty and old.outcome == "skipped" and old.reason in ("gone", "replaced")
            )
            if (new or until_empty) and (old.evicted_at or is_in_doubt or has_gone):
                entries[old.uid] = old
        return entries


def _earlier_receipt(folder: Path, digest: str, warn: Say) -> Receipt | None:
    """One that is damaged or of another plan is moved aside, so that it is not lost."""
    try:
        receipt = read_receipt(folder)
        if receipt is None or receipt.plan_digest == digest:
            return receipt
        fault = f"{folder / RECEIPT_FILE}: belongs to another plan"
    except NewerFormatError:
        raise
    except InputError as error:
        fault = str(error)
    aside = folder / f"{RECEIPT_FILE}.{now():%Y%m%dT%H%M%S%f}.old"
    try:
        (folder / RECEIPT_FILE).rename(aside)
    except OSError as error:
        raise ResettleError(f"{fault}, and cannot be moved aside: {error.strerror}") from error
    warn(f"{fault}; it is now {aside.name}")
    return None


def _cordon_entries(reviewed: Reviewed, earlier: Receipt | None) -> dict[str, CordonEntry]:
    """What the last run saw of a node stays on record until this one has looked."""
    seen = {e.node: e for e in (earlier.cordons if earlier else ()) if e.outcome != "vetoed"}
    approved, entries = {cordon.node for cordon in reviewed.cordons}, {}
    for cordon in reviewed.plan.cordons:
        entry = CordonEntry(node=cordon.node, purpose=cordon.purpose, outcome="vetoed")
        if cordon.node in approved:
            entry = seen.get(cordon.node) or replace(entry, outcome="pending", state="waiting")
        elif cordon not in reviewed.vetoed_cordons:
            entry.reason, entry.message = "after-vetoed", "a vetoed move keeps it in use"
        entries[cordon.node] = replace(entry, purpose=cordon.purpose)
    return entries


def _move_of(entry: Entry) -> Move:
    return Move(
        namespace=entry.namespace,
        pod=entry.pod,
        uid=entry.uid,
        workload=entry.workload,
        owner_uid=entry.owner_uid,
        node=entry.node,
        wave=0,
        replacement=entry.replacement,
        certainty="likely",
        mends=(Mend(rule=entry.rule, message=f"node {entry.node} is being drained"),),
        action=entry.action,
    )
