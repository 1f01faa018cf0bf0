"""Judging one move: whether its replacement lands where it mends the goal and harms nothing."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, reduce
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Ints, Mask, has_any
from resettle.model.nodes import Topology
from resettle.model.scheduler import Prediction, Target, no_place
from resettle.plan import refusals
from resettle.plan.actions import EVICT, Action, Need
from resettle.plan.goals import Goal
from resettle.plan.measures import Change, Measure
from resettle.plan.rules.cordon import is_drain
from resettle.plan.state import PlanState
from resettle.plan.steering import steer
from resettle.plan.step import Offer, Step
from resettle.plan.supply import needs_node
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
        if landing.may_wait_pending and self._may_call_for_node(goal, action):
            return self._on_new_node(goal, pod, action, landing, lambda: effects().wanted)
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
        if not has_any(feasible):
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
        if not has_any(landing.places & fitting):
            return no_place({"DefaultEvictor nodeSelector": int(landing.places.sum())})
        if self._settings.certain_moves_only and not landing.is_certain:
            return refusals.NOT_CERTAIN
        # Of the nodes that tie, book the least helpful, so that the plan is enough whichever wins.
        changes = effects.changes
        node = int(landing.best[changes[goal.measure].at(landing.best).argmax()])
        mended = [measure for measure, change in changes.items() if change.on(node) < 0]
        step = Step(pod, self._goals(goal, mended), action, node, landing.is_certain)
        step.best, step.places, step.wanted = landing.best, landing.places, effects.wanted
        step.steering, step.displaces = steering, landing.displaces
        if others := [each for each in mended if each is not goal.measure]:
            worst = np.max([changes[each].at(landing.places.nonzero()[0]) for each in others], 1)
            step.unsure = tuple(compress(others, worst >= 0))
        return self._completed(step)

    def without_landing(
        self, goal: Goal, pod: int, action: Action, offer: Offer | None = None
    ) -> Step | Refusal:
        """A move whose replacement is not due, may stay Pending, or has the offer of a node."""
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
        step = Step(pod, self._goals(goal, mended), action, is_certain=not offer, offer=offer)
        return self._completed(step)

    def _may_call_for_node(self, goal: Goal, action: Action) -> bool:
        """Only a drain takes a pod down to wait, and is told when waitForNode would help it."""
        if not goal.may_add_node or self._settings.certain_moves_only:
            return False
        if is_drain(goal.first) and self._state.supply.knows_groups:
            return True
        return bool(self._settings.surge.wait_for_node_seconds) and not action.disrupts

    def _on_new_node(
        self, goal: Goal, pod: int, action: Action, refused: Refusal, wanted: Callable[[], Mask]
    ) -> Step | Refusal:
        """The move stays `refused` if no new node helps."""
        state = self._state
        if not goal.needs_pending(pod, state.unplaced()):
            return refused
        mends_anywhere = goal.names_its_pod and goal.first.is_hard and state.supply.knows_groups
        if not (mends_anywhere or self._is_like_others(goal, pod, wanted())):
            return refused
        offer = state.supply.offer(pod, action)
        if not isinstance(offer, Offer):
            return offer or refused
        if refusal := self._why_not_wait(goal, pod, action, offer):
            return refusal
        if action.disrupts and state.availability.can_surge(pod):
            return refused  # its surge can wait, at no cost
        step = self.without_landing(goal, pod, action, offer)
        if isinstance(step, Step):
            step.wanted = wanted()
        return step

    def _why_not_wait(self, goal: Goal, pod: int, action: Action, offer: Offer) -> Refusal | None:
        availability = self._state.availability
        if offer.may_be_spot and (effect := self._state.spot.barred(goal, pod)):
            return needs_node(f", and on one of {offer.title} it {effect}", "add an on-demand node")
        if action.disrupts and not availability.can_surge(pod):
            if offer.doubt:
                return needs_node(f", and {offer.doubt.message}", offer.doubt.remedy)
            if availability.is_last(pod):
                why = ", and a workload's last Ready pod is never evicted to wait for one"
                return needs_node(why, "add a node that suits it first")
        if not self._settings.surge.wait_for_node_seconds:
            return needs_node("", f"set resettle.surge.waitForNode, so that {offer.title} adds one")
        is_approved = self._state.scope.may_wait_for_node(pod)
        return None if is_approved else needs_node(", which the plan did not say", "plan again")

    def _is_like_others(self, goal: Goal, pod: int, wanted: Mask) -> bool:
        """Whether a node would serve that is like those which lack only room, or a drained one."""
        cluster, filters = self._cluster, self._scheduler.filters
        row, home = cluster.pods.replacement(pod), cluster.pods.node.item(pod)
        like = filters.but_for_room(row) & cluster.nodes.is_ready
        if has_any(like & wanted) and wanted[like & ~cluster.nodes.mask(home)].all():
            return True
        rejected = filters.rejected(row).items() if is_drain(goal.first) else None
        return rejected is not None and not any(n[home] for name, n in rejected if name in _LASTING)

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
        if filters.suitable(row)[cluster.pods.node[pod]] or has_any(filters.roomy(row)):
            return None
        if goal.may_strand or self._may_call_for_node(goal, EVICT):
            return None
        if has_any(self._scheduler.placeholders.hosts(row)):
            return None
        key = filters.room_key(row)
        row = self._example_rows.setdefault(key, row)
        return self._without_room(row, cluster.ledger.version)

    def _refuse_for_room(self, row: int, version: int) -> Refusal:
        return no_place(self._scheduler.filters.rejections(row, self._cluster.nodes.all))
