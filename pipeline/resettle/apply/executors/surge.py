"""Surge: release the pod, await its replacement, and only then evict it. Otherwise hand it back.

Each surge is a generator that yields wherever it waits, and is advanced once a tick.
"""

import time
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

from resettle.apply import release
from resettle.apply.backoff import TEMPORARY_REFUSALS, Backoff
from resettle.apply.eviction import Answer, Sender
from resettle.apply.executors import Attempt
from resettle.apply.expectation import Expectation
from resettle.apply.expectations import Expectations
from resettle.apply.informer import Informer
from resettle.apply.journal import Journal, now
from resettle.apply.objects import RELEASED, Object
from resettle.apply.options import Options
from resettle.apply.patcher import Patch, Patcher, is_refusal, lacks_role, pods_in
from resettle.apply.stop import Stop, halt
from resettle.errors import ResettleError
from resettle.kube.client import ApiError
from resettle.planfile.document import Move
from resettle.planfile.verify import Reviewed

T = TypeVar("T")
Steps = Generator[None, None, T]

_BRAKE_SECONDS = 0.5  # between looks at the brake while replacements are awaited


class _GiveUp(Exception):
    """The move is skipped. One without a reason is left for a later run."""

    def __init__(self, reason: str | None, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass
class _Progress:
    attempt: Attempt
    stamp: str  # tells this release from any other of the same pod
    ready_pods: int  # of its ReplicaSet, before the release
    replicas: int  # that it wanted then
    spare_uid: str | None = None  # the replacement
    is_in_doubt: bool = False  # whether an eviction may have taken effect


@dataclass
class Surge:
    _reviewed: Reviewed
    _options: Options
    _sender: Sender
    _patcher: Patcher
    _informer: Informer
    _journal: Journal
    _expectations: Expectations
    _backoff: Backoff
    _check_brake: Callable[[], None]
    _surges: dict[Steps[None], Move] = field(default_factory=dict)
    _is_stopping: bool = False
    _next_brake: float = 0.0

    @property
    def moves(self) -> list[Move]:
        return list(self._surges.values())

    def start(self, attempt: Attempt) -> None:
        move = attempt.move
        attempt.earlier_pods = self._informer.lister.uids_of(move.owner_uid)
        surge = _Progress(attempt, now().isoformat(), self._count_ready(move), self._replicas(move))
        self._surges[self._carry_out(surge)] = move

    def tick(self) -> list[Attempt]:
        for steps in list(self._surges):
            move = self._surges.pop(steps)
            for _ in steps:  # one step
                self._surges[steps] = move
                break
        if self._surges and not self._is_stopping and time.monotonic() > self._next_brake:
            self._next_brake = time.monotonic() + _BRAKE_SECONDS
            self._check_brake()
        return []

    def wind_down(self) -> None:
        self._is_stopping = True

    def close(self) -> None:
        self.wind_down()
        while self._surges:
            with suppress(Stop):
                self.tick()
            time.sleep(0.02)

    def _carry_out(self, surge: _Progress) -> Steps[None]:
        try:
            if released := (yield from self._release(surge)):
                yield from self._replace(surge, released)
        except _GiveUp as cause:
            yield from self._undo(surge, cause)
        except ResettleError as error:
            stop = error if isinstance(error, Stop) else halt("api-unavailable", str(error))
            self._is_stopping = True
            yield from self._undo(surge, _GiveUp(None, str(stop)))
            raise stop from error

    def _release(self, surge: _Progress) -> Steps[Object | None]:
        """The released pod. None if the move is skipped, or must be judged again."""
        attempt, move, lister = surge.attempt, surge.attempt.move, self._informer.lister
        replica_set, seen = lister.owners.get(move.owner_uid or ""), lister.pod(move.uid)
        owner = replica_set and replica_set.owner
        if not (owner and owner.kind == "Deployment"):
            raise _GiveUp("unknown", "only a Deployment's pod can be surged")
        if seen and release.HASH not in seen.metadata.labels:
            raise _GiveUp("unknown", f"it has no label {release.HASH}, so it cannot be released")

        def change(pod: Object) -> Patch | None:
            if release.is_released(pod, surge.stamp):
                return None
            if (
                pod.is_leaving
                or pod.marks != attempt.marks
                or release.HASH not in pod.metadata.labels
            ):
                attempt.outdated_by = "the pod"
            if attempt.outdated_by or self._is_stopping or not self._sender.may_send():
                return None
            return release.release_patch(pod, owner, self._journal.plan_mark, surge.stamp)

        try:
            pod = yield from self._call(lambda: self._patch(move, change))
        except ApiError as error:
            if not is_refusal(error):
                raise
            is_enforced = "cannot set an ownerRef" in str(error)
            if lacks_role(error) or is_enforced:
                role = "surge-openshift" if is_enforced else "surge"
                message = f"the applier may not release pods; deploy/{role}.yaml grants that"
                self._journal.finish(move, "skipped", "no-surge-role", message)
                return None
            raise _GiveUp("refused", str(error)) from error
        if not (pod and release.is_released(pod, surge.stamp)):
            attempt.is_started = False
            return None
        self._journal.mark_released(move)
        return pod

    def _replace(self, surge: _Progress, released: Object) -> Steps[None]:
        """Evict the pod once its workload has been whole without it for long enough."""
        attempt, move, lister = surge.attempt, surge.attempt.move, self._informer.lister
        clock = time.monotonic()
        expected = Expectation.of(
            attempt, self._options.ready_seconds, self._expectations.node_seconds
        )
        expected.gone_at, steady_at = clock, None
        while True:
            yield
            if self._is_stopping:
                raise _GiveUp(None, "the run has stopped")
            pod, clock = lister.pod(move.uid), time.monotonic()
            if not self._informer.is_fresh:
                continue
            if pod is None or pod.is_leaving:
                raise _GiveUp("gone", "the pod has gone")
            if not release.is_released(pod, surge.stamp):
                if clock - expected.since < release.SHRINK_SECONDS:
                    continue  # the watch has yet to deliver the release
                raise _GiveUp("changed", "it is no longer released")
            if _notes(pod) != _notes(released):
                raise _GiveUp("changed", "its labels or annotations have changed")
            if not self._is_replaced(surge, expected, clock):
                steady_at = None
                continue
            steady_at = steady_at or clock + self._begin_settling(attempt)
            if clock >= max(steady_at, self._backoff.not_before(move)) and self._sender.may_send():
                self._check_brake()
                if self._is_done(surge, (yield from self._evict(surge, pod))):
                    return

    def _begin_settling(self, attempt: Attempt) -> int:
        """The seconds for which the old pod is still needed, now that the new one is Ready."""
        move, settings = attempt.move, self._reviewed.policy.settings.surge
        owner = self._informer.lister.owners[move.owner_uid or ""]
        settle = settings.settle_for((*move.risks, *attempt.risks))
        if seconds := max(settle, owner.spec.min_ready_seconds):
            self._journal.note(f"{move.key}: its replacement is Ready; both serve for {seconds} s")
        return seconds

    def _is_replaced(self, surge: _Progress, expected: Expectation, clock: float) -> bool:
        move, lister = surge.attempt.move, self._informer.lister
        newcomer = expected.choose(lister, set())
        surge.spare_uid = newcomer.metadata.uid if newcomer else None
        # An autoscaler counts the released pod, so each pod that it adds can call for another.
        if (replicas := self._replicas(move)) > surge.replicas:
            raise _GiveUp("scaled-up", f"its workload was scaled up to {replicas} replicas")
        result = expected.look_for_replacement(lister, set(), clock)
        if result is None:
            return False
        if result.reason != "ready":
            raise _GiveUp(result.reason, result.message)
        is_whole = self._is_whole(surge)
        if not is_whole and expected.is_overdue(clock):
            raise _GiveUp("sibling-unready", "its workload has fewer Ready pods than it had")
        return is_whole

    def _is_whole(self, surge: _Progress) -> bool:
        """Whether its ReplicaSet alone has as many Ready pods as before, or as it now wants."""
        move = surge.attempt.move
        replicas = self._replicas(move)
        return replicas > 0 and self._count_ready(move) >= min(surge.ready_pods, replicas)

    def _replicas(self, move: Move) -> int:
        owner = self._informer.lister.owners.get(move.owner_uid or "")
        return (owner.spec.replicas or 0) if owner and not owner.is_leaving else 0

    def _count_ready(self, move: Move) -> int:
        return sum(pod.is_serving for pod in self._informer.lister.pods_of(move.owner_uid))

    def _evict(self, surge: _Progress, pod: Object) -> Steps[Answer]:
        attempt = replace(surge.attempt, marks=pod.marks, outdated_by=None)
        self._journal.mark_requested(attempt.move, was_ready=True)
        self._journal.save()  # before the request, so that no eviction goes unrecorded
        future = self._sender.submit(attempt, surge.is_in_doubt)
        while not future.done():
            yield
            if self._is_stopping or not (self._informer.is_fresh and self._is_whole(surge)):
                attempt.outdated_by = "its workload"
        return future.result()

    def _is_done(self, surge: _Progress, answer: Answer) -> bool:
        """Act on the Eviction API's answer. False: ask again."""
        move, surge.is_in_doubt = surge.attempt.move, answer.is_in_doubt
        if answer.kind == "evicted":
            self._backoff.accepted(move)
            self._expectations.begin(surge.attempt)
            return True
        if answer.kind in ("gone", "skip", "refused"):
            raise _GiveUp(answer.reason, answer.message)
        if answer.kind == "halt":
            raise halt(answer.reason, answer.message)
        self._journal.mark_waiting(move, answer.reason, answer.message, answer.is_in_doubt)
        delay, waited = self._backoff.refused(move, answer)
        if delay is None:
            message = f"could not evict {move.key} in {waited:.0f} s: {answer.message}"
            is_passing = answer.reason in TEMPORARY_REFUSALS
            raise (
                _GiveUp(answer.reason, message) if is_passing else halt("api-unavailable", message)
            )
        return False

    def _undo(self, surge: _Progress, cause: _GiveUp) -> Steps[None]:
        move = surge.attempt.move

        def undo() -> str | None:
            """What to add to the message, or None if the pod has gone."""
            pod = self._patch(move, lambda _: None)
            if pod is None or pod.is_leaving:
                return None
            if not release.is_released(pod, surge.stamp):
                return ""
            is_back = release.hand_back(
                self._patcher, pod, self._sender.check_pause, surge.spare_uid
            )
            return "; the pod was handed back" if is_back else None

        try:
            fate = yield from self._call(undo)
        except ResettleError as error:
            message = f"{cause}; and it could not be handed back: {error}"
            self._journal.mark_waiting(move, "undo-failed", message, surge.is_in_doubt)
            raise halt("undo-failed", f"{move.key}: {message}; run apply again") from error
        if fate is None and surge.is_in_doubt:
            self._expectations.begin(surge.attempt)
        elif fate is None:
            self._expectations.follow_departed(move, "gone")
        elif cause.reason:
            self._expectations.skip(move, cause.reason, f"{cause}{fate}")
        else:
            self._journal.mark_waiting(move, "undone", f"{cause}{fate}", is_in_doubt=False)
        deadline = time.monotonic() + release.SHRINK_SECONDS
        while fate and not (self._is_stopping or self._is_at_rest(move)):
            if time.monotonic() > deadline:
                break
            yield

    def _is_at_rest(self, move: Move) -> bool:
        """Whether the watch has delivered the undo, so that no recheck or brake sees half of it."""
        lister = self._informer.lister
        pod, owner = lister.pod(move.uid), lister.owners.get(move.owner_uid or "")
        if pod and (RELEASED in pod.metadata.labels or not pod.owner):
            return False
        live = sum(each.is_live for each in lister.pods_of(move.owner_uid))
        return owner is None or live <= (owner.spec.replicas or 0)

    def _patch(self, move: Move, change: Callable[[Object], Patch | None]) -> Object | None:
        return self._patcher.patch(pods_in(move.namespace), move.pod, move.uid, change)

    def _call(self, job: Callable[[], T]) -> Steps[T]:
        future = self._sender.pool.submit(job)
        while not future.done():
            yield
        return future.result()


def _notes(pod: Object) -> object:
    return pod.metadata.labels, pod.metadata.annotations
