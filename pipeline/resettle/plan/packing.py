"""Choosing the nodes that one ConsolidateNodes empties, on the cluster as the mends leave it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from resettle.check.findings import read_findings
from resettle.model.arrays import Floats, Mask
from resettle.model.survival import Failures, Survival
from resettle.plan.availability import outage
from resettle.plan.goals import Goal
from resettle.plan.headroom import Headroom
from resettle.plan.losses import refusal_for, refusals_by_source
from resettle.plan.mover import Mover
from resettle.plan.refusals import NOT_TRIED
from resettle.plan.rules.cordon import CordonRules
from resettle.plan.solution import Solution
from resettle.plan.state import PlanState
from resettle.plan.together import Together
from resettle.policy.rules import Consolidate
from resettle.refusal import Reason, Refusal
from resettle.sql.database import Emptied

# Once this many pods have been tried with no further node emptied, the search ends.
PATIENCE = 3000
# A batch that does not survive is halved: down to one node, or where more than a few are chosen,
# to this share of them. Then the search ends.
PRECISION = 1 / 8
FEW_NODES = 64

_CANDIDATES = """
    SELECT node_id, why_kept, coalesce(hourly, 0) AS hourly
    FROM removable_nodes JOIN node_facts USING (node_name) JOIN node_prices USING (node_name)
    WHERE strategy_id = ? AND is_open ORDER BY node_id
