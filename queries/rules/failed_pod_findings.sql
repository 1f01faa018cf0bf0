-- RemoveFailedPods. One row per bound pod in phase Failed that meets every criterion given.
WITH failed AS (
    SELECT
        policy.*,
        pod_id,
        pods.reason,
        pods.owner_kinds,
        seconds_between(created_at, taken_at) AS age_seconds,
        list_filter(containers, lambda c: c.kind = 'app' OR (c.kind = 'init' AND including_init_containers))
            AS counted
    FROM policy_failed_pods AS policy
    JOIN strategy_pods USING (strategy_id)
    JOIN pod_facts USING (pod_id)
    JOIN pods USING (uid)
    CROSS JOIN snapshot
    WHERE pods.phase = 'Failed' AND node_id IS NOT NULL AND NOT is_terminating
)

SELECT
    strategy_id,
    'failed-pod' AS kind,
    false AS is_hard,
    'remove' AS action,
    pod_id,
    'has failed' || coalesce(' (' || coalesce(reason, counted[1].terminated_reason) || ')', '') AS message
FROM failed
WHERE (min_pod_lifetime_seconds = 0 OR age_seconds >= min_pod_lifetime_seconds)
    AND NOT list_has_any(exclude_owner_kinds, owner_kinds)
    AND (len(reasons) = 0 OR list_has_any(
        reasons,
        [reason] || flatten(list_transform(counted, lambda c: [c.waiting_reason, c.terminated_reason]))
    ))
    AND (len(exit_codes) = 0 OR list_has_any(exit_codes, list_transform(counted, lambda c: c.exit_code)))
