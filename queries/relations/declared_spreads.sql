-- One row per shape and spread constraint that its spec carries (`source` is 'pod') or that the
-- policy offers it ('policy'). matchLabelKeys is merged into the selector. A selector that is then
-- NULL or empty counts no pods. An offered constraint without a selector takes the owner's.
WITH offered AS (
    SELECT strategy_id, unnest(constraints) AS offer FROM policy_namespace_spread
),

given AS (
    SELECT
        shape_id, namespace, labels, 'pod' AS source, NULL::BIGINT AS strategy_id,
        unnest(spread_constraints) AS given, NULL AS owner_selector
    FROM shapes
    JOIN pod_specs USING (spec_id)
    UNION ALL
    SELECT
        shapes.shape_id, shapes.namespace, shapes.labels, 'policy', offered.strategy_id,
        offer."constraint", owners.selector
    FROM offered
    JOIN shapes ON shapes.namespace = offer.namespace
    JOIN pod_specs USING (spec_id)
    LEFT JOIN owners ON owners.uid = shapes.owner_uid AND owners.kind <> 'DaemonSet'
    WHERE len(pod_specs.spread_constraints) = 0
        AND selector_matches(coalesce(offer."constraint".selector, owners.selector), shapes.labels)
),

merged AS (
    SELECT
        * EXCLUDE (labels, owner_selector),
        if(
            coalesce(given.selector, owner_selector) IS NULL,
            NULL,
            list_sort(list_distinct(coalesce(given.selector, owner_selector) || list_transform(
                list_filter(given.match_label_keys, lambda k: map_contains(labels, k)),
                lambda k: requirement(k, 'In', [labels[k]])
            )))
        ) AS selector
    FROM given
)

SELECT
    shape_id,
    namespace,
    source,
    strategy_id,
    given.topology_key,
    given.max_skew,
    given.when_unsatisfiable,
    given.min_domains,
    given.node_affinity_policy,
    given.node_taints_policy,
    coalesce(len(selector) = 0, false) AS has_empty_selector,
    pod_selector([namespace], NULL, if(len(selector) > 0, selector, NULL)) AS pod_selector
FROM merged
