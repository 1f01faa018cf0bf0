-- If a zone fails, do the others have room for its pods?
-- Daemon and static pods do not move, and placeholders yield.
-- Caveat: This only compares totals. Taints, disks, spread constraints and the size of each node can
--   still leave pods Pending: `resettle simulate --lose-each zone` says which.
-- Reads: the last snapshot of each cluster
WITH displaced AS (
    SELECT cluster, taken_at, zone, sum(cpu_millicores) AS cpu, sum(memory_bytes) AS memory
    FROM pod_facts
    JOIN pods USING (cluster, taken_at, uid, node_name)
    JOIN node_utilization USING (cluster, taken_at, node_name)
    WHERE is_live AND NOT is_daemon AND NOT is_static AND NOT is_placeholder
    GROUP BY ALL
),

yielding AS (
    SELECT cluster, taken_at, node_name,
        sum(yielding) FILTER (resource = 'cpu') AS cpu, sum(yielding) FILTER (resource = 'memory') AS memory
    FROM node_usage
    GROUP BY ALL
),

free AS (
    SELECT
        cluster,
        taken_at,
        zone,
        coalesce(sum(greatest(allocatable_cpu_millicores - requested_cpu_millicores + yielding.cpu, 0))
            FILTER (is_ready AND NOT is_unschedulable), 0) AS cpu,
        coalesce(sum(greatest(allocatable_memory_bytes - requested_memory_bytes + yielding.memory, 0))
            FILTER (is_ready AND NOT is_unschedulable), 0) AS memory
    FROM node_utilization
    JOIN yielding USING (cluster, taken_at, node_name)
    GROUP BY ALL
),

compared AS (
    SELECT
        cluster,
        taken_at,
        zone,
        coalesce(displaced.cpu, 0)::BIGINT AS displaced_cpu_millicores,
        (sum(free.cpu) OVER whole_cluster - free.cpu)::BIGINT AS free_cpu_elsewhere_millicores,
        coalesce(displaced.memory, 0)::BIGINT AS displaced_memory_bytes,
        (sum(free.memory) OVER whole_cluster - free.memory)::BIGINT AS free_memory_elsewhere_bytes
    FROM free
    LEFT JOIN displaced USING (cluster, taken_at, zone)
    WINDOW whole_cluster AS (PARTITION BY cluster, taken_at)
)

SELECT
    *,
    displaced_cpu_millicores <= free_cpu_elsewhere_millicores
        AND displaced_memory_bytes <= free_memory_elsewhere_bytes AS has_room,
    if(has_room, 'resettle simulate --lose-each zone', NULL) AS confirm_with
FROM compared
WHERE zone IS NOT NULL
ORDER BY ALL
