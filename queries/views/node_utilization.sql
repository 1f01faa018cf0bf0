-- One row per node.
-- Requests are totalled as the scheduler does, over the pods that hold room: terminating ones do,
-- and finished ones do not.
--
-- Key: node_name
-- node_name: Its name.
-- zone: NULL without a zone label.
-- is_ready: Its Ready condition is True.
-- is_unschedulable: It is cordoned.
-- pods: The pods that hold room on it.
-- allocatable_pods: The most pods that it takes.
-- requested_cpu_millicores: By those pods.
-- allocatable_cpu_millicores: What it offers to pods.
-- cpu_requested_percent: Requested of allocatable, to one decimal.
-- requested_memory_bytes: By those pods.
-- allocatable_memory_bytes: What it offers to pods.
-- memory_requested_percent: Requested of allocatable, to one decimal.
-- used_cpu_millicores: From metrics.k8s.io. NULL where that was not captured.
-- used_memory_bytes: From metrics.k8s.io. NULL where that was not captured.
WITH booked AS (
    SELECT
        node_name,
        max(requested) FILTER (resource = 'pods') AS pods,
        max(requested) FILTER (resource = 'cpu') AS cpu,
        max(requested) FILTER (resource = 'memory') AS memory
    FROM node_usage
    GROUP BY node_name
),

measured AS (
    SELECT
        node_name,
        max(value) FILTER (resource = 'cpu') AS cpu,
        max(value) FILTER (resource = 'memory') AS memory
    FROM node_metrics
    WHERE source = 'KubernetesMetrics'
    GROUP BY node_name
)

SELECT
    node_name,
    zone,
    is_ready,
    is_unschedulable,
    coalesce(booked.pods, 0) AS pods,
    allocatable['pods'] AS allocatable_pods,
    booked.cpu AS requested_cpu_millicores,
    allocatable['cpu'] AS allocatable_cpu_millicores,
    round(100 * booked.cpu::DOUBLE / nullif(allocatable['cpu'], 0), 1) AS cpu_requested_percent,
    booked.memory AS requested_memory_bytes,
    allocatable['memory'] AS allocatable_memory_bytes,
    round(100 * booked.memory::DOUBLE / nullif(allocatable['memory'], 0), 1)
        AS memory_requested_percent,
    try_cast(measured.cpu AS BIGINT) AS used_cpu_millicores,
    try_cast(measured.memory AS BIGINT) AS used_memory_bytes
FROM node_zones
JOIN nodes ON nodes.name = node_name
LEFT JOIN booked USING (node_name)
LEFT JOIN measured USING (node_name)
ORDER BY node_name
