-- RemovePodsViolatingServiceAffinity. One row per pod that is away from its Service's home
-- (affinityLabels), per Service that is uneven over a label (antiAffinityLabels), and per such
-- label that no node carries.
SELECT
    strategy_id,
    'service-affinity' AS kind,
    false AS is_hard,
    'move' AS action,
    pod_id,
    home_id AS subject_id,
    format('most pods of the Service {} are in {}, and this one is not', service, home) AS message
FROM service_homes
SEMI JOIN strategy_pods USING (strategy_id, pod_id)
WHERE NOT is_at_home
UNION ALL BY NAME
SELECT
    strategy_id,
    'topology-spread' AS kind,
    false AS is_hard,
    'move' AS action,
    namespace,
    workload,
    group_id AS subject_id,
    'among the pods of its Service, ' || message AS message
FROM spread_breaches
WHERE source = 'service'
UNION ALL BY NAME
SELECT
    strategy_id,
    'missing-topology-key' AS kind,
    false AS is_hard,
    'report' AS action,
    'no node has the label ' || key AS message
FROM (SELECT strategy_id, unnest(affinity_labels || anti_affinity_labels) AS key FROM policy_service_affinity)
ANTI JOIN node_labels USING (key)
