"""A refusal in full: all else that stands in the way, and the settings that would really help."""

from collections.abc import Hashable, Iterator
from functools import reduce
from operator import or_

from resettle.model.arrays import Mask
from resettle.model.nodes import UNSCHEDULABLE
from resettle.plan import refusals
from resettle.plan.goals import Goal
from resettle.plan.mover import Mover
from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.planfile.wording import listed
from resettle.refusal import Reason, Refusal

MOST_NAMED = 3
# Kubernetes and the autoscalers set these for a while, and no pod should be told to bear them.
_TAINTS = f"""
    SELECT tolerations_id, list((node_id, taints) ORDER BY node_id) FROM (
        SELECT tolerations_id, node_id,
            string_agg(taint_text(taint), ' and ' ORDER BY taint) AS taints
        FROM untolerated_taints JOIN node_facts USING (node_name)
        WHERE is_filter AND tolerations_id = ?
        GROUP BY ALL HAVING NOT bool_or(is_passing(taint.key) OR taint.key = '{UNSCHEDULABLE}')
    ) GROUP BY ALL
"""


class Remedies:
    def __init__(self, state: PlanState, mover: Mover) -> None:
        self._state, self._cluster, self._mover = state, state.cluster, mover
        self._settings = state.database.policy.settings
        self._for_class: dict[Hashable, list[str]] = {}
        self._taints: dict[int, list[tuple[int, str]]] = {}

    def in_full(self, goal: Goal, refusal: Refusal) -> Refusal:
        """With all that stands in the way of the action that is nearest to being allowed."""
        mover, pod = self._mover, refusal.pod
        if pod is None or self._state.is_evicted[pod] or goal.beneficiary is not None:
            return refusal
        if refusal.reason in (Reason.NO_GAIN, Reason.NO_PLACE) and not mover.forbidden(goal, pod):
            others = [*self._other_ways(goal, pod, refusal)]
            return refusal._replace(remedy="; or ".join([refusal.remedy, *others]))
        if self._state.evictability.is_never_moved(pod):
            return refusal
        ways = []
        for action in mover.actions(goal, pod):
            found = list(mover.refusals(goal, pod, action))
            if not {Reason.CAP, Reason.UNKNOWN} & {each.reason for each in found}:
                outcome = mover.appraiser.appraise(goal, pod, action)
                found += [outcome] if isinstance(outcome, Refusal) else []
            ways.append(found)
        nearest = min(ways, key=len)
        return refusals.combined(nearest)._replace(pod=pod) if nearest else refusal

    def _other_ways(self, goal: Goal, pod: int, refusal: Refusal) -> Iterator[str]:
        row = self._cluster.pods.replacement(pod)
        if refusal.reason == Reason.NO_PLACE and refusal.filters:
            alike = self._cluster.equivalence_class(row), goal.first.is_hard
            if alike not in self._for_class:
                self._for_class[alike] = [*self._tolerate(pod), *self._holders(pod)]
            yield from self._for_class[alike]
        elif refusal.reason == Reason.NO_GAIN and not (refusal.filters or self._settings.steer):
            self._mover.appraiser.steers = True
            outcome = self._mover.step(goal, pod)
            self._mover.appraiser.steers = False
            if isinstance(outcome, Step) and outcome.steering and len(goal.companions(pod)) <= 1:
                yield "install deploy/steer.yaml and set resettle.steer"

    def _tolerate(self, pod: int) -> Iterator[str]:
        """The taints of a node that nothing else rules out, its own if that is one."""
        cluster, row = self._cluster, self._cluster.pods.replacement(pod)
        tolerations = cluster.specs[row].tolerations_id
        if tolerations not in self._taints:
            found = self._state.database.mapping(_TAINTS, tolerations)
            self._taints[tolerations] = found.get(tolerations, [])
        with cluster.ledger.what_if():
            cluster.ledger.delete(pod)
            rejected = self._state.scheduler.filters.rejected(row)
        rejected.pop("TaintToleration", None)
        barred: Mask = reduce(or_, rejected.values(), ~cluster.nodes.is_ready)
        home = cluster.pods.node.item(pod)
        usable = [
            (node != home, node, t) for node, t in self._taints[tolerations] if not barred[node]
        ]
        for _, node, taints in sorted(usable)[:1]:
            yield f"have it tolerate {taints}, so that it can run on {cluster.nodes.names[node]}"

    def _holders(self, pod: int) -> Iterator[str]:
        cluster, pods = self._cluster, self._cluster.pods
        if found := self._state.scheduler.preemption.holders(pod):
            names = listed([*map(pods.key, found.rows)], MOST_NAMED)
            node = cluster.nodes.names[found.node]
            yield f"move the pods of lower priority that hold its room on {node}: {names}"
