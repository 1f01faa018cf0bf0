-- Which replicated workloads could a drain take down at once, for want of a budget?
-- Reads: the last snapshot of each cluster
SELECT cluster, taken_at, namespace, workload, pods, covered_pods
FROM budget_coverage
WHERE coverage IN ('none', 'partial') AND pods > 1
    AND split_part(workload, '/', 1) NOT IN ('DaemonSet', 'Job', 'CronJob')
ORDER BY ALL
