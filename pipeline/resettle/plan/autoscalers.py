"""What the cluster's autoscalers will make of a plan, in sentences for its report."""

from collections.abc import Iterator, Sequence

import numpy as np

from resettle.model.templates import CLUSTER_AUTOSCALER, KARPENTER, Templates
from resettle.plan.solution import Solution
from resettle.plan.supply import how_to_close
from resettle.planfile.document import Cordon
from resettle.planfile.wording import listed

MOST_NAMED = 5
_NAMES = {KARPENTER: "Karpenter", CLUSTER_AUTOSCALER: "Cluster Autoscaler"}
_OPT_OUTS = {
    KARPENTER: "karpenter.sh/do-not-disrupt",
    CLUSTER_AUTOSCALER: "cluster-autoscaler.kubernetes.io/scale-down-disabled",
}
_ANY = "SELECT 1 FROM group_facts WHERE autoscaler IS NOT NULL LIMIT 1"
# A node's label tells of Karpenter even where NodePools were not captured.
_UNGUARDED = """
    SELECT name FROM nodes
    LEFT JOIN (
        SELECT node_name AS name, autoscaler FROM group_nodes JOIN group_facts ON name = node_group
    ) USING (name)
    WHERE if(map_contains(labels, 'karpenter.sh/nodepool'), 'karpenter', autoscaler) = $1
        AND annotations[$2] IS DISTINCT FROM 'true' AND list_contains($3::VARCHAR[], name)
    ORDER BY name
"""
_REMOVABLE = """
    WITH open_nodes AS (
        SELECT scale_down_nodes.*, count(*) OVER (PARTITION BY node_group) AS size
        FROM scale_down_nodes JOIN node_facts USING (node_name)
        WHERE is_ready AND NOT is_unschedulable
    )
    SELECT open_nodes.autoscaler, list(node_name ORDER BY node_name)
    FROM open_nodes JOIN group_facts ON name = node_group
    WHERE open_nodes.size > min_nodes AND NOT is_fixed
        AND (is_underused OR open_nodes.autoscaler = 'karpenter')
        AND node_name NOT IN (
            SELECT node_name FROM node_holds UNION SELECT node_name FROM unplaceable_pods
        )
    GROUP BY ALL ORDER BY ALL
"""
_UNDELETED = """
    SELECT message, list(node_name ORDER BY node_name)
    FROM node_holds JOIN emptied_nodes USING (node_name)
    WHERE strategy_id IS NOT NULL AND reason IN ('consolidation-off', 'pool-budget')
    GROUP BY ALL ORDER BY ALL
"""


def undoing_survival(solution: Solution) -> list[str]:
    """Where an autoscaler would remove the room that a consolidation keeps for a failure."""
    if not solution.today.values(_ANY):
        return []
    return [
        f"{_NAMES[autoscaler]} may also remove {listed(nodes, MOST_NAMED)}, and with that the room "
        "that is kept for a failure. To hold it, use `resettle advise --reserve`."
        for autoscaler, nodes in solution.afterwards(()).mapping(_REMOVABLE).items()
    ]


def autoscaler_risks(solution: Solution, cordons: Sequence[Cordon]) -> Iterator[str]:
    database = solution.today
    in_use = [cordon.node for cordon in cordons if cordon.remaining]
    for autoscaler, mark in _OPT_OUTS.items() if in_use else ():
        if nodes := database.values(_UNGUARDED, autoscaler, mark, in_use):
            yield (
                f"{_NAMES[autoscaler]} may still remove {listed(nodes, MOST_NAMED)}, and evict the "
                f"pods that stay there. The node annotation `{mark}=true` prevents that."
            )
    if not (cordons and database.values(_ANY)):
        return
    if solution.drained:
        templates = Templates(database)
        refilling = templates.group[templates.matching_any(solution.drained)]
        for group in (templates.groups[each] for each in np.unique(refilling)):
            if not group.is_capped:
                yield (
                    f"A cordon does not close {group.title}, and the drain stops if it adds a node "
                    f"that --drain selects. To prevent that, {how_to_close(group)}."
                )
    if any(cordon.purpose == "consolidate" for cordon in cordons):
        for why, nodes in solution.afterwards(solution.emptied).mapping(_UNDELETED).items():
            yield f"Karpenter will not delete {listed(nodes, MOST_NAMED)}: {why}."
