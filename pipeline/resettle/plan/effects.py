"""What a plan does to the cluster as a whole: the figures that it changes, and what it risks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import Ints
from resettle.model.constraints import ZONE
from resettle.model.survival import Failures, Survival
from resettle.plan.consolidation import Consolidator
from resettle.plan.losses import described
from resettle.plan.rules.cordon import CordonRules
from resettle.plan.solution import Solution
from resettle.plan.state import PlanState
from resettle.planfile.document import Cordon, Gain, Move
from resettle.planfile.wording import listed

MOST_NAMED = 5
_SCALING = """
    SELECT namespace || '/' || target_kind || '/' || target_name FROM autoscalers
    WHERE coalesce(desired_replicas, 0) < max_replicas
"""
_ELIGIBLE = """
    SELECT DISTINCT workload FROM workload_eligibility WHERE eligibility_id IN (
        SELECT eligibility_id FROM eligible_nodes JOIN node_facts USING (node_name) WHERE is_ready
        GROUP BY ALL HAVING bool_and(node_name IN (SELECT unnest(?::VARCHAR[])))
    )
    ORDER BY ALL
"""


def gains(solution: Solution) -> tuple[Gain, ...]:
    """A pod on a node that is to be emptied breaks no rule."""
    if not solution.findings:
        return ()
    state = solution.search.state

    def counted(findings: Iterable[Finding], is_hard: bool) -> int:
        return sum(f.is_hard == is_hard and f.kind not in {*CordonRules.Kind} for f in findings)

    places, nodes = (state.cluster.pods.live_nodes, state.cluster.ledger.live), state.cluster.nodes
    today = replace(solution, emptied=()) if solution.emptied else solution
    sides = ([], []) if solution.is_drain_only else (today.distinct, solution.blocked)
    figures = {
        "workloads with every replica on one node": [
            _gathered(state, each, nodes.each.of_node) for each in places
        ],
        "workloads with every replica in one zone": [
            _gathered(state, each, nodes.topology(ZONE).of_node) for each in places
        ],
        "broken hard rules": [counted(each, True) for each in sides],
        "other findings": [counted(each, False) for each in sides],
    }
    return tuple(
        Gain(what=what, before=before, after=after)
        for what, (before, after) in figures.items()
        if before != after
    )


def _gathered(state: PlanState, nodes: Ints, domain_of: Ints) -> int:
    rows = np.flatnonzero((nodes >= 0) & np.tile(state.cluster.pods.is_replicated, 2))
    controllers = np.tile(state.availability.controller, 2)[rows]
    pairs = np.unique(controllers * len(domain_of) + domain_of[nodes[rows]])
    domains = np.bincount(pairs // len(domain_of))
    return int(np.count_nonzero((np.bincount(controllers) > 1) & (domains == 1)))


def plan_risks(
    solution: Solution,
    moves: Sequence[Move],
    cordons: Sequence[Cordon],
    consolidator: Consolidator | None,
) -> Iterator[str]:
    today = solution.today
    surged = {"/".join(move.workload_key) for move in moves if move.action == "surge"}
    if surged and (scaling := sorted(surged.intersection(today.values(_SCALING)))):
        yield (
            "An autoscaler counts the extra pod of a surge, and may add a replica to "
            f"{listed(scaling, MOST_NAMED)}. That surge is then undone."
        )
    if not cordons:
        return
    if shut_out := today.values(_ELIGIBLE, [each.node for each in cordons]):
        yield (
            f"Every node that may run {listed(shut_out, MOST_NAMED)} is cordoned, "
            "so a new pod would stay Pending until one is added."
        )
    for label in consolidator.unchecked if consolidator else ():
        yield f"The cluster has fewer than two values of {label}, so it survives no loss of one."
    is_drain = any(each.purpose == "drain" for each in cordons)
    if is_drain or not (consolidator and "zone" in consolidator.survives):
        yield from _zone_losses(solution, cordons, is_drain)


def _zone_losses(solution: Solution, cordons: Sequence[Cordon], is_drain: bool) -> Iterator[str]:
    if solution.today.values("SELECT count(DISTINCT zone) FROM node_zones")[0] < 2:
        return
    today = Failures(solution.today)
    today.scheduler.queue.assume_all()
    survival = Survival(today, ["zone"])
    removed = today.scheduler.cluster.nodes.named(
        each.node for each in cordons if not each.remaining
    )
    after = Failures(solution.database, solution.search.state.scheduler)
    remedy = "Add nodes first." if is_drain else "Set survive: [zone] to keep enough of them."
    for loss in survival.losses(after, removed):
        yield f"Without the nodes that this plan cordons, {described(loss)}. {remedy}"
