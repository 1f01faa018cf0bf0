"""Controllers and the scheduler at work together, as in a failure or a deploy."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import ClassVar

from resettle.model.arrays import NOWHERE
from resettle.model.controllers import Controllers, Member
from resettle.model.scheduler import Scheduler
from resettle.refusal import Refusal

_NO_CONTROLLER = Refusal(
    "owner", "it has no controller to make another", "run it under a controller"
)
_JOB_FAILS = Refusal(
    "job",
    "its Job fails, with more pods lost than its backoffLimit allows",
    "raise its backoffLimit, or ignore DisruptionTarget in its podFailurePolicy",
)


class Playout(ABC):
    """It changes the ledger. Its records are by pod."""

    _RECORDS: ClassVar[tuple[str, ...]] = ("rows", "lost", "refused", "_charged", "_failures")

    def __init__(self, scheduler: Scheduler, controllers: Controllers) -> None:
        self._scheduler, self._cluster = scheduler, scheduler.cluster
        self._controllers = controllers
        self.rows: dict[int, int] = {}  # the row that is to be scheduled for each
        self.lost: dict[int, int | None] = {}  # and the pod that preempted each, if one did
        self.refused: dict[int, Refusal | None] = {}  # no pod is made in their place
        self._charged: Counter[int] = Counter()  # the Ready pods that each budget has lost
        self._failures: Counter[str | None] = Counter()  # of each Job

    @contextmanager
    def what_if(self) -> Iterator[None]:
        """Take back, on leaving, whatever was made, lost or deleted inside."""
        before = {name: copy(getattr(self, name)) for name in self._RECORDS}
        with self._cluster.what_if():
            yield
        vars(self).update(before)

    def schedule(self) -> None:
        """Place what is due, preempting as the scheduler does, and on new nodes if any may come."""
        self._scheduler.schedule(self._due, self._make_room)

    def node_of(self, pod: int) -> int:
        """Where the pod's row was placed."""
        return self._cluster.ledger.bound_node.item(self.rows[pod]) if pod in self.rows else NOWHERE

    def supplier(self, pod: int) -> str | None:
        """The name of the group that added the pod's node."""
        growth = self._scheduler.growth
        return group.name if growth and (group := growth.supplier(self.node_of(pod))) else None

    @abstractmethod
    def _due(self) -> Iterator[list[int]]:
        """The rows that wait, as `Queue.schedule` takes them."""

    @abstractmethod
    def _preempted(self, member: Member, preemptor: int) -> None:
        """Its row has been deleted for that pod."""

    def _make_room(self, row: int) -> int:
        victims = self._scheduler.preemption.by_scheduler(row, self._started, self._beyond_budget)
        for victim in victims.rows if victims else ():
            self._cluster.ledger.delete(victim)
            if member := self._member(victim):
                self._preempted(member, self._cluster.pods.pod_of(row))
        return victims.node if victims else NOWHERE

    def _member(self, row: int) -> Member | None:
        return self._controllers.members.get(self._cluster.pods.pod_of(row))

    def _lose(
        self, member: Member, preemptor: int | None = None, refusal: Refusal | None = None
    ) -> None:
        pod = member.pod_id
        self.lost[pod] = preemptor
        if member.is_ready:
            self._charged.update(self._controllers.budgets_of.get(pod, ()))
        if member.job_failures_left is not None:
            self._failures[member.owner_uid] += 1
            if self._failures[member.owner_uid] > member.job_failures_left:
                refusal = refusal or _JOB_FAILS
        if not member.has_controller:
            refusal = _NO_CONTROLLER
        refusal = refusal or self._controllers.refusals.get(pod)
        if refusal or member.is_placeholder:  # whose replacement would only yield again
            self.refused[pod] = refusal
            self.rows.pop(pod, None)
        else:
            self.rows[pod] = self._cluster.pods.replacement(pod)

    def _started(self, row: int) -> float:
        member = self._controllers.members.get(row)  # a replacement has only just started
        return member.started if member else math.inf

    def _beyond_budget(self, ranked: list[int]) -> set[int]:
        taken, beyond = Counter[int](), set()
        for row in ranked:
            for budget in self._controllers.budgets_of.get(self._cluster.pods.pod_of(row), ()):
                taken[budget] += 1
                if taken[budget] + self._charged[budget] > self._controllers.budgets[budget].spare:
                    beyond.add(row)
        return beyond
