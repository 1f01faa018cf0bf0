-- RemovePodsViolatingInterPodAffinity. One row per live pod and required affinity term of it that
-- matches no other live pod in its domain. A pod that matches its own term, with no such pod in
-- another domain, is the first of its group and breaks nothing.
SELECT
    strategy_id,
    'pod-affinity' AS kind,
    true AS is_hard,
    'move' AS action,
    pod_id,
    term_id AS subject_id,
    if(
        domain IS NULL,
        'its node has no label ' || topology_key || ', which its pod affinity needs',
        format('no pod that it must be near ({}) is in {}={}', selector_text(selector), topology_key, domain)
    ) AS message
FROM policy_pod_affinity
JOIN strategy_pods USING (strategy_id)
JOIN term_partners USING (pod_id)
JOIN pod_selectors USING (selector_id)
WHERE is_required AND NOT is_anti AND partners = 0
    AND NOT (matches_itself AND domain IS NOT NULL AND partners_elsewhere = 0)
