-- Users' own rules. One row per bound pod that a policy's SQL returns. `user_selections` holds what
-- that SQL gave, run where it can see nothing but the snapshot.
SELECT
    strategy_id,
    'user-rule' AS kind,
    false AS is_hard,
    CASE WHEN is_finished THEN 'remove' WHEN bool_and(may_return) THEN 'restart' ELSE 'move' END AS action,
    pod_id,
    policy.name || ': ' || min(reason) AS message
FROM policy_user_queries AS policy
JOIN user_selections USING (strategy_id)
JOIN pod_facts
    ON pod_facts.namespace = user_selections.namespace AND pod_facts.name = user_selections.name
SEMI JOIN strategy_pods USING (strategy_id, pod_id)
WHERE node_id IS NOT NULL AND NOT is_terminating
GROUP BY strategy_id, is_finished, pod_id, policy.name
