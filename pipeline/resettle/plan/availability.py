"""Whether a pod's workload and Services survive its move. One rule, for plan and recheck."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Ints, Mask, column
from resettle.plan import refusals
from resettle.plan.actions import EVICT, Action
from resettle.plan.scope import Scope
from resettle.plan.step import Step
from resettle.refusal import Reason, Refusal
from resettle.sql.database import Database


def outage(database: Database) -> str | None:
    is_ready = database.values("SELECT is_ready FROM nodes")
    down, nodes = is_ready.count(False), len(is_ready)
    is_outage = database.policy.settings.outage.is_reached(down, nodes)
    return f"{down} of {nodes} nodes are NotReady" if is_outage else None


class _Endpoint(NamedTuple):
    """A Ready pod of a Service."""

    pod_id: int
    namespace: str
    service: str
    serving: int
    rejoins: bool

    @property
    def key(self) -> tuple[str, str]:
        return self.namespace, self.service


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
        self._endpoints: dict[int, list[_Endpoint]] = defaultdict(list)
        for each in database.rows(_Endpoint, "FROM service_pods ORDER BY ALL"):
            self._endpoints[each.pod_id].append(each)
        # By Service: the pods that it loses for good, and those that it lacks during this wave.
        self._lost: Counter[tuple[str, str]] = Counter()
        self._away: Counter[tuple[str, str]] = Counter()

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

    def ended_service(self, pod: int, action: Action) -> str | None:
        """A Service that the move leaves with no Ready pod."""
        exposed = self._exposed(pod, action)
        return next((e.service for e in exposed if e.serving - self._lost[e.key] <= 1), None)

    def is_needed(self, pod: int) -> bool:
        """Whether evicting it would leave its workload, or a Service, with no Ready pod."""
        return self.is_last(pod) or self.ended_service(pod, EVICT) is not None

    def must_wait(self, pod: int, action: Action) -> bool:
        """Whether one of its Services needs it until this wave's replacements are Ready."""
        return any(
            self._away[each.key] > 0
            and each.serving - self._lost[each.key] - self._away[each.key] <= 1
            for each in self._exposed(pod, action)
        )

    def _exposed(self, pod: int, action: Action) -> list[_Endpoint]:
        """A surge is of no help to a Service that will not select the replacement."""
        endpoints = self._endpoints.get(pod, ()) if action.is_replaced else ()
        return [each for each in endpoints if action.disrupts or not each.rejoins]

    def is_hurt(self, pod: int, may_strand: bool, going: int = 0) -> bool:
        """What stands in for a budget. Pods that the policy lets stay Pending are not down."""
        down = self._replicas[pod] - self._serving[pod] - may_strand * self._waiting[pod] + going
        allowed = max(self._settings.workload_evictions_at_a_time, self._replicas[pod] / 4)
        return bool(self._is_serving[pod] and down + 1 > allowed)

    def refusals(
        self,
        pod: int,
        action: Action,
        has_budget: bool,
        may_strand: bool,
        allows_downtime: bool,
        is_drain: bool,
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
            elif not self._scope.may_risk(pod, "only-replica"):
                yield refusals.unannounced(Reason.DOWNTIME, message)
        if service := self.ended_service(pod, action):
            message = f"the Service {service} would be left with no Ready pod"
            # No drain could end if it spared these: a Service may select one pod by its name.
            if not (allows_downtime or is_drain):
                remedy = "move the pod by hand, or set resettle.downtime to allow"
                yield Refusal(Reason.DOWNTIME, message, remedy)
            elif not self._scope.may_risk(pod, "last-of-service"):
                yield refusals.unannounced(Reason.DOWNTIME, message)

    def record(self, step: Step, sign: int) -> None:
        if step.replacement == "pending" and self._is_serving[step.pod]:
            self._stranded[self.controller.item(step.pod)] += sign
        for each in self._exposed(step.pod, step.action):
            is_back = each.rejoins and step.replacement == "scheduled"
            (self._away if is_back else self._lost)[each.key] += sign

    def end_wave(self) -> None:
        self._away.clear()
