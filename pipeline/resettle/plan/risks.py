"""What a move puts at risk."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import get_args

from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.planfile.document import Risk

# A drain that plans again adds no move with one of these, unless the review showed it.
TO_SERVICE_OR_DATA: frozenset[Risk] = frozenset(get_args(Risk)) - {
    *("no-budget", "past-budget", "degraded", "load-balancer")
}

DOWNTIME: frozenset[Risk] = frozenset({"only-replica", "last-of-service"})

_OF_PODS = """
    SELECT pod_id, list_filter([
        if(len(pods.claims) > coalesce(left_behind, 0), 'disk', NULL),
        if(pod_id IN (SELECT pod_id FROM new_images WHERE is_deployed), 'new-image', NULL),
        if(is_critical, 'critical', NULL),
        if(serving < replicas, 'degraded', NULL),
        if(pods.owner_kind = 'Job', 'job', NULL),
        if(is_primary(primary_labels, pods.labels), 'primary', NULL),
        if(NOT is_daemon AND NOT is_waiting AND (
            uid IN (SELECT uid FROM pod_local_volumes WHERE NOT is_scratch)
            OR list_contains(unmodelled_volumes, 'ephemeral')
        ), 'loses-data', NULL),
        if(pod_id IN (FROM balanced_pods), 'load-balancer', NULL)
    ], lambda risk: risk IS NOT NULL AND (NOT is_finished OR risk = 'critical'))
    FROM (FROM pod_facts WHERE pod_id IN (SELECT unnest(?::INTEGER[]))) AS moved
    JOIN pods USING (uid)
    JOIN pod_specs ON pod_specs.spec_id = moved.spec_id
    JOIN pod_availability USING (pod_id)
    LEFT JOIN (SELECT uid, count(*) AS left_behind FROM host_path_claims GROUP BY uid) USING (uid)
    CROSS JOIN policy_settings
"""


class Risks:
    def __init__(self, state: PlanState, pods: Iterable[int]) -> None:
        """Of the moves of these pods."""
        self._state, self._cluster, self._pods = state, state.cluster, list(pods)

    def of(self, step: Step) -> tuple[Risk, ...]:
        found = {*self._of_pods[step.pod], *self._of_move(step)}
        if step.action.disrupts:
            found.discard("load-balancer")
        return tuple(risk for risk in get_args(Risk) if risk in found)

    @cached_property
    def _of_pods(self) -> dict[int, list[Risk]]:
        return self._state.database.mapping(_OF_PODS, self._pods)

    def _of_move(self, step: Step) -> Iterator[Risk]:
        state, pods = self._state, self._cluster.pods
        goal, action = step.goals[0], step.action
        if step.leaves_none_ready:
            yield "only-replica"
        if step.ended_service:
            yield "last-of-service"
        if action.is_replaced and action.disrupts and state.budgets.budget(step.pod) is None:
            yield "no-budget"
        if step.is_down_until_node:
            yield "down-until-node"
        if step.replacement == "pending":
            yield "stays-pending"
            if (self._cluster.ledger.live[pods.of_owner[int(pods.owner[step.pod])]] >= 0).any():
                yield "partly-evicted"
        if step.leaves_only_spot and step.replacement == "scheduled":
            yield "to-spot"
        if not action.disrupts and state.budgets.allows_none(step.pod):
            yield "past-budget"
        if goal.beneficiary is not None and not goal.first.is_hard:
            yield "bystander"
