"""What the cluster's autoscalers will make of a plan, in sentences for its report."""

from collections.abc import Iterator, Sequence

import numpy as np

from resettle.model.templates import CLUSTER_AUTOSCALER, KARPENTER, Templates
from resettle.plan.solution import Solution
from resettle.plan.supply import how_to_close
from resettle.planfile.document import Cordon
from resettle.planfile.wording import listed

MOST_NAMED = 5
_NAMES = {
    KARPENTER: "Karpenter",
    CLUSTER_AUTOSCALER: "Cluster Autoscaler",
    None: "The autoscaler",  # of a group that only the policy knows
}
_OPT_OUTS = {
    KARPENTER: "karpenter.sh/do-not-disrupt",
    CLUSTER_AUTOSCALER: "cluster-autoscaler.kubernetes.io/scale-down-disabled",
}
_ANY = "SELECT 1 FROM group_facts LIMIT 1"
# A node's label tells of Karpenter only where NodePools were not captured. Where Cluster
# Autoscaler's status cannot be read or matched, any worker that is in no group may be one of its.
_SCALED = """
    SELECT
        nodes.name AS node_name, node_group, annotations, is_fixed, min_nodes,
        map_contains(labels, 'karpenter.sh/nodepool') AND NOT list_contains(kinds, 'NodePool')
            AS is_labelled,
        has_lost_group AND node_group IS NULL
            AND NOT is_control_plane(labels, [t.key FOR t IN taints]) AS is_suspected,
        CASE WHEN is_labelled THEN coalesce(autoscaler, 'karpenter')
            WHEN is_suspected THEN 'cluster-autoscaler' ELSE autoscaler END AS autoscaler,
        is_ready AND NOT is_unschedulable AS is_open
    FROM nodes
    LEFT JOIN group_nodes ON node_name = nodes.name
    LEFT JOIN group_facts ON group_facts.name = node_group
    CROSS JOIN (SELECT kinds FROM snapshot)
    CROSS JOIN (SELECT EXISTS (
        SELECT 1 FROM autoscaler_statuses WHERE name IS NULL
        UNION ALL SELECT 1 FROM group_facts AS lost JOIN found_groups USING (name)
        WHERE lost.is_unmatched AND lost.size > lost.min_nodes AND NOT is_off
    ) AS has_lost_group)
    WHERE node_group IS NOT NULL OR is_labelled OR is_suspected
"""
_UNGUARDED = f"""
    SELECT node_name FROM ({_SCALED})
    WHERE autoscaler IS NOT DISTINCT FROM $1 AND list_contains($3::VARCHAR[], node_name)
        AND NOT list_contains([annotations[mark] FOR mark IN $2::VARCHAR[]], 'true')
    ORDER BY ALL
"""
# Where its autoscaler's rules are not known, nothing is known to hold a node.
_REMOVABLE = f"""
    SELECT autoscaler, list(node_name ORDER BY node_name)
    FROM (SELECT *, count(*) OVER (PARTITION BY node_group) AS size FROM ({_SCALED}) WHERE is_open)
    WHERE coalesce(size > min_nodes AND NOT is_fixed, true)
        AND node_name NOT IN (
            SELECT node_name FROM node_holds
            UNION SELECT node_name FROM unplaceable_pods
            UNION SELECT node_name FROM scale_down_nodes
            WHERE autoscaler = 'cluster-autoscaler' AND is_underused IS NOT true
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
    if not solution.today.values(f"SELECT 1 FROM ({_SCALED}) LIMIT 1"):
        return []
    return [
        f"{_NAMES[autoscaler]} may also remove {listed(nodes, MOST_NAMED)}, and with that the room "
        "that is kept for a failure. To hold it, use `resettle advise --reserve`."
        for autoscaler, nodes in solution.afterwards(()).mapping(_REMOVABLE).items()
    ]


def autoscaler_risks(solution: Solution, cordons: Sequence[Cordon]) -> Iterator[str]:
    database = solution.today
    in_use = [cordon.node for cordon in cordons if cordon.remaining]
    for autoscaler, name in _NAMES.items() if in_use else ():
        marks = [_OPT_OUTS[autoscaler]] if autoscaler else [*_OPT_OUTS.values()]
        if nodes := database.values(_UNGUARDED, autoscaler, marks, in_use):
            annotation = " or ".join(f"`{mark}=true`" for mark in marks)
            yield (
                f"{name} may still remove {listed(nodes, MOST_NAMED)}, and evict the "
                f"pods that stay there. The node annotation {annotation} prevents that."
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
