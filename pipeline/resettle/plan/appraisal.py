"""Judging one move: whether its replacement lands where it mends the goal and harms nothing."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, reduce
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Ints, Mask
from resettle.model.nodes import Topology
from resettle.model.scheduler import Prediction, Target, no_place
from resettle.plan import refusals
from resettle.plan.actions import SURGE, Action, Need
from resettle.plan.goals import Goal
from resettle.plan.measures import Change, Measure
from resettle.plan.state import PlanState
from resettle.plan.steering import steer
from resettle.plan.step import Step
from resettle.planfile.document import Steering
from resettle.refusal import Refusal

_FIT_NODES = "SELECT profile, id_of([node_term(node_selector)]) FROM policy_evictors"
# A new node would fail these filters as the one that it replaces does.
_LASTING = ("NodeAffinity", "NodeName", "VolumeBinding", "VolumeZone", "PodTopologySpread")


class _Effects(NamedTuple):
    """Of a landing on each node."""

    changes: dict[Measure, Change]
    binding: list[Measure]  # those that may not rise
    worse: list[tuple[str, Mask]]  # what else rules a node out
    wanted: Mask

    def effect_at(self, node: int) -> str:
        raised = (f"makes {m.name} worse" for m in self.binding if self.changes[m].on(node) > 0)
        barred = (effect for effect, nodes in self.worse if nodes[node])
        return next(chain(raised, barred), "mends nothing")


class Appraiser:
    def __init__(self, state: PlanState) -> None:
        self._state, self._cluster, self._agenda = state, state.cluster, state.agenda
        self._scheduler = state.scheduler
        self._settings = state.database.policy.settings
        self._fit_nodes: dict[str, int] = state.database.mapping(_FIT_NODES)
        self.steers = self._settings.steer
        self.waived: set[Measure] = set()  # that a later move is to restore
        self._without_room = cache(self._refuse_for_room)
        self._example_rows: dict[object, int] = {}

    def appraise(self, goal: Goal, pod: int, action: Action) -> Step | Refusal:
        if not action.is_replaced:
            return self.without_landing(goal, pod, action)
        if goal.first.action != Need.RESTART and self._comes_back(pod):
            return refusals.COMES_BACK
        if action.disrupts and (refusal := self._plainly_no_place(goal, pod)):
            return refusal
        measures = self._agenda.touched_by(pod)
        if self.waived:
            measures = [each for each in measures if each not in self.waived]
        if goal.measure not in measures:
            if not goal.names_its_pod:
                return refusals.NO_CANDIDATE
            measures = [*measures, goal.measure]
        ledger, found = self._cluster.ledger, list[_Effects]()
        home = ledger.live.item(pod)

        def effects() -> _Effects:
            if not found:
                with ledger.what_if():
                    ledger.revive(pod, home)  # a prediction asks with the pod terminating
                    found.append(self._effects(goal, pod, measures))
            return found[0]

        steering, landing = self._predict(goal, pod, action, effects)
        if isinstance(landing, Prediction):
            return self._landed(goal, pod, action, landing, steering, effects())
        if landing.may_wait_pending and self._may_wait(goal, pod, action):
            return self._waiting_surge(goal, pod, effects().wanted) or landing
        return landing

    def _predict(
        self, goal: Goal, pod: int, action: Action, effects: Callable[[], _Effects]
    ) -> tuple[Steering | None, Prediction | Refusal]:
        """Steered, if the policy asks for that and the scheduler would follow."""
        scheduler = self._scheduler
        if self.steers and (steered := self._steering(goal, pod, action, effects)):
            target = Target(effects().wanted, effects().effect_at, steered[1])
            if isinstance(landing := action.predict(scheduler, pod, lambda: target), Prediction):
                return steered[0], landing
        landing = action.predict(
            scheduler, pod, lambda: Target(effects().wanted, effects().effect_at)
        )
        return None, landing

    def _steering(
        self, goal: Goal, pod: int, action: Action, effects: Callable[[], _Effects]
    ) -> tuple[Steering, Mask] | None:
        """To where it harms no rule at all, mends what it can, and has no sibling."""
        cluster, pods, filters = self._cluster, self._cluster.pods, self._scheduler.filters
        if pods.pins.get(row := pods.replacement(pod)):
            return None
        with self._scheduler.without(pod) if action.disrupts else nullcontext():
            feasible = filters.feasible(row)
        if not feasible.any():
            return None
        with cluster.ledger.what_if():
            cluster.ledger.terminate(pod)
            if action.disrupts and not pods.waits_for_old[pod]:
                feasible = feasible | filters.feasible(row)
            worse = [~nodes for _, nodes in self._agenda.worse_nodes(pod)]
            siblings = cluster.nodes.each.count(cluster.ledger.live[pods.of_owner[pods.owner[pod]]])
        changes = [(each.topology, each.per_domain) for each in effects().changes.values()]
        harmless = [topology.per_node(change <= 0) for topology, change in changes]
        mending = [topology.per_node(change < 0) for topology, change in changes]
        off_spot = [~cluster.nodes.is_spot] * self._state.spot.is_last(goal, pod)
        better = (*off_spot, *harmless, *worse, *mending, siblings[:-1] == 0)
        return steer(cluster, feasible, effects().wanted, better)

    def _landed(
        self,
        goal: Goal,
        pod: int,
        action: Action,
        landing: Prediction,
        steering: Steering | None,
        effects: _Effects,
    ) -> Step | Refusal:
        fitting = self._cluster.nodes.selected(self._fit_nodes[goal.first.profile])
        if not (landing.places & fitting).any():
            return no_place({"DefaultEvictor nodeSelector": int(landing.places.sum())})
        if self._settings.certain_moves_only and not landing.is_certain:
            return refusals.NOT_CERTAIN
        # Of the nodes that tie, book the least helpful, so that the plan is enough whichever wins.
        changes = effects.changes
        node = int(landing.best[changes[goal.measure].at(landing.best).argmax()])
        mended = [measure for measure, change in changes.items() if change.on(node) < 0]
        step = Step(pod, self._goals(goal, mended), action, node, landing.is_certain)
        step.best, step.places, step.wanted = landing.best, landing.places, effects.wanted
        step.steering = steering
        if others := [each for each in mended if each is not goal.measure]:
            worst = np.max([changes[each].at(landing.places.nonzero()[0]) for each in others], 1)
            step.unsure = tuple(compress(others, worst >= 0))
        return self._completed(step)

    def without_landing(self, goal: Goal, pod: int, action: Action) -> Step | Refusal:
        """An eviction whose replacement is not due, or is allowed to stay Pending."""
        measures = self._agenda.touched_by(pod)
        needed = {each: each.cost() for each in measures if each.is_hard and len(each.dependants)}
        with self._cluster.ledger.what_if():
            self._cluster.ledger.terminate(pod)
            if any(measure.cost() > cost for measure, cost in needed.items()):
                return refusals.NEEDED_NEARBY
        pods = np.array([pod])
        mended = [
            measure
            for measure in measures
            for other in self._agenda.goals_of.get(measure, [])[:1]
            if other.names_its_pod or measure.benefit(pods)[0]
        ]
        return self._completed(Step(pod, self._goals(goal, mended), action))

    def _may_wait(self, goal: Goal, pod: int, action: Action) -> bool:
        is_asked = self._settings.surge.wait_for_node_seconds and not action.disrupts
        return bool(is_asked and goal.may_add_node and self._state.scope.may_wait_for_node(pod))

    def _waiting_surge(self, goal: Goal, pod: int, wanted: Mask) -> Step | Refusal | None:
        """An autoscaler adds a node like one that lacks only room, or like a drained one."""
        cluster, filters = self._cluster, self._scheduler.filters
        row, home = cluster.pods.replacement(pod), cluster.pods.node.item(pod)
        like = filters.but_for_room(row) & cluster.nodes.is_ready
        is_like_others = (like & wanted).any() and wanted[like & ~cluster.nodes.mask(home)].all()
        if not is_like_others and not (
            goal.replaces_its_node
            and not any(
                nodes[home] for name, nodes in filters.rejected(row).items() if name in _LASTING
            )
        ):
            return None
        if self._settings.certain_moves_only or not goal.needs_pending(pod, self._state.unplaced()):
            return None
        step = self.without_landing(goal, pod, SURGE)
        if isinstance(step, Step):
            step.waits_for_node, step.is_certain, step.wanted = True, False, wanted
        return step

    def _completed(self, step: Step) -> Step | Refusal:
        is_gap = step.action.is_replaced and step.action.disrupts
        step.leaves_none_ready = is_gap and self._state.availability.is_last(step.pod)
        if refusal := self._state.spot.judge(step):
            return refusal
        step.ended_service = self._state.availability.ended_service(step.pod, step.action)
        row, pods = self._scheduler.queue.would_preempt(step.pod, step.node), self._cluster.pods
        return step if row is None else refusals.invites_preemption(pods.key(pods.pod_of(row)))

    def wanted(self, goal: Goal, pod: int) -> Mask:
        """The nodes on which a landing would serve the goal, whatever it did to other rules."""
        return self._effects(goal, pod, [goal.measure]).wanted

    def _goals(self, goal: Goal, mended: list[Measure]) -> list[Goal]:
        others = (other for measure in mended for other in self._agenda.goals_of.get(measure, ()))
        return list(dict.fromkeys([goal, *others]))

    def _effects(self, goal: Goal, pod: int, measures: list[Measure]) -> _Effects:
        """No move may make a hard rule worse, and one for a soft rule no enabled rule at all.

        That keeps two rules from passing a pod back and forth. A pod that is due for a restart has
        to go wherever the scheduler likes, so only the hard rules bind it.
        """
        cluster = self._cluster
        is_optional = not goal.first.is_hard and goal.first.action == Need.MOVE
        changes = {measure: measure.change(cluster, pod) for measure in measures}
        binding = [measure for measure in measures if measure.is_hard or is_optional]
        worse = [("is on a node that is not Ready", ~cluster.nodes.is_ready)]
        if on_spot := self._state.spot.barred(goal, pod):
            worse.append((on_spot, cluster.nodes.is_spot))
        own = changes[goal.measure]
        with cluster.ledger.what_if():
            cluster.ledger.terminate(pod)
            soft = self._agenda.worse_nodes(pod) if is_optional else ()
            worse += ((f"makes {name} worse", nodes) for name, nodes in soft)
            wanted = goal.wanted(pod, own.topology.per_node(own.per_domain < 0))
        raised: dict[Topology, list[Ints]] = defaultdict(list)
        for topology, change in map(changes.__getitem__, binding):
            raised[topology].append(change)
        for topology, each in raised.items():
            wanted &= topology.per_node(reduce(np.maximum, each) <= 0)
        for _, nodes in worse:
            wanted &= ~nodes
        return _Effects(changes, binding, worse, wanted)

    def _comes_back(self, pod: int) -> bool:
        """A pod that is made with a nodeName never meets the scheduler's filters."""
        pods = self._cluster.pods
        pin = pods.pins.get(pods.replacement(pod))
        if pin is None or pods.is_daemon[pod]:
            return False
        return pin == self._cluster.nodes.names[pods.node.item(pod)]

    def _plainly_no_place(self, goal: Goal, pod: int) -> Refusal | None:
        """A short cut for a full cluster: no suitable node has room, and its own is unsuitable."""
        cluster, filters = self._cluster, self._scheduler.filters
        row = cluster.pods.replacement(pod)
        if filters.suitable(row)[cluster.pods.node[pod]] or filters.roomy(row).any():
            return None
        if goal.may_strand:
            return None
        key = filters.room_key(row)
        row = self._example_rows.setdefault(key, row)
        return self._without_room(row, cluster.ledger.version)

    def _refuse_for_room(self, row: int, version: int) -> Refusal:
        return no_place(self._scheduler.filters.rejections(row, self._cluster.nodes.all))
