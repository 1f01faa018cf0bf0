-- One row per workload that has a pod: the disruption budgets that select its pods.
-- Finished, terminating and static pods are not counted.
--
-- Key: namespace, workload
-- namespace: The workload's namespace.
-- workload: Kind/name.
-- coverage: none, partial, full, or overlapping (the API evicts no pod that two budgets select).
--   unknown where budgets were not captured.
-- pods: Its pods.
-- covered_pods: Those that a budget selects.
-- budgets: The names of those budgets.
-- disruptions_allowed: The least that any of them allows now. NULL without a budget.
-- is_never_allowed: One of them would allow no disruption even if every pod were healthy.
WITH per_pod AS (
    SELECT
        pod_facts.namespace,
        workload,
        pod_id,
        count(budget) AS budget_count,
        list(budget) AS budget_names,
        min(disruptions_allowed) AS disruptions_allowed,
        bool_or(never_allows) AS never_allows
    FROM pod_facts
    LEFT JOIN pod_budgets USING (pod_id)
    WHERE NOT is_finished AND NOT is_terminating AND NOT is_static
    GROUP BY ALL
)

SELECT
    namespace,
    workload,
    CASE
        WHEN NOT (SELECT list_contains(kinds, 'PodDisruptionBudget') FROM snapshot) THEN 'unknown'
        WHEN max(budget_count) > 1 THEN 'overlapping'
        WHEN min(budget_count) = 1 THEN 'full'
        WHEN max(budget_count) = 1 THEN 'partial'
        ELSE 'none'
    END AS coverage,
    count(*) AS pods,
    count(*) FILTER (budget_count > 0) AS covered_pods,
    list_sort(list_distinct(flatten(list(budget_names)))) AS budgets,
    min(disruptions_allowed) AS disruptions_allowed,
    coalesce(bool_or(never_allows), false) AS is_never_allowed
FROM per_pod
GROUP BY namespace, workload
ORDER BY namespace, workload
