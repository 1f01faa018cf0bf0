-- HighNodeUtilization. One row per node that is at or below every threshold and runs more than
-- daemon pods, while there are more than numberOfNodes such nodes and an uncordoned busier one.
WITH classes AS (
    SELECT
        *,
        count(*) FILTER (is_low) OVER (PARTITION BY strategy_id) AS sources,
        count(*) FILTER (NOT is_low AND NOT is_unschedulable) OVER (PARTITION BY strategy_id) AS destinations
    FROM utilization_classes
    JOIN policy_high_utilization USING (strategy_id)
),

occupied AS (
    SELECT strategy_id, node_name
    FROM strategy_pods
    JOIN pod_facts USING (pod_id)
    WHERE is_live AND NOT is_daemon
)

SELECT
    strategy_id,
    'node-underutilized' AS kind,
    false AS is_hard,
    'move' AS action,
    node_name,
    'node ' || node_name || ' is only at ' || usage AS message
FROM classes
SEMI JOIN occupied USING (strategy_id, node_name)
WHERE is_low AND sources > number_of_nodes AND destinations > 0
