-- One row per budget and workload whose pods keep the disruption controller from counting it.
-- maxUnavailable, and a percentage, are taken of the replicas that the pods' controllers ask for.
-- A Job or a DaemonSet has none, so its pods, finished ones too, make the budget allow nothing.
-- A pod without a controller (`is_bare`) counts as healthy, but not as expected.
-- A CronJob counts between its runs too.
WITH relative AS (
    SELECT namespace, name AS budget, selector FROM budgets
    WHERE max_unavailable IS NOT NULL OR ends_with(min_available, '%')
)

SELECT relative.namespace, budget, workload, NOT has_controller AS is_bare, list(uid) AS uids
FROM relative
JOIN pod_budgets USING (namespace, budget)
JOIN pod_facts USING (namespace, pod_id)
JOIN (SELECT uid, has_controller FROM pods) USING (uid)
WHERE owner_kind IN ('Job', 'DaemonSet', 'Node') OR NOT (has_controller OR is_finished)
GROUP BY ALL
UNION ALL
SELECT namespace, budget, 'CronJob/' || name, false, [uid]
FROM relative
JOIN (FROM owners WHERE kind = 'CronJob' AND template_spec_id IS NOT NULL AND NOT is_paused) USING (namespace)
WHERE selector_matches(relative.selector, template_labels)
