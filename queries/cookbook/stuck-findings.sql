-- Which misplaced pods may not be evicted, and why?
-- Reads: the last snapshot of each cluster
SELECT cluster, taken_at, namespace, pod, rule, why_not
FROM findings
JOIN pod_evictability USING (cluster, taken_at, profile, namespace, pod)
WHERE NOT is_evictable
GROUP BY ALL
ORDER BY ALL
