"""Steer: have the API server give an owner's next pod a preferred node affinity.

The applier only writes an entry, named after the owner's UID. The admission policy of
deploy/steer.yaml does the rest, and fails open, so each move waits for proof that it is live.
"""

import math
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from resettle.apply.executors import Attempt
from resettle.apply.journal import Journal
from resettle.apply.lister import Lister
from resettle.apply.objects import PLAN, Object
from resettle.apply.options import Options
from resettle.apply.patcher import Patch, Patcher, is_refusal, lacks_role
from resettle.errors import ResettleError
from resettle.kube.client import ApiError
from resettle.planfile.document import Move, Steering
from resettle.refusal import Refusal

API_VERSION = "resettle.io/v1alpha1"
POD = "resettle.io/pod"  # on an entry: the pod whose replacement it is for
_SEEN = "resettle.io/seen"  # the policy's stamp on a dry run: the entry's version, as it knows it
NOT_INSTALLED = Refusal(
    "no-steer-role", "the applier may not steer pods; deploy/steer.yaml lets it"
)

_STARTUP_SECONDS = 45.0  # an API server looks for new kinds of parameters only every 30
_FEWEST_TRIES = 3  # for a move, even once the policy has been given up on
_PROOF_SECONDS = 5.0  # for which a proof holds
_CREATION_SECONDS = 30.0  # for an owner to make a replacement once the old pod has gone


def find_entries(patcher: Patcher) -> list[Object] | None:
    """None where steering is not installed, or the applier lacks its role."""
    try:
        return patcher.find(f"/apis/{API_VERSION}/steerings")
    except ApiError as error:
        if error.status in (403, 404):
            return None
        raise


def remove_entry(patcher: Patcher, namespace: str, name: str, uid: str | None) -> None:
    patcher.delete(_path(namespace, name), uid)


def one_steering_per_owner(attempts: Iterable[Attempt]) -> list[Attempt]:
    """An entry steers every pod that its owner makes, so other siblings wait for a later round."""
    first: dict[str | None, Steering | None] = {}
    return [a for a in attempts if first.setdefault(a.move.owner_uid, a.steering) == a.steering]


@dataclass
class _Entry:
    """One that is in the cluster, or may be."""

    namespace: str
    owner_uid: str
    uid: str | None = None
    moves: dict[str, Move] = field(default_factory=dict)  # that were let go with it, by UID
    failed_tries: int = 0
    wanted_until: float = 0.0  # by a move that is about to start
    overdue_at: float = math.inf


