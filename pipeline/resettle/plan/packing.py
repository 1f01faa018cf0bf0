"""Choosing the nodes that ConsolidateNodes empties: the most, then those with the fewest pods."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from resettle.model.arrays import Floats, Ints, Mask
from resettle.model.specs import CPU, MEMORY, PODS
from resettle.plan.availability import outage
from resettle.plan.cordons import on_spare_nodes
from resettle.plan.goals import Goal
from resettle.plan.mover import Mover
from resettle.plan.scope import Scope
from resettle.plan.state import PlanState
from resettle.policy.rules import Consolidate
from resettle.records.holds import Hold
from resettle.refusal import Refusal
from resettle.sql.database import Database

# Once trials of this many moves have emptied no further node, the search ends.
PATIENCE = 3000

_CANDIDATES = "SELECT node_name FROM removable_nodes WHERE strategy_id = ? ORDER BY node_name"
_RESOURCES = [CPU, MEMORY, PODS]
_CLOSED = 2**20  # pod slots


class Packing:
    def __init__(
        self,
        database: Database,
        strategy_id: int,
        rule: Consolidate,
        scope: Scope,
        holds: Sequence[Hold],
    ) -> None:
        names = database.values(_CANDIDATES, strategy_id)
        self._rule, self._state = (
            rule,
            PlanState(database, on_spare_nodes(database, names), scope, holds),
        )
        self._mover, cluster = Mover(self._state), self._state.cluster
        self._goals: dict[int, list[Goal]] = defaultdict(list)
        self._pool: Mask = ~cluster.nodes.all  # the open nodes that those pods could use
        for goal in self._state.agenda.goals:
            self._goals[cluster.pods.node.item(goal.pods[0])].append(goal)
            self._pool |= self._state.scheduler.filters.suitable(
                cluster.pods.replacement(goal.pods[0])
            )
        self._pool &= cluster.nodes.is_ready & ~cluster.nodes.is_unschedulable
        self._urgency = {goal: goal.urgency() for goal in self._state.agenda.goals}

        # What each node offers to other pods than its daemons, once its headroom is set aside.
        ledger, daemons = (
            cluster.ledger,
            np.flatnonzero(cluster.pods.is_daemon & cluster.pods.is_live),
        )
        self._offers: Floats = ledger.allocatable[_RESOURCES].astype(np.float64)
        self._offers[:-1] *= 1 - rule.headroom_percent / 100
        own = ledger.held_by(daemons)[_RESOURCES]
        self._offers -= own
        self._demand: Ints = ((ledger.allocatable - ledger.free)[_RESOURCES] - own) @ self._pool

        awaited = {*ledger.bound_node[self._state.scheduler.queue.rows].tolist()}
        ids = [] if outage(database) else [cluster.nodes.ids[name] for name in names]
        self._candidates = [node for node in ids if self._pool[node] and node not in awaited]
        self._refusals: Counter[tuple[str, str, str]] = Counter()
        self._in_vain = 0

    def fewest_nodes(self) -> int:
        """For each resource, the largest nodes first. Those that no such pod could use all stay."""
        largest = np.cumsum(-np.sort(-self._offers[:, self._pool]), axis=1)
        needed = (largest < self._demand[:, None]).sum(axis=1).max() + 1
        return int(min(needed, self._pool.sum()) + (~self._pool).sum())

    def refusal(self) -> Refusal | None:
        """What keeps the most nodes in use."""
        for (reason, message, remedy), nodes in self._refusals.most_common(1):
            return Refusal(
                reason, f"no node can be emptied; for a pod on {nodes}, {message}", remedy
            )
        return None

    def choose(self) -> list[str]:
        """In the order of their worth. Nodes of nearly one size count as equal."""
        slack = np.maximum(self._offers @ self._pool - self._demand, 1)
        size = np.maximum((self._offers / slack[:, None]).max(axis=0), 1e-9)
        grade = np.round(np.log(size / size[self._pool].max(initial=1e-9)) * 10)
        queue = sorted(self._candidates, key=lambda node: (grade[node], len(self._goals[node])))
        chosen: list[int] = []
        while self._in_vain < PATIENCE and (batch := self._next_batch(chosen, queue)):
            trying = chosen + batch
            queue = [node for node in queue if node not in {*batch}]
            while len(trying) > len(chosen) and (failed := self._try(trying)):
                trying = [node for node in trying if node not in failed]
            if len(trying) > len(chosen):
                chosen, self._in_vain = trying, 0
        return [self._state.cluster.nodes.names[node] for node in chosen]

    def _next_batch(self, chosen: list[int], queue: list[int]) -> list[int]:
        """As many more nodes as the totals, the protections and the caps allow."""
        slack = self._offers @ self._pool - self._demand
        most = len(self._pool) if self._rule.max_nodes is None else self._rule.max_nodes
        taken: list[int] = []
        for node in (*chosen, *queue):
            if (
                len(taken) < most
                and (self._offers[:, node] <= slack + 1e-6).all()
                and self._charge(node)
            ):
                slack -= self._offers[:, node]
                taken.append(node)
        for node in taken:
            self._count(self._goals[node], -1)
        return taken[len(chosen) :]

    def _charge(self, node: int) -> bool:
        """Count all its pods against the caps, or none if one may not go."""
        state, goals = self._state, self._goals[node]
        for index, goal in enumerate(goals):
            is_ours = len(state.scope.now(goal, state.movers(goal.first, goal.pods)))
            if not is_ours or self._note(self._mover.forbidden(goal, int(goal.pods[0]))):
                self._count(goals[:index], -1)
                return False
            self._count([goal], 1)
        return True

    def _count(self, goals: list[Goal], sign: int) -> None:
        for goal in goals:
            self._state.evictability.record(goal.first, int(goal.pods[0]), sign)

    def _note(self, refusal: Refusal | None) -> Refusal | None:
        if refusal:
            self._refusals[refusal.reason, refusal.detail, refusal.remedy] += 1
        return refusal

    def _try(self, nodes: list[int]) -> set[int]:
        """Those that could not be emptied. Each is opened again at once, as it would be."""
        state, ledger, failed = self._state, self._state.cluster.ledger, set()
        goals = sorted(
            (goal for node in nodes for goal in self._goals[node]), key=self._urgency.__getitem__
        )
        self._in_vain += len(goals)
        with state.trial():
            for node in nodes:
                ledger.add_slots(node, -_CLOSED)
            for goal in goals:
                pod = int(goal.pods[0])
                if (node := state.cluster.pods.node.item(pod)) in failed:
                    continue
                if self._note(self._mover.try_move(goal, pod)):
                    failed.add(node)
                    ledger.add_slots(node, _CLOSED)
                else:
                    state.finish(pod)
            for node in {*nodes} - failed:
                ledger.add_slots(node, _CLOSED)
        return failed
