-- Which disruption budgets block every drain?
-- Those that allow nothing even when all pods are healthy, and those that overlap on a pod.
-- Reads: the last snapshot of each cluster
WITH selected AS (
    SELECT *, count(*) OVER (PARTITION BY cluster, taken_at, pod_id) > 1 AS is_shared
    FROM pod_budgets
    WHERE is_consulted
)

SELECT
    cluster,
    taken_at,
    namespace,
    budget,
    if(bool_or(never_allows), 'never allows a disruption', 'overlaps another budget') AS why,
    count(*) AS pods,
    count(DISTINCT node_name) AS nodes
FROM selected
JOIN pod_facts USING (cluster, taken_at, namespace, pod_id)
WHERE never_allows OR is_shared
GROUP BY cluster, taken_at, namespace, budget
ORDER BY ALL
