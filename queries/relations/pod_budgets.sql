-- One row per pod and disruption budget that selects it.
-- `is_charged`: evicting the pod uses the budget up. The API lets a pod that is not running through,
-- and an unready one under AlwaysAllow or while the budget is healthy.
WITH selecting AS (
    SELECT *, id_of(pod_selector([namespace], NULL, selector)) AS selector_id FROM budgets
)

SELECT
    pod_facts.pod_id,
    selecting.namespace,
    selecting.name AS budget,
    selecting.disruptions_allowed,
    selecting.has_status AND selecting.expected_pods <= selecting.desired_healthy AS never_allows,
    pod_facts.phase <> 'Pending' AND NOT pod_facts.is_finished AS is_consulted,
    is_consulted AND (pod_facts.is_ready OR NOT (
        selecting.unhealthy_pod_eviction_policy = 'AlwaysAllow'
        OR (selecting.current_healthy >= selecting.desired_healthy AND selecting.desired_healthy > 0)
    )) AS is_charged
FROM selecting
JOIN selector_label_sets USING (selector_id)
JOIN pod_shapes USING (label_set_id)
JOIN pod_facts USING (pod_id)
