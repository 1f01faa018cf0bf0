"""ConsolidateNodes: mend first, choose nodes, and plan again with those cordoned from the start."""

from functools import partial

from resettle.model.survival import Failures, Survival
from resettle.plan import refusals
from resettle.plan.narrowing import Objection, narrow
from resettle.plan.packing import Packing
from resettle.plan.rules.cordon import CordonRules
from resettle.plan.solution import Solution
from resettle.planfile.document import Consolidation, KeptNode
from resettle.policy.rules import Consolidate
from resettle.refusal import Reason, Refusal
from resettle.sql.database import Emptied
from resettle.sql.policy_tables import strategies_of

# Emptied nodes can make others spare, so the choice is made again on what the plan leaves.
ROUNDS = 3
MOST_KEPT_NAMED = 10


class Consolidator:
    def __init__(self, mended: Solution) -> None:
        self.solution, self._mended = mended, mended
        self.kept: dict[int, Refusal] = {}
        self.fewest_nodes = mended.search.state.cluster.nodes.count
        self.unchecked: list[str] = []  # of `survive`, for want of two values
        self._today = Failures(mended.database, mended.search.state.scheduler)
        self._survival = Survival(self._today, ())
        self._barred: dict[int, Refusal] = {}
        self._hourly = self._most_hourly = self._free_hourly = 0.0
        self._free_nodes = 0
        for index, (_, strategy) in enumerate(strategies_of(mended.today.policy)):
            if isinstance(strategy.rule, Consolidate):
                self._consolidate(index, strategy.rule)

    @property
    def survives(self) -> tuple[str, ...]:
        return tuple(self._survival.labels)

    def summary(self) -> Consolidation:
        nodes = self.solution.search.state.cluster.nodes
        has_prices = bool(self._mended.today.policy.settings.prices)
        free_hourly = max(self._free_hourly, self._hourly)
        capped = [node for node, refusal in self.kept.items() if refusal.reason == Reason.CAP]
        named = list(dict.fromkeys([*capped[:1], *self.kept]))[:MOST_KEPT_NAMED]
        spared = [each for each in self.solution.emptied if each.strategy_id is not None]
        is_costly = self._free_nodes > 0 and bool(self.survives)
        return Consolidation(
            open_nodes=int((nodes.is_ready & ~nodes.is_unschedulable).sum()),
            survives=self.survives,
            kept=tuple(
                KeptNode(
                    node=nodes.names[n], message=self.kept[n].message, remedy=self.kept[n].remedy
                )
                for n in named
            ),
            most_hourly=self._most_hourly if has_prices else None,
            nodes_without_surviving=max(self._free_nodes, len(spared)) if is_costly else None,
            hourly_without_surviving=free_hourly if is_costly and has_prices else None,
        )

    def _consolidate(self, strategy_id: int, rule: Consolidate) -> None:
        """What one profile is to survive binds those after it too."""
        labels = dict.fromkeys([*self.survives, *rule.survive])
        self._survival = survival = Survival(self._today, labels)
        self.unchecked += [label for label in rule.survive if label not in survival.labels]
        for number in range(ROUNDS):
            packing = Packing(self.solution, strategy_id, rule)
            if not number:
                self.fewest_nodes = min(self.fewest_nodes, packing.fewest_nodes())
                self._most_hourly += packing.most_hourly()
                free = packing.estimate() if survival.failures else []
                self._free_nodes += len(free)
                self._free_hourly += packing.price(free)
            chosen = packing.choose(survival if survival.failures else None, set(self._barred))
            self._barred |= narrow(chosen, partial(self._confirm, strategy_id))
            is_emptied = self.solution.spared
            self._hourly += packing.price([node for node in chosen if is_emptied[node]])
            self.fewest_nodes = min(self.fewest_nodes, int((~is_emptied).sum()))
            self.kept |= packing.kept() | self._barred
            self.kept = {node: why for node, why in self.kept.items() if not is_emptied[node]}
            if not chosen or packing.has_given_up:
                break

    def _confirm(self, strategy_id: int, nodes: list[int]) -> Objection | None:
        """Add them if the whole plan empties them, mends as much and survives every failure."""
        names = self._mended.search.state.cluster.nodes.names
        solution = self.solution.emptying([Emptied(names[node], strategy_id) for node in nodes])
        if objection := Objection.to_all(_occupied(solution)):
            return objection
        if _unmended(solution) > _unmended(self._mended):
            return Objection(Refusal(Reason.NO_GAIN, "with it cordoned, the plan would mend less"))
        after = Failures(solution.database, solution.search.state.scheduler)
        if objection := Objection.of_failures(self._survival, after, solution.spared):
            return objection
        self.solution = solution
        return None


def _occupied(solution: Solution) -> dict[int, Refusal]:
    pods, found = solution.search.state.cluster.pods, {}
    for goal in solution.search.state.agenda.goals:
        if goal.first.kind == CordonRules.Kind.SPARE and goal.is_open():
            pod, refusal = int(goal.pods[0]), goal.refusal or refusals.NO_CANDIDATE
            message = f"{pods.key(pod)}: {refusal.detail}"
            found[pods.node.item(pod)] = Refusal(refusal.reason, message, refusal.remedy)
    return found


def _unmended(solution: Solution) -> int:
    return sum(len(goal.left()) for goal in solution.search.state.agenda.goals)
