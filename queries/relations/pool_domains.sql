-- One row per pool, topology key and domain.
SELECT DISTINCT keys.pool_id, keys.topology_key, node_labels.value AS domain
FROM (SELECT DISTINCT pool_id, topology_key FROM shape_spreads) AS keys
JOIN pool_nodes USING (pool_id)
JOIN node_labels
    ON node_labels.node_name = pool_nodes.node_name AND node_labels.key = keys.topology_key
