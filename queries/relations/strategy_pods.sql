-- One row per strategy and pod that it looks at: in its namespaces, matching its labelSelector, and
-- not on a node that is missing or outside the policy's nodeSelector. A static pod never meets the
-- scheduler, so only the rules that are not about placement look at it.
SELECT strategy.strategy_id, pod_facts.pod_id
FROM pod_facts
JOIN pods USING (uid)
LEFT JOIN node_facts USING (node_id)
CROSS JOIN policy_strategies AS strategy
WHERE (pod_facts.node_name IS NULL OR node_facts.is_selected)
    AND NOT is_placeholder
    AND covers_namespace(strategy, pod_facts.namespace)
    AND (NOT is_static OR strategy.rule IN (
        'PodLifeTime', 'RemoveFailedPods', 'RemovePodsHavingTooManyRestarts', 'RemovePodsSelectedBySQL',
        'AuditAddOnPriority'
    ))
    AND CASE
        WHEN len(strategy.label_selector) = 0 THEN true
        ELSE selector_matches(strategy.label_selector, pods.labels)
    END
