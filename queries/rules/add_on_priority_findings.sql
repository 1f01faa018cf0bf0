-- AuditAddOnPriority. One row per workload that the policy lists as a cluster add-on, by its name or
-- its app label, and that has no critical priority class. The old annotation is no substitute: the
-- scheduler ignores it.
WITH named AS (
    SELECT DISTINCT
        strategy_id,
        pods.namespace,
        workload,
        list_filter([
            split_part(workload, '/', 2),
            labels['k8s-app'], labels['app'], labels['app.kubernetes.io/name']
        ], lambda name: name IS NOT NULL) AS names
    FROM policy_priority_audit
    JOIN strategy_pods USING (strategy_id)
    JOIN pod_facts USING (pod_id)
    JOIN pods USING (uid)
    WHERE NOT is_finished AND pod_facts.priority < 2000000000
),

add_ons AS (
    SELECT strategy_id, unnest(add_ons) AS add_on, generate_subscripts(add_ons, 1) AS position
    FROM policy_priority_audit
)

SELECT
    strategy_id,
    'add-on-priority' AS kind,
    false AS is_hard,
    'report' AS action,
    namespace,
    workload,
    arg_min(
        format('this add-on ({}) has no critical priority class; give it {}', add_on.name, add_on.priority_class),
        position
    ) AS message
FROM named
JOIN add_ons USING (strategy_id)
WHERE (len(add_on.namespaces) = 0 OR matches_any(namespace, add_on.namespaces))
    AND len(list_filter(names, lambda known: matches_any(known, add_on.patterns))) > 0
GROUP BY strategy_id, namespace, workload
