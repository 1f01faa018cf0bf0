-- Which nodes are nearly full, and of what?
-- Reads: the last snapshot of each cluster
-- $percent = 90: the share of cpu, memory or pod slots from which a node is listed
SELECT
    cluster, taken_at, node_name, zone, cpu_requested_percent, memory_requested_percent,
    round(100 * pods / nullif(allocatable_pods, 0), 1) AS pods_percent
FROM node_utilization
WHERE greatest(cpu_requested_percent, memory_requested_percent, pods_percent) >= $percent::DOUBLE
ORDER BY greatest(cpu_requested_percent, memory_requested_percent, pods_percent) DESC, cluster, node_name
