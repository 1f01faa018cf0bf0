"""The cluster as the plan so far leaves it, and all that its moves have used up."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import Mask
from resettle.plan.agenda import Agenda
from resettle.plan.availability import Availability
from resettle.plan.budgets import Budgets
from resettle.plan.edges import needed_before
from resettle.plan.evictability import Evictability
from resettle.plan.goals import Context
from resettle.plan.scope import Scope
from resettle.plan.spot import Spot
from resettle.plan.step import Step
from resettle.plan.supply import Supply
from resettle.plan.waves import Wave
from resettle.records.holds import Hold
from resettle.sql.database import Database

# Asked for together, these are built side by side.
_VIEWS = (
    *("pod_protections", "pod_refusals", "pod_costs", "replacements", "shape_quotas"),
    *("pod_availability", "owed_pods"),
)
_UNSCHEDULABLE = """
    SELECT pod_id FROM pods JOIN pod_facts USING (uid)
    WHERE is_waiting AND nominated_node IS NULL AND len(list_filter(
        conditions, lambda c: c.type = 'PodScheduled' AND c.reason = 'Unschedulable')) > 0
"""


class PlanState(Context):
    def __init__(
        self, database: Database, findings: list[Finding], scope: Scope, holds: Sequence[Hold] = ()
    ) -> None:
        database.need(*_VIEWS)
        super().__init__(database)
        self.scope, self.agenda = scope, Agenda(self, findings)
        self.availability = Availability(database, scope, self.cluster.pods.is_replicated)
        self.evictability = Evictability(database, self.cluster, self.availability, holds, scope)
        self.spot = Spot(self, scope, self.availability.controller)
        self.budgets = Budgets(database, self.cluster, scope.waits_for_budgets)
        self.supply = Supply(self, scope)
        self.steps: list[Step] = []
        self._places: dict[Hashable, Mask] = {}
        self._is_gone = self.is_evicted.copy()  # evicted in an earlier wave
        self._wave_number = self.wave_start = 0

        # A pod that the model can place but the scheduler could not shows that the model is blind
        # to something, which would hold a sibling's replacement back too.
        assumed = set(self.scheduler.queue.assume_all())
        for pod in assumed.intersection(database.values(_UNSCHEDULABLE) if assumed else ()):
            self.evictability.doubted_owners.add(int(self.cluster.pods.owner[pod]))
        self.wave = Wave(self.cluster, self.scheduler.filters)

    def apply(self, step: Step) -> None:
        step.wave, row = self._wave_number + 1, self.cluster.pods.replacement(step.pod)
        if step.displaces and step.node is not None:
            self.scheduler.placeholders.make_way(row, step.node)
        if self._wave_number and step.node is not None:
            needed = needed_before(self.cluster, self.scheduler.filters, step, self._is_gone)
            step.after = sorted({*step.after, *needed})
        self.cluster.ledger.terminate(step.pod)
        if step.node is not None:
            self.cluster.ledger.place(row, step.node)
        elif step.replacement == "pending":
            self.scheduler.queue.add(row)
        self._count(step, 1)
        self.steps.append(step)

    def take(self, step: Step) -> None:
        """Apply a step for good. A mask per move would add up, so those of a class are pooled."""
        self.apply(step)
        step.best = step.best.astype(np.min_scalar_type(self.cluster.nodes.count))
        row = self.cluster.pods.replacement(step.pod)
        alike = self.cluster.equivalence_class(row), step.goals[0].first.kind
        if step.places is not None and not step.steering:
            pooled = self._places.setdefault(alike, step.places)
            pooled |= step.places
            step.places = pooled
        self.scope.took(step)

    def finish(self, pod: int) -> None:
        """In a what-if: the evicted pod has gone."""
        self.cluster.ledger.delete(pod)
        self.scheduler.queue.assume_after(pod)

    def moving(self) -> list[int]:
        """The pods that leave in this wave."""
        return [step.pod for step in self.steps[self.wave_start :]]

    def unplaced(self) -> list[int]:
        """The rows that wait for a node."""
        return self.scheduler.queue.waiting() + self.supply.rows()

    def end_wave(self) -> None:
        if len(self.steps) > self.wave_start:
            for step in self.steps[self.wave_start :]:
                self.cluster.ledger.delete(step.pod)
                self._is_gone[step.pod] = True
            self.scheduler.queue.assume_all()
            self.budgets.end_wave()
            self.availability.end_wave()
            self.wave = Wave(self.cluster, self.scheduler.filters)
            self._wave_number, self.wave_start = self._wave_number + 1, len(self.steps)

    @contextmanager
    def what_if(self) -> Iterator[None]:
        """Take back, on leaving, the steps that were applied inside. None may strand a pod."""
        count = len(self.steps)
        with self.cluster.what_if():
            try:
                yield
            finally:
                while len(self.steps) > count:
                    self._count(self.steps.pop(), -1)

    def _count(self, step: Step, sign: int) -> None:
        self.is_evicted[step.pod] = sign > 0
        self.evictability.record(step.goals[0].first, step.pod, sign)
        self.budgets.record(step, sign)
        self.availability.record(step, sign)
        self.spot.record(step, sign)
        self.supply.record(step, sign)
        for family in self.agenda.families:
            family.record(step.pod, step.node, sign)
        for goal in step.goals:
            goal.moves += sign
