"""What a plan does to the cluster as a whole: the figures that it changes, and what it risks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import NOWHERE, Ints, column, distinct
from resettle.model.constraints import ZONE
from resettle.model.nodes import Topology
from resettle.model.survival import Failures, Survival
from resettle.plan.consolidation import Consolidator
from resettle.plan.losses import described
from resettle.plan.rules.cordon import CordonRules
from resettle.plan.solution import Solution
from resettle.planfile.document import Cordon, Gain, Move
from resettle.planfile.wording import listed

MOST_NAMED = 5
_REPLICAS = """
    SELECT list_min(pod_ids) AS replicas, unnest(pod_ids) AS pod_id FROM replica_places
    WHERE pods > 1 AND coalesce(list_contains(?::VARCHAR[], namespace), true)
"""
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
# What makes a consolidation keep a node for its daemon pods. Position 4 is that of their budgets.
_LOST_DAEMONS = """
    WITH budgeted AS (
        SELECT why, node_name, fewest, count(*) FILTER (is_ready AND NOT is_unschedulable)
            OVER (PARTITION BY why) AS left_open
        FROM (SELECT why, fewest, unnest(node_names) AS node_name FROM needed_nodes
            WHERE position = 4)
        JOIN node_facts USING (node_name)
    )
    SELECT why, list(node_name ORDER BY node_name) FROM (
        SELECT why, node_name FROM budgeted WHERE left_open < fewest
        UNION
        SELECT 'the pod of ' || namespace || '/' || coalesce(workload, name)
            || ' has opted out of eviction, as ' || message, node_name
        FROM opted_out_daemons
    )
    JOIN emptied_nodes USING (node_name)
    WHERE strategy_id IS NULL
    GROUP BY why ORDER BY why
"""


def gains(solution: Solution) -> tuple[Gain, ...]:
    """A pod on a node that is to be emptied breaks no rule."""
    if not solution.findings:
        return ()

    def counted(findings: Iterable[Finding], is_hard: bool) -> int:
        return sum(f.is_hard == is_hard and f.kind not in {*CordonRules.Kind} for f in findings)

    today = replace(solution, emptied=()) if solution.emptied else solution
    sides = ([], []) if solution.is_drain_only else (today.distinct, solution.blocked)
    figures = {
        **_gathered(solution),
        "broken hard rules": [counted(each, True) for each in sides],
        "other findings": [counted(each, False) for each in sides],
    }
    return tuple(
        Gain(what=what, before=before, after=after)
        for what, (before, after) in figures.items()
        if before != after
    )


def _gathered(solution: Solution) -> dict[str, list[int]]:
    """Before and after, the sets of replicas with all their pods in one place."""
    cluster, chosen = solution.search.state.cluster, solution.namespaces
    table = solution.today.table(_REPLICAS, None if chosen is None else sorted(chosen))
    sets, pods = np.tile(column(table, "replicas"), 2), column(table, "pod_id")
    rows = np.concatenate([pods, pods + cluster.pods.count])

    def count(places: Ints, topology: Topology) -> int:
        is_placed = (nodes := places[rows]) != NOWHERE
        domains, size = topology.of_node[nodes[is_placed]], topology.size + 1
        owner, domain = np.divmod(distinct(sets[is_placed] * size + domains), size)
        is_gathered = (np.bincount(owner) == 1) & (np.bincount(sets[is_placed]) > 1)
        return int(np.count_nonzero(is_gathered[owner] & (domain < topology.size)))

    return {
        f"workloads with every replica {where}": [
            count(places, topology) for places in (cluster.pods.live_nodes, cluster.ledger.live)
        ]
        for where, topology in (
            ("on one node", cluster.nodes.each),
            ("in one zone", cluster.nodes.topology(ZONE)),
        )
    }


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
    for why, nodes in solution.database.mapping(_LOST_DAEMONS).items() if is_drain else ():
        yield (
            f"A daemon pod stays on {', '.join(nodes)}, and goes when its node is deleted: {why}. "
            "Move any data that it keeps there first, even if the node is called empty."
        )
    if any(move.waits_for_node for move in moves):
        yield "The loss of a zone was not checked, since that depends on nodes yet to come."
    elif is_drain or not (consolidator and "zone" in consolidator.survives):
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
