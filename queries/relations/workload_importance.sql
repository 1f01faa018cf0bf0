-- One row per workload with a pod. Where several go dark, those of greater `importance` are named
-- first: critical ones, then by priority, then those with more pods, which were meant to stay up.
-- A workload of kube-system counts as critical here, whatever its priority.
SELECT
    namespace,
    workload,
    bool_or(pod_facts.is_critical) OR namespace = 'kube-system' AS is_critical,
    row_number() OVER (
        ORDER BY bool_or(pod_facts.is_critical) OR namespace = 'kube-system', max(priority), count(*),
            namespace DESC, workload DESC
    ) AS importance
FROM pod_facts
WHERE NOT is_finished AND NOT is_terminating
GROUP BY namespace, workload
