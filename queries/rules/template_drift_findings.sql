-- RemovePodsDriftedFromTemplate. One row per pod that is no daemon pod, and
--   template-drift:      sits on a node that its owner's template rules out;
--   owner-drift:         sits on a node that only a template higher up the owner chain rules out,
--                        so that its replacement could come straight back;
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
        min(depth) = 0 AS is_own,
        arg_min(ancestor_kind || '/' || ancestor_name, depth) AS owner
    FROM watched
    JOIN owner_chains ON owner_chains.uid = watched.owner_uid
    JOIN owners ON owners.uid = owner_chains.ancestor_uid
    JOIN spec_facts ON spec_facts.spec_id = owners.template_spec_id
    ANTI JOIN selection_nodes USING (selection_id, node_name)
    ANTI JOIN rollouts USING (pod_id)
    WHERE is_live
    GROUP BY strategy_id, pod_id, node_name
)

SELECT
    strategy_id,
    if(is_own, 'template-drift', 'owner-drift') AS kind,
    true AS is_hard,
    if(is_own, 'move', 'report') AS action,
    pod_id,
    'the template of ' || owner || ' rules out node ' || node_name
    || if(is_own, '', ', but the pod''s own owner has lost that rule') AS message
FROM ruled_out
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
