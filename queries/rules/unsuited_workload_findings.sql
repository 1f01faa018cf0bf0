-- NoSuitableNode and NeedsNewNode, which come with the node affinity and taint rules. One row per
-- workload with a pod that breaks one of those or is Pending, and whose replacement
--   no-suitable-node: matches no node by nodeSelector, node affinity and tolerations, or
--   needs-new-node:   matches some, but none with the cpu, memory and pod slot for it.
WITH displaced AS (
    SELECT strategy_id, pod_id
    FROM (FROM node_affinity_findings UNION ALL BY NAME FROM node_taint_findings)
    WHERE is_hard
    UNION ALL
    SELECT strategy_id, pod_id
    FROM (SELECT strategy_id FROM policy_node_affinity UNION SELECT strategy_id FROM policy_node_taints)
    JOIN strategy_pods USING (strategy_id)
    SEMI JOIN (FROM pod_facts WHERE is_waiting) AS waiting USING (pod_id)
),

wants AS (
    SELECT
        namespace,
        workload,
        eligibility_id,
        coalesce(requests['cpu'], 0) AS cpu,
        coalesce(requests['memory'], 0) AS memory,
        min(strategy_id) AS strategy_id
    FROM displaced
    JOIN pod_facts USING (pod_id)
    JOIN spec_facts ON spec_facts.spec_id = if(is_waiting, pod_facts.spec_id, replacement_spec_id)
    JOIN pod_specs ON pod_specs.spec_id = spec_facts.spec_id
    WHERE NOT is_daemon
    GROUP BY ALL
),

free AS (
    SELECT
        node_name,
        greatest(0, max(allocatable - requested + yielding) FILTER (resource = 'cpu')) AS cpu,
        greatest(0, max(allocatable - requested + yielding) FILTER (resource = 'memory')) AS memory
    FROM node_usage
    GROUP BY node_name
    HAVING max(allocatable - requested + yielding) FILTER (resource = 'pods') > 0
),

-- For each amount of free cpu, the most memory on any suitable node with at least that much.
frontier AS (
    SELECT DISTINCT
        eligibility_id,
        cpu,
        max(memory) OVER (PARTITION BY eligibility_id ORDER BY cpu DESC) AS memory
    FROM eligible_nodes
    SEMI JOIN wants USING (eligibility_id)
    JOIN free USING (node_name)
),

unsuited AS (
    SELECT
        namespace,
        workload,
        min(strategy_id) AS strategy_id,
        bool_or(wants.eligibility_id IN (SELECT eligibility_id FROM eligible_nodes)) AS has_suitable_node
    FROM wants
    ASOF LEFT JOIN frontier ON frontier.eligibility_id = wants.eligibility_id AND wants.cpu <= frontier.cpu
    WHERE coalesce(frontier.memory < wants.memory, true)
    GROUP BY ALL
)

SELECT
    strategy_id,
    if(has_suitable_node, 'NeedsNewNode', 'NoSuitableNode') AS rule,
    if(has_suitable_node, 'needs-new-node', 'no-suitable-node') AS kind,
    true AS is_hard,
    'report' AS action,
    namespace,
    workload,
    if(
        has_suitable_node,
        'needs a new node: those that suit this workload have no room for it',
        'no node of this cluster suits this workload'
    ) AS message
FROM unsuited
