-- One row per taint strategy, list of tolerations, node, and taint that the strategy evicts for.
-- NoExecute is left to Kubernetes, which evicts for it by itself.
WITH spelled AS (
    SELECT *, [taint.key, taint.key || '=' || taint.value] AS spellings
    FROM untolerated_taints
    WHERE NOT is_cordon
)

SELECT policy.strategy_id, spelled.tolerations_id, spelled.node_name, spelled.taint
FROM spelled
CROSS JOIN policy_node_taints AS policy
WHERE (taint.effect = 'NoSchedule'
        OR (taint.effect = 'PreferNoSchedule' AND policy.include_prefer_no_schedule))
    AND NOT list_has_any(policy.excluded_taints, spellings)
    AND (policy.included_taints IS NULL OR list_has_any(policy.included_taints, spellings))
