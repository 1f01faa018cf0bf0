-- One row per node of a group that has an autoscaler.
-- `utilization` is the share that its pods request: of its GPUs if it has any, and else the larger of
-- cpu and memory. `is_underused` assumes Cluster Autoscaler's default thresholds of 50%.
WITH shares AS (
    SELECT
        node_name,
        coalesce(
            max(requested / allocatable) FILTER (resource GLOB '*/gpu'),
            max(requested / allocatable) FILTER (resource IN ('cpu', 'memory'))
        ) AS utilization
    FROM scale_down_room
    WHERE allocatable > 0
    GROUP BY node_name
)

SELECT node_name, node_group, autoscaler, utilization, utilization <= 0.5 AS is_underused
FROM group_nodes
JOIN node_groups ON node_groups.name = node_group
JOIN shares USING (node_name)
WHERE autoscaler IS NOT NULL