"""
ABOUT_TO_BE_TAKEN = Refusal(Reason.NO_GAIN, "a Pending pod is about to take it")
_LEFT_OUT = Refusal(
    Reason.PROTECTED,
    "the plan's namespaces, or those or the labelSelector of ConsolidateNodes, leave it out",
    "widen them",
)


class _Candidate(NamedTuple):
    node_id: int
    why_kept: str | None
    hourly: float


class Packing:
    def __init__(self, solution: Solution, strategy_id: int, rule: Consolidate) -> None:
        names = solution.search.state.cluster.nodes.names
        database = solution.afterwards([Emptied(name, strategy_id) for name in names])
        candidates = database.rows(_Candidate, _CANDIDATES, strategy_id)
        free = {names[each.node_id] for each in candidates if not each.why_kept}
        findings = [
            each
            for each in read_findings(database)
            if each.kind == CordonRules.Kind.SPARE and each.node_name in free
        ]
        self._state = state = PlanState(
            database, findings, solution.scope(database), solution.holds
        )
        state.evictability.evicted.update(solution.search.state.evictability.evicted)
        self._mover, self._failures = Mover(state), Failures(database, state.scheduler)
        self._headroom = Headroom(state, rule.headroom_percent)
        self._goals: dict[int, list[Goal]] = defaultdict(list)
        for goal in state.agenda.goals:
            self._goals[state.cluster.pods.node.item(goal.pods[0])].append(goal)
        self._urgency = {goal: goal.urgency() for goal in state.agenda.goals}
        self._spared = solution.spared
        taken = sum(each.strategy_id == strategy_id for each in solution.emptied)
        self._most = len(names) if rule.max_nodes is None else rule.max_nodes - taken
        self._prices: Floats = np.zeros(len(names))
        self._prices[[each.node_id for each in candidates]] = [each.hourly for each in candidates]
        pods, is_moved = solution.search.state.cluster.pods, solution.search.state.is_evicted
        needs_no_move = pods.is_daemon | pods.is_placeholder | pods.is_own | is_moved
        unmoved = pods.node[pods.is_live & ~needs_no_move]
        self._evictions = state.cluster.nodes.each.count(unmoved)  # that emptying each would add
        self._ranked = self._by_worth([each.node_id for each in candidates])
        self._never = self._never_emptied(candidates, solution)
        self._refused: dict[int, Refusal] = {}
        self._in_vain = 0

    @property
    def has_given_up(self) -> bool:
        return self._in_vain >= PATIENCE

    def fewest_nodes(self) -> int:
        return self._headroom.fewest_nodes()

    def most_hourly(self) -> float:
        """An upper bound: each resource alone, with parts of nodes allowed."""
        nodes, bounds = np.array(self._ranked, np.int64), list[float]()
        for offers, spare in zip(self._headroom.offers, self._headroom.spare(), strict=True):
            sizes = np.maximum(offers[nodes], 1e-9)
            order = np.argsort(-self._prices[nodes] / sizes)
            shares = ((spare - np.cumsum(sizes[order])) / sizes[order] + 1).clip(0, 1)
            bounds.append(float(shares @ self._prices[nodes][order]))
        return min(bounds)

    def price(self, nodes: list[int]) -> float:
        return float(self._prices[nodes].sum())

    def kept(self) -> dict[int, Refusal]:
        """Why each node that the last choice left stays, those with the fewest pods first."""
        found = self._refused | self._never
        return {node: found[node] for node in sorted(found, key=lambda n: (self._evictions[n], n))}

    def estimate(self) -> list[int]:
        """What `choose` gives with no failure to survive. Of many nodes, only its first batch."""
        if len(self._ranked) <= FEW_NODES:
            return self.choose()
        return self._emptiable([], self._batch([], _without(self._ranked, [*self._never]), []))

    def choose(self, survival: Survival | None = None, barred: set[int] | None = None) -> list[int]:
        """In the order of their worth. Of many, first those that survive by the totals alone."""
        queue = [n for n in self._ranked if n not in self._never and n not in (barred or ())]
        chosen: list[int] = []
        self._refused, self._in_vain = dict.fromkeys(queue, NOT_TRIED), 0
        is_many = len(queue) > FEW_NODES
        for failures in [list(survival.failures.values()), []] if survival and is_many else [[]]:
            while not self.has_given_up and (batch := self._batch(chosen, queue, failures)):
                if survival:
                    batch = self._surviving(survival, chosen, batch, queue, failures)
                emptied = chosen + batch if survival else self._emptiable(chosen, batch)
                queue = _without(queue, batch)
                if len(emptied) > len(chosen):
                    chosen, self._in_vain = emptied, self._in_vain * bool(survival and is_many)
        for node in chosen:
            del self._refused[node]
        return chosen

    def _by_worth(self, nodes: list[int]) -> list[int]:
        """The price, or else 1, for the room that it takes. Of nearly equal ones, the emptiest."""
        spare = np.maximum(self._headroom.spare(), 1)
        size = np.maximum((self._headroom.offers / spare[:, None]).max(axis=0), 1e-9)
        if self._prices.any():
            size = size / np.maximum(self._prices, 1e-9)
        grade = np.round(np.log(size / size[nodes].max(initial=1e-9)) * 10)
        return sorted(nodes, key=lambda node: (grade[node], self._evictions[node]))

    def _never_emptied(
        self, candidates: list[_Candidate], solution: Solution
    ) -> dict[int, Refusal]:
        state, nodes = self._state, self._state.cluster.nodes
        if trouble := outage(state.database):
            return {each.node_id: Refusal(Reason.OUTAGE, trouble) for each in candidates}
        found = {c.node_id: Refusal(Reason.PROTECTED, c.why_kept) for c in candidates if c.why_kept}
        for node in state.cluster.ledger.bound_node[state.scheduler.queue.rows].tolist():
            found.setdefault(node, ABOUT_TO_BE_TAKEN)
        for hold in solution.holds:
            if (node := nodes.ids.get(hold.workload.removeprefix("Node/"))) is not None:
                found[node] = Refusal(Reason(hold.reason), hold.message, "wait until then")
        return {each.node_id: found[each.node_id] for each in candidates if each.node_id in found}

    def _batch(self, chosen: list[int], queue: list[int], failures: list[Mask]) -> list[int]:
        """As many more nodes as the totals, the protections and the caps allow."""
        slack, taken = self._headroom.slack(failures), list[int]()
        for node in chosen:
            slack.take(node)
            self._charge(self._goals[node], 1)
        for node in queue:
            refusal = slack.refusal(node) or self._forbidden(node)
            if not refusal and len(chosen) + len(taken) >= self._most:
                refusal = Refusal(Reason.CAP, "the plan has reached maxNodes", "raise maxNodes")
            if refusal:
                self._refused[node] = refusal
            else:
                self._refused[node] = NOT_TRIED
                slack.take(node)
                self._charge(self._goals[node], 1)
                taken.append(node)
        for node in (*chosen, *taken):
            self._charge(self._goals[node], -1)
        return taken

    def _forbidden(self, node: int) -> Refusal | None:
        """Why one of its pods may not go, once the others have been counted against the caps."""
        state, goals, refusal = self._state, self._goals[node], None
        for count, goal in enumerate(goals):
            pod = int(goal.pods[0])
            is_ours = len(state.scope.now(goal, state.movers(goal.first, goal.pods)))
            if refusal := self._mover.forbidden(goal, pod) if is_ours else _LEFT_OUT:
                refusal, goals = self._of_pod(refusal._replace(pod=pod)), goals[:count]
                break
            self._charge([goal], 1)
        self._charge(goals, -1)
        return refusal

    def _charge(self, goals: list[Goal], sign: int) -> None:
        for goal in goals:
            self._state.evictability.record(goal.first, int(goal.pods[0]), sign)

    def _surviving(
        self,
        survival: Survival,
        chosen: list[int],
        batch: list[int],
        queue: list[int],
        failures: list[Mask],
    ) -> list[int]:
        """The nodes that can join the chosen. One that cannot leaves the queue."""
        joined: list[int] = []
        size = len(batch)
        while batch and not self.has_given_up:
            played, in_vain = self._failures.pods_played, self._in_vain
            failed, refusal = self._attempt([*chosen, *joined, *batch[:size]], survival)
            self._in_vain = in_vain
            if not (failed or refusal):
                joined, batch = joined + batch[:size], batch[size:]
                continue
            own = {node: failed[node] for node in batch[:size] if node in failed}
            refusal = refusal or next(iter(failed.values()))
            self._refused.update(own or dict.fromkeys(batch[:size], refusal))
            is_many = len(chosen) + len(joined) > FEW_NODES
            if not own and size > (PRECISION * (len(chosen) + len(joined)) if is_many else 1):
                size = (min(size, len(batch)) + 1) // 2
                continue
            cost = (self._failures.pods_played - played) // (len(own) or 1)
            self._in_vain += PATIENCE if is_many and not own else cost
            queue[:] = _without(queue, [*own] or batch[:size])
            batch = self._batch([*chosen, *joined], _without(queue, joined), failures)
        return joined

    def _emptiable(self, chosen: list[int], batch: list[int]) -> list[int]:
        """The chosen, and those of the batch that can be emptied with them."""
        trying = chosen + batch
        while len(trying) > len(chosen):
            failed, refusal = self._attempt(trying)
            if not (failed or refusal):
                return trying
            if refusal and not failed:
                failed = dict.fromkeys(trying[-max(1, (len(trying) - len(chosen)) // 4) :], refusal)
            self._refused.update(failed)
            trying = [node for node in trying if node not in failed]
        return chosen

    def _attempt(
        self, nodes: list[int], survival: Survival | None = None
    ) -> tuple[dict[int, Refusal], Refusal | None]:
        """The nodes that fail, each of which is opened again at once, and what else is amiss.

        Failures are played on the pods as their moves leave them.
        """
        cluster, failed = self._state.cluster, dict[int, Refusal]()
        goals = [goal for node in nodes for goal in self._goals[node]]
        goals.sort(key=self._urgency.__getitem__)
        self._in_vain += len(goals)

        def reopen(refusal: Refusal) -> bool:
            failed[cluster.pods.node.item(refusal.pod or 0)] = self._of_pod(refusal)
            cluster.nodes.change(cordoned=self._mask([n for n in nodes if n not in failed]))
            return True

        def check() -> Refusal | None:
            closed = cluster.nodes.changes.cordoned
            if (refusal := self._headroom.refusal(closed)) or failed or not survival:
                return refusal
            for loss in survival.losses(self._failures, closed | self._spared):
                if not loss.sources:
                    return refusal_for(loss)
                failed.update(refusals_by_source(loss))
            return None

        moves = ((goal, int(goal.pods[0])) for goal in goals)
        with cluster.what_if():
            cluster.nodes.change(cordoned=self._mask(nodes))
            outcome = Together(self._state, self._mover).attempt(
                "",
                (move for move in moves if cluster.pods.node.item(move[1]) not in failed),
                check,
                in_turn=True,
                goes_on=reopen,
            )
        return failed, outcome if isinstance(outcome, Refusal) else None

    def _of_pod(self, refusal: Refusal) -> Refusal:
        pods = self._state.cluster.pods
        message = f"{pods.key(pods.pod_of(refusal.pod or 0))}: {refusal.detail}"
        return Refusal(refusal.reason, message, refusal.remedy)

    def _mask(self, nodes: list[int]) -> Mask:
        return self._state.cluster.nodes.mask(np.array(nodes, np.int64))


def _without(nodes: list[int], others: list[int]) -> list[int]:
    gone = set(others)
    return [node for node in nodes if node not in gone]
