-- LowNodeUtilization. One row per node that is over a target, while more than numberOfNodes
-- uncordoned nodes are at or below every threshold.
WITH classes AS (
    SELECT
        *,
        is_low AND NOT is_unschedulable AS is_under,
        count(*) FILTER (is_low AND NOT is_unschedulable) OVER (PARTITION BY strategy_id) AS under_nodes
    FROM utilization_classes
    JOIN policy_low_utilization USING (strategy_id)
)

SELECT
    strategy_id,
    'node-overutilized' AS kind,
    false AS is_hard,
    'move' AS action,
    node_name,
    'node ' || node_name || ' is at ' || excess AS message
FROM classes
WHERE is_high AND NOT is_under AND under_nodes > number_of_nodes
