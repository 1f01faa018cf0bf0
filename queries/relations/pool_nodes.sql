-- One row per pool (see shape_spreads) and node that counts in it.
WITH pools AS (
    SELECT DISTINCT ON (pool_id) pool_id, selection_id, tolerations_id, pool_keys FROM shape_spreads
),

selected AS (
    SELECT pool_id, tolerations_id, pool_keys, node_name
    FROM pools
    JOIN selection_nodes USING (selection_id)
    UNION ALL
    SELECT pool_id, tolerations_id, pool_keys, node_name
    FROM pools
    CROSS JOIN node_facts
    WHERE selection_id IS NULL
)

SELECT pool_id, node_name
FROM selected
JOIN node_facts USING (node_name)
ANTI JOIN (FROM untolerated_taints WHERE is_filter AND NOT is_cordon) AS barred
    USING (tolerations_id, node_name)
WHERE list_has_all(map_keys(node_facts.labels), pool_keys)
