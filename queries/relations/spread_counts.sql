-- One row per spread group and domain that holds a counted pod; empty domains are in pool_domains.
-- Every live pod that the selector matches counts, protected or not.
WITH counted AS MATERIALIZED (
    SELECT group_id, pool_id, topology_key, node_name
    FROM spread_groups
    JOIN selector_label_sets USING (selector_id)
    JOIN live_placements USING (label_set_id)
)

SELECT group_id, node_labels.value AS domain, count(*) AS pods
FROM counted
SEMI JOIN pool_nodes USING (pool_id, node_name)
JOIN node_labels
    ON node_labels.node_name = counted.node_name AND node_labels.key = counted.topology_key
GROUP BY ALL
