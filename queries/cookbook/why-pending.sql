-- What keeps pods Pending, per workload?
-- Reads: the last snapshot of each cluster
SELECT
    cluster, taken_at, namespace, workload, blocker, message,
    count(*) AS pods, max(pending_seconds) AS longest_pending_seconds
FROM pending_pods
GROUP BY ALL
ORDER BY ALL
