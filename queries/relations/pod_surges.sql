-- One row per live pod of a Deployment. `refusal` is why it cannot be surged, or NULL if it can.
-- A surge takes pod-template-hash off the pod, so that its ReplicaSet makes a replacement.
WITH deployed AS (
    SELECT
        pod_id,
        label_set_id,
        pod_facts.is_ready,
        deployment.update_strategy,
        deployment.has_surge,
        list_contains([r.key FOR r IN replica_set.selector], 'pod-template-hash') AS is_held_by_hash,
        count(DISTINCT replica_set.uid) OVER (PARTITION BY deployment.uid) AS revisions
    FROM pod_facts
    JOIN pod_shapes USING (pod_id)
    JOIN owners AS replica_set ON replica_set.uid = pod_facts.owner_uid AND replica_set.kind = 'ReplicaSet'
    JOIN owners AS deployment ON deployment.uid = replica_set.owner_uid AND deployment.kind = 'Deployment'
    WHERE is_live
),

selecting AS (
    SELECT selector_id, 'a Service or a budget selects it by pod-template-hash' AS refusal
    FROM pod_selectors
    WHERE list_contains([r.key FOR r IN selector], 'pod-template-hash') AND selector_id IN (
        SELECT selector_id FROM service_selectors
        UNION ALL
        SELECT id_of(pod_selector([namespace], NULL, budgets.selector)) FROM budgets
    )
    UNION ALL
    SELECT selector_id, 'another controller would adopt it' FROM owner_selectors
),

refused AS (
    SELECT pod_id, refusal
    FROM selecting
    JOIN selector_label_sets USING (selector_id)
    JOIN deployed USING (label_set_id)
    UNION ALL
    SELECT pod_id, 'its claim ' || claim || ' takes a single writer'
    FROM pod_claims
    LEFT JOIN claims ON claims.namespace = pod_claims.namespace AND claims.name = claim
    WHERE is_replacement AND is_single_writer(access_modes)
    UNION ALL
    SELECT pod_id, 'the budget ' || budget || ' would allow no eviction even with one pod more'
    FROM pod_budgets
    JOIN budgets ON budgets.namespace = pod_budgets.namespace AND budgets.name = budget
    WHERE NOT has_status OR current_healthy < desired_healthy
)

SELECT
    pod_id,
    CASE
        WHEN update_strategy = 'Recreate' THEN 'its Deployment has the strategy Recreate'
        WHEN NOT is_held_by_hash THEN 'its ReplicaSet does not select by pod-template-hash'
        WHEN (SELECT list_contains(unrecorded, 'has_surge') FROM snapshot)
            THEN 'this snapshot lacks its maxSurge; export again'
        WHEN NOT has_surge THEN 'its Deployment has a maxSurge of 0'
        WHEN revisions > 1 THEN 'its Deployment runs several revisions'
        WHEN NOT is_ready THEN 'it is not Ready'
        ELSE first_refusal
    END AS refusal
FROM deployed
LEFT JOIN (SELECT pod_id, min(refusal) AS first_refusal FROM refused GROUP BY pod_id) USING (pod_id)
