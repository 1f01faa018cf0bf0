"""Disruption budgets and quotas, which a wave uses up and gives back when it ends."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from resettle.model.cluster import ClusterModel
from resettle.plan.actions import Action
from resettle.plan.step import Step
from resettle.refusal import Reason, Refusal
from resettle.sql.database import Database


class _Budget(NamedTuple):
    pod_id: int
    namespace: str
    budget: str
    disruptions_allowed: int
    is_charged: bool


class _Quota(NamedTuple):
    shape_id: int
    namespace: str
    quota: str
    resource: str
    cost: int
    room: int
    is_unstated: bool
    requirement: str


class _Charge(NamedTuple):
    key: Hashable
    room: int  # before the plan
    peak: int  # taken while the wave lasts
    lasting: int  # still taken after it
    refusal: Refusal


class Budgets:
    def __init__(self, database: Database, cluster: ClusterModel, waits_for_budgets: bool) -> None:
        self._pods = cluster.pods
        self._least_allowed = int(waits_for_budgets)
        budgets = database.rows(_Budget, "FROM pod_budgets ORDER BY pod_id, budget")
        self._budgets = {each.pod_id: each for each in budgets}
        self._quotas: dict[int, dict[Hashable, _Quota]] = defaultdict(dict)
        for each in database.rows(_Quota, "FROM shape_quotas ORDER BY namespace, quota, resource"):
            self._quotas[each.shape_id][each.namespace, each.quota, each.resource] = each
        self._taken: Counter[Hashable] = Counter()
        self._in_wave: Counter[Hashable] = Counter()
        self._lasting: Counter[Hashable] = Counter()

    def budget(self, pod: int) -> str | None:
        return self._budgets[pod].budget if pod in self._budgets else None

    def allows_none(self, pod: int) -> bool:
        return pod in self._budgets and self._budgets[pod].disruptions_allowed <= 0

    def refusals(self, pod: int, action: Action) -> Iterator[Refusal]:
        for charge in self._charges(pod, action, is_placed=True):
            if self._taken[charge.key] + charge.peak > charge.room:
                yield charge.refusal

    def must_wait(self, pod: int, action: Action) -> bool:
        """Whether this wave has already taken what the pod needs."""
        return any(
            self._taken[charge.key] + self._in_wave[charge.key] + charge.peak > charge.room
            for charge in self._charges(pod, action, is_placed=True)
        )

    def record(self, step: Step, sign: int) -> None:
        for charge in self._charges(step.pod, step.action, step.replacement == "scheduled"):
            self._in_wave[charge.key] += sign * max(charge.peak, 0)
            self._lasting[charge.key] += sign * charge.lasting

    def end_wave(self) -> None:
        self._taken.update(self._lasting)
        self._in_wave, self._lasting = Counter(), Counter()

    def _charges(self, pod: int, action: Action, is_placed: bool) -> Iterator[_Charge]:
        budget = self._budgets.get(pod)
        allowed = max(budget.disruptions_allowed, self._least_allowed) if budget else 0
        if budget and budget.is_charged and action.disrupts and allowed > 0:  # else SQL refuses
            refusal = Refusal(
                Reason.BUDGET,
                f"the budget {budget.budget} is used up by evictions "
                "that get no running replacement",
                "loosen the budget",
            )
            yield _Charge(
                (budget.namespace, budget.budget), allowed, 1, int(not is_placed), refusal
            )
        if action.is_replaced and self._quotas:
            yield from self._quota_charges(pod)

    def _quota_charges(self, pod: int) -> Iterator[_Charge]:
        """A terminating pod still counts, unless its controller waits until it has gone."""
        pods = self._pods
        old = self._quotas.get(int(pods.shape_id[pod]), {})
        new = self._quotas.get(int(pods.shape_id[pods.replacement(pod)]), {})
        for key, each in new.items():
            growth = each.cost - (old[key].cost if key in old else 0)
            why, remedy = each.requirement, "set it in the template"
            if not each.is_unstated:
                why = f"the quota {each.quota} has no {each.resource} left"
                remedy = "raise the quota by one pod's worth"
            message = f"its replacement could not be created: {why}"
            refusal = Refusal(Reason.NO_PLACE, message, remedy)
            peak = growth if pods.waits_for_old[pod] else each.cost
            yield _Charge(key, -1 if each.is_unstated else each.room, peak, growth, refusal)
