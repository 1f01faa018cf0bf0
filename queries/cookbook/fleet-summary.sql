-- How does each cluster stand now?
-- Reads: the last snapshot of each cluster
WITH sizes AS (
    SELECT
        cluster, taken_at, count(*) AS nodes, sum(pods)::BIGINT AS pods,
        round(100 * sum(requested_cpu_millicores) / nullif(sum(allocatable_cpu_millicores), 0), 1)
            AS cpu_requested_percent
    FROM node_utilization
    GROUP BY ALL
),

found AS (
    SELECT cluster, taken_at, count(*) AS total, count(*) FILTER (is_hard) AS hard FROM findings GROUP BY ALL
)

SELECT
    cluster,
    taken_at,
    coalesce(nodes, 0) AS nodes,
    coalesce(pods, 0) AS pods,
    cpu_requested_percent,
    coalesce(total, 0) AS findings,
    coalesce(hard, 0) AS hard_findings
FROM snapshots
LEFT JOIN sizes USING (cluster, taken_at)
LEFT JOIN found USING (cluster, taken_at)
ORDER BY cluster, taken_at
