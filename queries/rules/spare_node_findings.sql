-- ConsolidateNodes. One row per strategy under which, by their totals of cpu and memory alone, the
-- Ready and uncordoned nodes could lose one of those it selects and keep their headroom.
WITH open_nodes AS (
    SELECT node_name, resource, allocatable, requested
    FROM node_usage
    JOIN node_facts USING (node_name)
    WHERE is_ready AND NOT is_unschedulable AND resource IN ('cpu', 'memory')
),

totals AS (
    SELECT resource, sum(allocatable) AS all_allocatable, sum(requested) AS all_requested
    FROM open_nodes
    GROUP BY resource
),

spare AS (
    SELECT strategy_id, max(100 * all_requested / all_allocatable) AS used_percent
    FROM open_nodes
    JOIN totals USING (resource)
    JOIN removable_nodes USING (node_name)
    JOIN policy_consolidate USING (strategy_id)
    WHERE why_kept IS NULL
    GROUP BY strategy_id, node_name
    HAVING bool_and(
        all_allocatable > allocatable
        AND 100 * all_requested <= (100 - headroom_percent) * (all_allocatable - allocatable)
    )
)

SELECT
    strategy_id,
    'spare-nodes' AS kind,
    false AS is_hard,
    'report' AS action,
    format('pods request at most {:.0f}% of the cpu and memory, so fewer nodes may do', max(used_percent))
        AS message
FROM spare
GROUP BY strategy_id
