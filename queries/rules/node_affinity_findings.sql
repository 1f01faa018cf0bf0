-- RemovePodsViolatingNodeAffinity. One row per live pod and kind.
--   required:  its node fails its nodeSelector or its required node affinity.
--   preferred: a node that suits it has a higher sum of preferred weights than its own.
WITH watched AS (
    SELECT policy.*, pod_id, node_name, spec_facts.*
    FROM policy_node_affinity AS policy
    JOIN strategy_pods USING (strategy_id)
    JOIN pod_facts USING (pod_id)
    JOIN spec_facts USING (spec_id)
    WHERE is_live
),

best AS (
    SELECT preference_id, eligibility_id, max(weight) AS weight
    FROM (SELECT DISTINCT preference_id, eligibility_id FROM watched WHERE preferred)
    JOIN preference_weights USING (preference_id)
    SEMI JOIN eligible_nodes USING (eligibility_id, node_name)
    GROUP BY ALL
)

SELECT
    strategy_id,
    'node-affinity' AS kind,
    true AS is_hard,
    'move' AS action,
    pod_id,
    'node ' || node_name || ' does not match ' || coalesce(nullif(array_to_string(
        list_transform(terms, lambda term: selector_text(term.expressions || term.fields)), ' or '
    ), ''), 'its node affinity') AS message
FROM watched
ANTI JOIN selection_nodes USING (selection_id, node_name)
JOIN node_selections USING (selection_id)
WHERE required
UNION ALL
SELECT
    strategy_id,
    'preferred-node-affinity',
    false,
    'move',
    pod_id,
    format('node {} has a preferred weight of {}, and another has {}', node_name, coalesce(own.weight, 0), best.weight)
FROM watched
JOIN best USING (preference_id, eligibility_id)
LEFT JOIN preference_weights AS own USING (preference_id, node_name)
WHERE preferred AND best.weight > coalesce(own.weight, 0)
