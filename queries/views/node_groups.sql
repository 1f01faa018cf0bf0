-- One row per NodePool, group of Cluster Autoscaler, or group that the policy declares.
-- A fact comes from `NodePool`, `status`, `policy`, `node names` or `node labels`.
--
-- Key: name
-- name: Its name.
-- autoscaler: karpenter or cluster-autoscaler. NULL if only the policy knows it.
-- nodes: How many it has.
-- min_nodes: The fewest.
-- max_nodes: The most, or NULL.
-- limits: On its nodes' total capacity.
-- zones: Where it can add nodes.
-- can_grow: It may add a node now.
-- can_shrink: It is above its minimum, and not fixed.
-- nodes_from: How its nodes are known.
-- min_from: The source of min_nodes.
-- max_from: The source of max_nodes.
-- note: Why it cannot grow.
WITH spans AS (
    SELECT node_group AS name, list_sort(list_distinct(list(zone))) AS zones FROM node_templates GROUP BY ALL
),

judged AS (
    SELECT
        *,
        coalesce(why_closed, 'it is at ' || [
            limit_text(e.key, e.value) FOR e IN map_entries(limits)
            IF coalesce(used[e.key], 0) >= e.value AND (e.value > 0 OR e.key IN ('nodes', 'cpu', 'memory'))
        ][1]) AS note
    FROM group_facts
)

SELECT
    name, autoscaler, nodes, min_nodes, max_nodes, limits, coalesce(zones, []) AS zones,
    note IS NULL AS can_grow, NOT is_fixed AND nodes > min_nodes AS can_shrink,
    nodes_from, min_from, max_from, note
FROM judged
LEFT JOIN spans USING (name)
ORDER BY name
