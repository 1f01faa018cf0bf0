-- One row per node group. `title` names it in a sentence. `size` counts the nodes on their way too.
-- `limits` and `used` are of the nodes' capacity, as Karpenter counts it, and have `nodes` for its size.
-- `is_fixed`: it neither grows nor shrinks. `why_closed`: why it adds no node now, whatever its size.
WITH counted AS (
    SELECT node_group AS name, count(*) AS nodes FROM group_nodes GROUP BY ALL
),

-- A NodePool's limits count its nodes even where the policy puts them in another group.
machines AS (
    SELECT node_group AS name, if(cardinality(capacity) > 0, capacity, allocatable) AS capacity
    FROM (
        SELECT node_name, node_group FROM group_nodes
        UNION
        SELECT unnest(members), name FROM found_groups WHERE source = 'NodePool'
    )
    JOIN nodes ON name = node_name
    UNION ALL
    SELECT node_pool, capacity FROM node_claims WHERE coalesce(node_name, '') NOT IN (SELECT name FROM nodes)
),

totals AS (
    SELECT name, map(list(resource ORDER BY resource), list(amount ORDER BY resource)) AS held
    FROM (
        SELECT name, entry.key AS resource, least(sum(entry.value), 2 ** 62)::BIGINT AS amount
        FROM (SELECT name, unnest(map_entries(map_concat(capacity, MAP {'nodes': 1::BIGINT}))) AS entry FROM machines)
        GROUP BY ALL
    )
    GROUP BY name
),

merged AS (
    SELECT
        name,
        if(autoscaler = 'karpenter', 'NodePool ', 'node group ') || name AS title,
        autoscaler,
        coalesce(weight, 0) AS weight,
        coalesce(counted.nodes, 0) AS nodes,
        greatest(held['nodes'], coming, 0) AS size,
        coalesce(declared.min_nodes, found.min_nodes, 0) AS min_nodes,
        coalesce(declared.max_nodes, if(source IS NULL, size, found.max_nodes)) AS max_nodes,
        coalesce(limits, MAP {}) AS stated_limits,
        map_concat(coalesce(held, MAP {}), MAP {'nodes': size}) AS used,
        if(declared.members IS NULL, nodes_from, 'policy') AS nodes_from,
        if(declared.min_nodes IS NULL, source, 'policy') AS min_from,
        if(declared.max_nodes IS NULL, if(found.max_nodes IS NULL, NULL, source), 'policy') AS max_from,
        source IS DISTINCT FROM 'NodePool' AND counted.nodes IS NULL
            AND (size > 0 OR (source IS NULL AND declared.members IS NULL)) AS is_unmatched,
        coalesce(is_off, false) OR is_unmatched AS is_fixed,
        if(is_unmatched, 'no node can be matched to it for certain', why_closed) AS why_closed
    FROM found_groups AS found
    FULL JOIN declared_groups AS declared USING (name)
    LEFT JOIN node_pools USING (name)
    LEFT JOIN counted USING (name)
    LEFT JOIN totals USING (name)
)

SELECT
    * EXCLUDE (stated_limits),
    if(max_nodes IS NULL, stated_limits, map_concat(stated_limits, MAP {'nodes': max_nodes})) AS limits
FROM merged
