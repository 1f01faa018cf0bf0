-- RemovePodsViolatingTopologySpreadConstraint. One row per constraint that pods carry and whose
-- skew is over its maxSkew.
SELECT
    strategy_id,
    'topology-spread' AS kind,
    when_unsatisfiable = 'DoNotSchedule' AS is_hard,
    'move' AS action,
    namespace,
    workload,
    group_id AS subject_id,
    message
FROM policy_topology_spread
JOIN spread_breaches USING (strategy_id)
WHERE source = 'pod' AND list_contains(constraints, when_unsatisfiable)
