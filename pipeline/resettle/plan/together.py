"""Moves that help only together. They are tried in a what-if, and then all are made or none.

That is how a node is emptied, how room is made, how partners follow each other, and how the
neighbours of a pod that cannot move leave it.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import islice, pairwise

import numpy as np

from resettle.model.arrays import Ints, Mask
from resettle.model.scheduler import no_place
from resettle.model.specs import SCORING_CPU
from resettle.plan import refusals
from resettle.plan.actions import STEP_ASIDE
from resettle.plan.goals import NO_STRATEGY, Goal, PodGoal
from resettle.plan.measures import Leaving, Measure
from resettle.plan.mover import Mover
from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.policy import rules
from resettle.refusal import Reason, Refusal

PODS_TRIED = 3  # of those that could mend one finding
SETS_TRIED = 20  # of victims, for one pod
LARGEST_GROUP = 20  # of partners

Moves = Iterable[tuple[Goal, int]]


class Together:
    def __init__(self, state: PlanState, mover: Mover) -> None:
        self._state, self._cluster, self._mover = state, state.cluster, mover
        self._most_bystanders = state.database.policy.settings.move_bystanders
        is_asked = rules.PodAffinity in map(type, state.rules)
        self._moves_partners = self._most_bystanders > 0 or is_asked
        self._no_room: dict[Hashable, tuple[int, Refusal]] = {}  # by class, at a ledger's version

    def attempt(
        self,
        name: str,
        moves: Moves,
        check: Callable[[], Refusal | None] = lambda: None,
        *,
        in_turn: bool = False,
        goes_on: Callable[[Refusal], bool] = lambda refusal: False,
    ) -> list[Step] | Refusal:
        """The steps, if every move can be made and `check` then refuses nothing.

        `in_turn`: each is made once the pod before it has gone, not while that is terminating.
        `goes_on` may let a refused move pass. Nothing is changed.
        """
        state, start = self._state, len(self._state.steps)
        with state.what_if():
            for goal, pod in moves:
                if isinstance(step := self._mover.step(goal, pod), Refusal):
                    if not goes_on(refusal := step._replace(pod=pod)):
                        return refusal
                    continue
                step.together = name
                state.apply(step)
                if in_turn:
                    state.finish(pod)
            for step in () if in_turn else state.steps[start:]:  # they do not all end at once
                state.finish(step.pod)
            return check() or state.steps[start:]

    def all_of(self, goal: Goal, rows: Ints) -> list[Step] | Refusal:
        """Each of these rows leaves for the goal. The likeliest to fail are tried first."""
        state, mover = self._state, self._mover
        if rows.max() >= self._cluster.pods.count:
            return refusals.ALREADY_MOVED
        if len(mover.possible(goal, state.movers(goal.first, rows))) < len(rows):
            return state.scope.exclusion(goal)
        hard = np.isin(rows, [pod for pod in rows.tolist() if pod in state.unplaceable])
        pods = self._approved_first(goal, rows[np.lexsort((~hard, mover.movable(goal, rows)))])
        outcome = self.attempt(self._cluster.pods.key(int(rows.min())), ((goal, p) for p in pods))
        if isinstance(outcome, Refusal) and outcome.pod is not None:
            state.unplaceable.add(outcome.pod)
        return outcome

    def room_for(self, goal: Goal, pod: int) -> list[Step] | Refusal:
        """Victims leave one node, so that this Pending pod fits there."""
        state, filters = self._state, self._state.scheduler.filters
        if refusal := state.evictability.unpredictable.get(pod):
            return refusal
        alike = self._cluster.equivalence_class(pod), goal.first.strategy_id
        if (known := self._no_room.get(alike)) and known[0] == len(state.steps):
            return known[1]
        if state.waits_for_terminating(pod):
            return refusals.WAITS_FOR_TERMINATING

        def attempt(node: int, victims: list[int]) -> list[Step] | Refusal:
            moves = [(self._leaving(goal, pod, each, node), each) for each in victims]
            waiting, rivals = state.scheduler.queue.waiting(), list[int]()

            def check() -> Refusal | None:
                if not goal.is_open() or filters.feasible(pod).any():
                    return None
                rivals[:] = [] if goal.first.is_hard else self._needing(waiting, node, victims)
                return None if rivals else refusals.ROOM_TAKEN

            steps = self.attempt(self._cluster.pods.key(pod), moves, check)
            # A later victim's replacement may be drawn back by the room that earlier ones left.
            if isinstance(steps, list) and self._mover.share_a_limit(victims):
                again = self.attempt("", moves, check, in_turn=True)
                steps = again if isinstance(again, Refusal) else steps
            for leaving, _ in moves if rivals else ():
                message = f"{leaving.first.message}; it or another Pending pod takes the room"
                leaving.first = leaving.first._replace(message=message)
            return steps

        everyone = self._mover.possible(goal, goal.pods)
        outcome = self._clear(goal, pod, everyone, 2**31, attempt)
        if isinstance(outcome, list):
            return outcome
        if outcome is None:
            found = state.scheduler.preemption.fewest(pod, everyone)
            forbidden = (
                self._mover.forbidden(goal, each) for each in (found.rows if found else ())
            )
            rejections = filters.rejections(pod, self._cluster.nodes.all)
            outcome = next(filter(None, forbidden), None) or refusals.no_room(rejections)
        self._no_room[alike] = len(state.steps), outcome
        return outcome

    def _needing(self, waiting: list[int], node: int, victims: list[int]) -> list[int]:
        """The Pending pods that have taken the node, if it would not hold them and any victim."""
        cluster = self._cluster
        left = cluster.ledger.free[:SCORING_CPU, node]
        if (cluster.specs.amounts(np.array(victims))[:, :SCORING_CPU] <= left).all(axis=1).any():
            return []
        return [row for row in waiting if cluster.ledger.bound_node[row] == node]

    def detour(self, goal: Goal) -> list[Step] | None:
        """For a goal that no single move serves: a pod with its partners, or after bystanders."""
        if goal.beneficiary is not None or not goal.action.is_replaced:
            return None
        for pod in islice(self._one_from_each_node(goal), PODS_TRIED):
            steps = self._with_partners(goal, pod)
            if steps and not (self._moves_partners or goal.first.strategy_id == NO_STRATEGY):
                for step in steps:
                    step.goals[0].refusal, step.goals[0].refused = refusals.ONLY_TOGETHER, {}
            elif steps := steps or self._after_bystanders(goal, pod):
                return steps
        return None

    def _one_from_each_node(self, goal: Goal) -> Iterator[int]:
        """Those whose leaving helps most first."""
        pods, nodes = self._mover.possible(goal, goal.pods), self._cluster.pods.node
        if not goal.names_its_pod:
            benefit = goal.benefit(pods, partial(self._mover.movable, goal))
            order = np.lexsort((self._cluster.pods.loss_rank[pods], -benefit))
            pods = pods[order[benefit[order] > 0]]
        first = pods[np.sort(np.unique(nodes[pods], return_index=True)[1])].tolist()
        alone = (pod for pod in first if len(goal.companions(pod)) <= 1)
        return (pod for pod in alone if not self._mover.forbidden(goal, pod))

    def _with_partners(self, goal: Goal, pod: int) -> list[Step] | None:
        """The pod leaves those that require it behind. Each follows, for a finding of its own."""
        before: dict[Measure, tuple[int, Ints]] = {}
        queue, waived = [(goal, pod)], self._mover.appraiser.waived

        def moves() -> Moves:
            for its_goal, member in queue:
                for measure in self._state.agenda.touched_by(member):
                    if measure.is_hard and len(measure.dependants) and measure not in before:
                        before[measure] = measure.cost(), measure.benefit(measure.dependants)
                if not before or len(queue) > LARGEST_GROUP:
                    return
                waived.clear()
                waived.update(before.keys() - {its_goal.measure})
                yield its_goal, member
                for measure, (_, broken) in before.items():
                    left = measure.dependants[measure.benefit(measure.dependants) > broken]
                    for other in sorted({*left.tolist()} - {each for _, each in queue}):
                        if not (own := self._own_goal(other)):
                            return
                        queue.append((own, other))

        def check() -> Refusal | None:
            is_worse = any(measure.cost() > cost for measure, (cost, _) in before.items())
            return refusals.NEEDED_NEARBY if is_worse else None

        steps = self.attempt(self._cluster.pods.key(pod), moves(), check, in_turn=True)
        waived.clear()
        if isinstance(steps, Refusal) or len(steps) < max(len(queue), 2):
            return None
        for earlier, later in pairwise(steps):
            later.after.append(earlier.pod)
        return steps

    def _own_goal(self, pod: int) -> Goal | None:
        goals = (goal for goal in self._state.agenda.naming.get(pod, ()) if goal.first.is_hard)
        return next((goal for goal in goals if len(self._mover.possible(goal, goal.pods))), None)

    def _after_bystanders(self, goal: Goal, pod: int) -> list[Step] | None:
        state, pods = self._state, self._cluster.pods
        if (most := self._most_bystanders - goal.bystanders) <= 0:
            return None
        targets: Mask = self._mover.appraiser.wanted(goal, pod)
        is_lesser = pods.effective_priority <= pods.effective_priority[pod]
        others = np.flatnonzero(
            targets[pods.node] & is_lesser & ~(pods.is_daemon | pods.is_placeholder)
        )
        others = self._mover.possible(goal, state.movers(goal.first, others[others != pod]))

        def attempt(node: int, victims: list[int]) -> list[Step] | Refusal:
            def moves() -> Moves:
                yield from ((self._leaving(goal, pod, each, node), each) for each in victims)
                yield from [(goal, pod)] * goal.is_open()

            steps = self.attempt(pods.key(pod), moves(), in_turn=True)
            if isinstance(steps, list) and steps[-1].pod != pod:
                return refusals.MENDS_ITSELF
            if isinstance(steps, list):
                steps[-1].after += victims
                goal.bystanders += len(victims)
            return steps

        outcome = self._clear(goal, pods.replacement(pod), others, most, attempt)
        return outcome if isinstance(outcome, list) else None

    def _clear(
        self,
        goal: Goal,
        row: int,
        pods: Ints,
        most: int,
        attempt: Callable[[int, list[int]], list[Step] | Refusal],
    ) -> list[Step] | Refusal | None:
        """Try the fewest victims that let a row fit, then those without the one that failed."""
        state, known, first = self._state, self._cluster.pods, None
        pods = pods[self._mover.movable(goal, pods)]
        for _ in range(SETS_TRIED):
            with self._cluster.ledger.what_if():
                self._cluster.ledger.delete(known.pod_of(row))
                found = state.scheduler.preemption.fewest(row, pods, most)
            if found is None:
                break
            outcome = attempt(found.node, self._approved_first(goal, np.array(found.rows)))
            if isinstance(outcome, list):
                return outcome
            stuck = outcome.pod if outcome.pod in found.rows else None
            if outcome.reason == Reason.NO_GAIN and outcome.filters:  # it would come back
                outcome = no_place(outcome.filters)._replace(pod=stuck)
            if stuck is not None:
                state.refused[stuck] = outcome
            first, stuck = first or outcome, found.rows[0] if stuck is None else stuck
            is_alike = outcome.may_wait_pending & (known.shape_id[pods] == known.shape_id[stuck])
            pods = pods[(pods != stuck) & ~is_alike]
        return first

    def _leaving(self, goal: Goal, beneficiary: int, victim: int, node: int) -> Goal:
        """A bystander's move is optional, so it may harm no rule."""
        finding = goal.finding_for(beneficiary)._replace(pod_id=victim)
        if goal.beneficiary is None:
            name = self._cluster.pods.identity(beneficiary).name
            message = f"{name} needs its place: {finding.message}"
            finding = finding._replace(is_hard=False, message=message)
        measure = Leaving(
            "the room that it makes", finding.is_hard, self._cluster.nodes.count, node
        )
        leaving = PodGoal(self._state, finding, measure)
        leaving.beneficiary, leaving.may_add_node = beneficiary, False
        if goal.beneficiary is None:
            leaving.action = STEP_ASIDE
        return leaving

    def _approved_first(self, goal: Goal, pods: Ints) -> list[int]:
        """A recheck can begin only with the moves of its own wave."""
        return list(dict.fromkeys([*self._state.scope.now(goal, pods).tolist(), *pods.tolist()]))
