"""Whether a pod's service survives its move. One rule, for the plan and for the recheck."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from resettle.model.arrays import Ints, Mask, column
from resettle.plan.actions import Action
from resettle.plan.scope import Scope
from resettle.plan.step import Step
from resettle.refusal import Reason, Refusal
from resettle.sql.database import Database


def outage(database: Database) -> str | None:
    is_ready = database.values("SELECT is_ready FROM nodes")
    down, nodes = is_ready.count(False), len(is_ready)
    is_outage = database.policy.settings.outage.is_reached(down, nodes)
    return f"{down} of {nodes} nodes are NotReady" if is_outage else None


class Availability:
    def __init__(self, database: Database, scope: Scope, is_scalable: Mask) -> None:
        self._database, self._is_scalable = database, is_scalable
        self._settings, self._scope = database.policy.settings, scope
        self._outage = outage(database) if scope.minds_outages else None
        table = database.table("FROM pod_availability ORDER BY pod_id")
        self.controller: Ints = column(table, "controller_id")
        self._is_serving: Mask = column(table, "is_serving", np.bool_)
        self._replicas, self._serving, self._waiting = (
            column(table, name) for name in ("replicas", "serving", "waiting")
        )
        self._stranded: Counter[int] = Counter()  # Ready pods, by controller

    @cached_property
    def _surges(self) -> dict[int, str | None]:
        return self._database.mapping("FROM pod_surges")

    def can_surge(self, pod: int) -> bool:
        return self._settings.surge.when != "never" and self._surges.get(pod, "") is None

    def or_surge(self, pod: int, *, is_critical: bool = False) -> str:
        """The end of a remedy: the settings, if any, that would let the pod be surged."""
        surge = self._settings.surge
        missing = ["when: needed"] * (surge.when == "never")
        missing += ["criticalPods: true"] * (is_critical and not surge.critical_pods)
        is_of_use = missing and self._surges.get(pod, "") is None
        return f", or set resettle.surge: {{{', '.join(missing)}}}" if is_of_use else ""

    def why_no_surge(self, pod: int) -> str:
        if self._settings.surge.when == "never":
            return "resettle.surge.when is never"
        return self._surges.get(pod) or "it is not a Deployment's pod"

    def is_last(self, pod: int, going: int = 0) -> bool:
        """Whether it is the only Ready pod of its controller, once `going` others have left."""
        left = self._serving[pod] - self._stranded[self.controller.item(pod)] - going
        return bool(self._is_serving[pod] and left <= 1)

    def is_hurt(self, pod: int, may_strand: bool, going: int = 0) -> bool:
        """What stands in for a budget. Pods that the policy lets stay Pending are not down."""
        down = self._replicas[pod] - self._serving[pod] - may_strand * self._waiting[pod] + going
        allowed = max(self._settings.workload_evictions_at_a_time, self._replicas[pod] / 4)
        return bool(self._is_serving[pod] and down + 1 > allowed)

    def refusals(
        self, pod: int, action: Action, has_budget: bool, may_strand: bool, allows_downtime: bool
    ) -> Iterator[Refusal]:
        if self._outage and self._is_serving[pod]:
            remedy = "mend or remove those nodes, or raise resettle.outage.toleratedNodes"
            yield Refusal(Reason.OUTAGE, self._outage, remedy)
        if not action.is_replaced:
            return
        if not has_budget and self.is_hurt(pod, may_strand):
            yield Refusal(
                Reason.BUDGET,
                f"only {self._serving[pod]} of its workload's {self._replicas[pod]} pods are Ready",
                "mend the others, or raise resettle.evictionsPerWorkload.atATime",
            )
        if action.disrupts and self.is_last(pod):
            message = "its workload would be left with no Ready pod"
            if not allows_downtime:
                if not self.can_surge(pod):
                    message += f", and it cannot be surged: {self.why_no_surge(pod)}"
                remedy = "set resettle.downtime to allow" + self.or_surge(pod)
                if self._is_scalable[pod]:
                    is_alone = self._replicas[pod] <= 1
                    remedy += ", or add a replica" if is_alone else ", or mend its other pods"
                yield Refusal(Reason.DOWNTIME, message, remedy)
            elif not self._scope.may_leave_none_ready(pod):
                yield Refusal(
                    Reason.DOWNTIME, f"{message}, which the plan did not say", "plan again"
                )

    def record(self, step: Step, sign: int) -> None:
        if step.replacement == "pending" and self._is_serving[step.pod]:
            self._stranded[self.controller.item(step.pod)] += sign
