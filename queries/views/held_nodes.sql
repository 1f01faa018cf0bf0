-- One row per thing that keeps an autoscaler from removing a node that it would otherwise remove.
-- Such a node is at most 50% requested, or, under Karpenter, its pods fit on other nodes.
--
-- Key: node_name, reason, namespace, pod
-- node_name: The node.
-- autoscaler: karpenter or cluster-autoscaler.
-- reason: One of those in [held nodes](held-nodes.md).
-- namespace: The pod's.
-- pod: The pod that holds it, or NULL.
-- hourly: The node's price, repeated in each of its rows.
-- remedy: What would free it.
-- message: The reason in words.
WITH spare AS (
    FROM scale_down_nodes
    WHERE is_underused OR (autoscaler = 'karpenter' AND node_name NOT IN (SELECT node_name FROM unplaceable_pods))
),

holds AS (
    FROM node_holds
    UNION ALL BY NAME
    SELECT
        pod_id,
        node_name,
        'no-place' AS reason,
        CASE cause
            WHEN 'suitability' THEN 'no other node suits its node selector, affinity, tolerations and volumes'
            WHEN 'constraint' THEN 'its pod affinity, hard spread or host port rules out every other node'
            ELSE 'the other nodes that it may use have no room for it'
        END AS message,
        if(cause = 'room', 'lower its requests, or use smaller nodes', 'loosen that rule') AS remedy
    FROM unplaceable_pods
),

-- The nodes with a pod that a drain would leave.
undrained AS (
    SELECT node_name
    FROM scale_down_pods
    JOIN pod_availability USING (pod_id)
    LEFT JOIN (SELECT pod_id, true AS surges FROM pod_surges WHERE refusal IS NULL) USING (pod_id)
    WHERE must_move AND pod_id NOT IN (SELECT pod_id FROM pod_facts WHERE is_placeholder) AND (
        pod_id IN (SELECT pod_id FROM pod_protections UNION SELECT pod_id FROM pod_refusals WHERE reason <> 'budget')
        OR (surges IS NULL AND (serving < 2 OR pod_id IN (SELECT pod_id FROM pod_refusals)))
    )
    UNION
    SELECT node_name FROM holds WHERE reason <> 'budget'
)

SELECT
    spare.node_name,
    autoscaler,
    reason,
    namespace,
    name AS pod,
    hourly,
    if(
        spare.node_name IN (FROM undrained) OR NOT regexp_full_match(spare.node_name, '[\w.-]+'),
        remedy,
        'resettle plan SNAPSHOT --drain ' || spare.node_name || ' --out plan'
    ) AS remedy,
    message
FROM spare
JOIN holds USING (node_name)
JOIN node_prices USING (node_name)
LEFT JOIN pod_facts USING (pod_id)
ORDER BY spare.node_name, reason, namespace, pod
