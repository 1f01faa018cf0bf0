-- RemovePodsDriftedFromTemplate. One row per pod that is no daemon pod, and
--   template-drift:      sits on a node that its owner's template rules out;
--   owner-drift:         sits on a node that only a template higher up the owner chain rules out,
--                        so that its replacement could come straight back;
--   partition-drift:     sits on a node that its owner's template rules out, but would be made again
--                        as it is, like a StatefulSet's pod below the partition;
--   rejected-by-kubelet: failed because the kubelet found that its node does not match.
WITH watched AS (
    SELECT strategy_id, pod_facts.*
    FROM policy_template_drift
    JOIN strategy_pods USING (strategy_id)
    JOIN pod_facts USING (pod_id)
    WHERE NOT is_daemon
),

ruled_out AS (
    SELECT
        strategy_id,
        pod_id,
        node_name,
        replacement_spec_id,
        min(depth) = 0 AS is_own,
        arg_min(ancestor_kind || '/' || ancestor_name, depth) AS owner
    FROM watched
    JOIN owner_chains ON owner_chains.uid = watched.owner_uid
    JOIN owners ON owners.uid = owner_chains.ancestor_uid
    JOIN spec_facts ON spec_facts.spec_id = owners.template_spec_id
    ANTI JOIN selection_nodes USING (selection_id, node_name)
    ANTI JOIN rollouts USING (pod_id)
    WHERE is_live
    GROUP BY strategy_id, pod_id, node_name, replacement_spec_id
),

judged AS (
    SELECT
        ruled_out.*,
        CASE
            WHEN NOT is_own THEN 'owner-drift'
            WHEN selection_nodes.node_name IS NOT NULL THEN 'partition-drift'
            ELSE 'template-drift'
        END AS kind
    FROM ruled_out
    JOIN spec_facts ON spec_facts.spec_id = replacement_spec_id
    LEFT JOIN selection_nodes USING (selection_id, node_name)
)

SELECT
    strategy_id,
    kind,
    true AS is_hard,
    if(kind = 'template-drift', 'move', 'report') AS action,
    pod_id,
    'the template of ' || owner || ' rules out node ' || node_name
    || CASE kind
        WHEN 'owner-drift' THEN ', but the pod''s own owner has lost that rule'
        WHEN 'partition-drift' THEN ', but its replacement would be of the old revision'
        ELSE ''
    END AS message
FROM judged
UNION ALL
SELECT
    strategy_id,
    'rejected-by-kubelet',
    true,
    'report',
    pod_id,
    'the kubelet of ' || pods.node_name || ' rejected it, as the node does not match its selector'
FROM watched
JOIN pods USING (uid)
WHERE pods.phase = 'Failed' AND pods.reason IN ('NodeAffinity', 'MatchNodeSelector')