class Steerer:
    """Each call blocks for at most two requests."""

    def __init__(
        self, patcher: Patcher, lister: Lister, journal: Journal, options: Options
    ) -> None:
        self._patcher = replace(patcher, patience=0)
        self._lister, self._journal = lister, journal
        self._patience = min(options.api_seconds, _STARTUP_SECONDS)
        # An owner doubles its wait after each refusal, so it needs longer than this to try again.
        self._creation_seconds = min(options.ready_seconds / 4, _CREATION_SECONDS)
        self._entries: dict[str | None, _Entry] = {}  # by their owner's UID
        self._proven: Attempt | None = None
        self._waited = 0.0  # since the policy was last seen live
        self._next_try = 0.0

    def prepare(self, attempt: Attempt) -> bool:
        """Whether the move may start now. If not, ask again after a tick, unless it is skipped."""
        move, clock = attempt.move, time.monotonic()
        entry = self._entries.get(move.owner_uid)
        if self._lister.has_left(move.uid):
            return True  # so that the executor records whether an earlier request took it
        if not (attempt.steering and move.owner_uid):
            return entry is None  # else `tick` has yet to remove a sibling's
        if entry and self._proven is attempt and clock < entry.wanted_until:
            entry.moves[move.uid], entry.overdue_at = move, math.inf
            self._proven, entry.wanted_until = None, 0.0
            return True
        if clock >= self._next_try:
            entry = self._entries.setdefault(move.owner_uid, _Entry(move.namespace, move.owner_uid))
            if refusal := self._try(attempt, attempt.steering, entry):
                entry.wanted_until = 0.0
                self._journal.finish(move, "skipped", refusal.reason, refusal.message)
        return False

    def tick(self, started: Collection[Move]) -> None:
        """Remove an entry that has done its work, so that it steers no later pod."""
        clock = time.monotonic()
        needless = [e for e in self._entries.values() if not self._is_needed(e, started, clock)]
        if needless and clock >= self._next_try:
            try:
                self._remove(needless[0])
            except ResettleError as error:
                if is_refusal(error):  # the sweep will tell of it, if it was ever written
                    del self._entries[needless[0].owner_uid]
                else:
                    self._next_try = time.monotonic() + 1

    def close(self) -> None:
        with suppress(ResettleError):  # the sweep is more patient
            for entry in list(self._entries.values()):
                self._remove(entry)

    def _try(self, attempt: Attempt, steering: Steering, entry: _Entry) -> Refusal | None:
        """Write the entry, and ask whether the policy has seen it. A refusal is for good."""
        started, self._proven = time.monotonic(), None
        cause = "the admission policy resettle-steer of deploy/steer.yaml is not in force"
        try:
            if self._is_seen(entry, self._manifest(attempt.move, steering)):
                self._proven, self._waited, entry.failed_tries = attempt, 0.0, 0
        except ResettleError as error:
            cause = str(error)
            if lacks_role(error) or (isinstance(error, ApiError) and error.status == 404):
                return NOT_INSTALLED
            if is_refusal(error):
                return Refusal("not-steered", cause)
        clock = time.monotonic()
        entry.wanted_until = clock + _PROOF_SECONDS
        if self._proven:
            return None
        self._next_try = clock + min(self._waited / 4, 0.25)
        self._waited += self._next_try - started
        entry.failed_tries += 1
        if self._waited > self._patience and entry.failed_tries >= _FEWEST_TRIES:
            return Refusal("not-steered", f"its replacement would not be steered: {cause}")
        return None

    def _is_seen(self, entry: _Entry, manifest: Patch) -> bool:
        path = _path(entry.namespace, entry.owner_uid)
        written = self._patcher.apply(path, manifest).metadata
        entry.uid = written.uid
        stamped = self._patcher.apply(path, manifest, is_dry_run=True).metadata
        return stamped.annotations.get(_SEEN) == written.resource_version

    def _manifest(self, move: Move, steering: Steering) -> Patch:
        expressions = [
            {"key": key, "operator": operator, "values": values}
            for operator, labels in (("In", steering.labels), ("NotIn", steering.avoided))
            for key, values in labels.items()
        ]
        marks = {PLAN: self._journal.plan_mark, POD: move.pod}
        return {
            "apiVersion": API_VERSION,
            "kind": "Steering",
            "metadata": {"name": move.owner_uid, "annotations": marks},
            "spec": {"matchExpressions": expressions},
        }

    def _is_needed(self, entry: _Entry, started: Collection[Move], clock: float) -> bool:
        if clock < entry.wanted_until:
            return True
        lister, journal = self._lister, self._journal
        moves = [
            move
            for move in entry.moves.values()
            if move in started
            or (journal[move].outcome in ("requested", "evicted") and not journal[move].finished_at)
        ]
        if not moves:
            return False
        uids = {move.uid for move in moves}
        old_pods = [pod for pod in lister.pods_of(entry.owner_uid) if pod.metadata.uid in uids]
        if lister.shortfall(entry.owner_uid) == 0 and not any(pod.is_live for pod in old_pods):
            return False
        # A webhook may refuse a pod for its new term, and an unsteered pod is better than none.
        if not old_pods:
            entry.overdue_at = min(entry.overdue_at, clock + self._creation_seconds)
        return clock < entry.overdue_at

    def _remove(self, entry: _Entry) -> None:
        remove_entry(self._patcher, entry.namespace, entry.owner_uid, entry.uid)
        del self._entries[entry.owner_uid]


def _path(namespace: str, name: str) -> str:
    return f"/apis/{API_VERSION}/namespaces/{namespace}/steerings/{name}"
