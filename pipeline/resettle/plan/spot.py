"""Whether a workload keeps a pod off spot nodes. One rule, for the plan and for the recheck."""

from collections import Counter
from functools import cached_property

import numpy as np

from resettle.model.arrays import Groups, Ints, Mask, column
from resettle.model.templates import SPOT
from resettle.plan import refusals
from resettle.plan.actions import Action
from resettle.plan.goals import Context, Goal
from resettle.plan.rules.cordon import is_drain
from resettle.plan.scope import Scope
from resettle.plan.step import Step
from resettle.refusal import Refusal

_SERVING = """
    SELECT controller_id, pod_id FROM pod_availability JOIN pod_facts USING (pod_id)
    WHERE is_serving AND node_name NOT IN (FROM spot_nodes)
"""
_ASKING = "SELECT pod_id FROM pod_facts WHERE replacement_spec_id IN (FROM capacity_specs)"


class Spot:
    def __init__(self, context: Context, scope: Scope, controller: Ints) -> None:
        self._context, self._cluster, self._scope = context, context.cluster, scope
        self._controller, self._setting = controller, context.database.policy.settings.to_spot
        self._is_spot = context.cluster.nodes.is_spot
        may_wait = context.database.policy.settings.surge.wait_for_node_seconds
        self._has_any = bool(self._is_spot.any() or (may_wait and context.database.values(SPOT)))
        self._expected: Counter[int] = Counter()  # replacements off spot, by controller

    def barred(self, goal: Goal, pod: int) -> str | None:
        """What is wrong with a landing on a spot node, to follow the word "it"."""
        if self._setting == "forbid" and self._is_off_spot(pod):
            return "is on a spot node, which resettle.toSpot forbids"
        if self._must_keep(goal, pod):
            return "leaves its workload only on spot nodes (see resettle.toSpot)"
        return None

    def judge(self, step: Step) -> Refusal | None:
        """Marks the step with what it means for its workload, or refuses it."""
        goal = step.goals[0]
        if not self.is_last(goal, step.pod):
            return None
        is_asked = step.replacement == "pending" and goal.allows_downtime
        if is_asked or not self._must_keep(goal, step.pod):
            step.leaves_only_spot = self._could_land_there(step)
            return None
        step.shuns_spot = True
        can_be_undone = not step.action.disrupts and step.node is not None
        return None if can_be_undone or not self._could_land_there(step) else refusals.ONLY_ON_SPOT

    def _must_keep(self, goal: Goal, pod: int) -> bool:
        """Whether the move may be made only if its replacement is sure to stay off spot."""
        if self._setting == "allow" or not self.is_last(goal, pod):
            return False
        return not is_drain(goal.first) or not self._scope.may_risk(pod, "to-spot")

    def is_last(self, goal: Goal, pod: int) -> bool:
        """Whether it is the last pod off spot of a workload that does not ask for spot.

        A mend counts on the replacements that are expected off spot, since the recheck will know
        where they landed. A drain does not, so that its review shows what may come of it.
        """
        if not self._is_off_spot(pod):
            return False
        controller = self._controller.item(pod)
        if self._expected[controller] and not is_drain(goal.first):
            return False
        others = self._serving[controller]
        is_alone = self._context.is_evicted[others[others != pod]].all()
        return bool(is_alone) and not self._asks_for_spot(pod)

    def _could_land_there(self, step: Step) -> bool:
        """Scores alone keep no replacement off spot: any other pod that lands may tip them."""
        if step.node is None:
            return step.offer.may_be_spot if step.offer else step.action.is_replaced
        if self._is_spot[step.best].any():
            return True
        if step.steering and step.places is not None:
            return bool(self._is_spot[step.places].any())
        return bool(self._is_spot[self._liked(step.pod, self._open(step.pod, step.action))].any())

    def record(self, step: Step, sign: int) -> None:
        is_expected = self._has_any and len(step.best) and not self._is_spot[step.best].any()
        if is_expected and not self._scope.is_one_wave:
            self._expected[self._controller.item(step.pod)] += sign

    def _is_off_spot(self, pod: int) -> bool:
        pods = self._cluster.pods
        return self._has_any and bool(pods.is_live[pod] and not self._is_spot[pods.node[pod]])

    def _open(self, pod: int, action: Action) -> Mask:
        """The nodes that pass the filters, at any time at which the replacement may be placed."""
        scheduler, row = self._context.scheduler, self._cluster.pods.replacement(pod)
        if not action.disrupts:
            return scheduler.filters.feasible(row)
        with self._cluster.ledger.what_if():
            self._cluster.ledger.terminate(pod)
            early = scheduler.filters.feasible(row)
            with scheduler.without(pod):
                return early | scheduler.filters.feasible(row)

    def _liked(self, pod: int, among: Mask) -> Ints:
        """Those of these nodes that the replacement's node affinity prefers most."""
        nodes = np.flatnonzero(among)
        preference = self._cluster.specs[self._cluster.pods.replacement(pod)].preference_id
        if preference is None or not len(nodes):
            return nodes
        weights = self._cluster.nodes.preference(preference)[nodes]
        liked: Ints = nodes[weights == weights.max()]
        return liked

    def _asks_for_spot(self, pod: int) -> bool:
        """A zone or a kind of disk that happens to have only spot nodes is no such wish."""
        if pod not in self._naming_capacity:
            return False
        selection = self._cluster.specs[self._cluster.pods.replacement(pod)].selection_id
        liked = self._liked(pod, self._cluster.nodes.selected(selection))
        return bool(len(liked) and self._is_spot[liked].all())

    @cached_property
    def _serving(self) -> Groups:
        table = self._context.database.table(_SERVING)
        return Groups(column(table, "controller_id"), column(table, "pod_id"))

    @cached_property
    def _naming_capacity(self) -> set[int]:
        return set(self._context.database.values(_ASKING))
