-- One row per shape and spread constraint: declared, or asked of a Service's pods by the policy.
-- Shapes whose constraints count the same pods on the same nodes share a `group_id`.
-- A `pool_id` is the nodes that count: those with every key of the shape's constraints of that
-- strictness, that match its node affinity (by default), and whose taints it tolerates (on request).
WITH of_services AS (
    SELECT DISTINCT
        shapes.shape_id,
        shapes.namespace,
        'service' AS source,
        policy.strategy_id,
        unnest(policy.anti_affinity_labels) AS topology_key,
        1 AS max_skew,
        'ScheduleAnyway' AS when_unsatisfiable,
        1 AS min_domains,
        'Honor' AS node_affinity_policy,
        'Honor' AS node_taints_policy,
        service_selectors.pod_selector
    FROM policy_service_affinity AS policy
    CROSS JOIN service_selectors
    JOIN selector_label_sets USING (selector_id)
    JOIN shapes USING (label_set_id)
),

pooled AS (
    SELECT
        given.* EXCLUDE (node_affinity_policy, node_taints_policy),
        id_of(given.pod_selector) AS selector_id,
        if(node_affinity_policy = 'Honor', spec_facts.selection_id, NULL) AS selection_id,
        if(node_taints_policy = 'Honor', spec_facts.tolerations_id, NULL) AS tolerations_id,
        if(
            source = 'pod',
            list_sort(list(topology_key) OVER (PARTITION BY shape_id, source, when_unsatisfiable)),
            [topology_key]
        ) AS pool_keys
    FROM (FROM declared_spreads UNION ALL BY NAME FROM of_services) AS given
    JOIN shapes USING (shape_id)
    JOIN spec_facts USING (spec_id)
),

identified AS (
    SELECT *, id_of({'a': selection_id, 'b': tolerations_id, 'c': pool_keys}) AS pool_id FROM pooled
)

SELECT
    *,
    id_of({
        'source': [source, when_unsatisfiable, topology_key],
        'counts': [strategy_id, selector_id, pool_id, max_skew, min_domains]
    }) AS group_id
FROM identified
