-- One row per shape and pod affinity or anti-affinity term. `weight` is NULL for a required one.
-- `selector_id` is what the term means. `incoming_selector_id` is what the scheduler makes of it
-- while it places the term's own pod: it then also tests the namespaceSelector against no labels,
-- so that one made only of NotIn and DoesNotExist selects every namespace.
-- `is_uncertain`: it reads namespace labels that were not captured. It is then widened to every
-- namespace, which is the safe reading for a fit, and yields no finding.
WITH given AS (
    SELECT shape_id, namespace, unnest(pod_affinity) AS term
    FROM shapes
    JOIN pod_specs USING (spec_id)
),

scoped AS (
    SELECT
        shape_id,
        term,
        if(len(term.namespaces) = 0 AND term.namespace_selector IS NULL, [namespace], term.namespaces)
            AS namespaces,
        coalesce(
            len(list_filter(term.namespace_selector, lambda r: r.key <> 'kubernetes.io/metadata.name')) > 0
            AND EXISTS (FROM namespace_labels WHERE NOT is_captured),
            false
        ) AS is_uncertain,
        selector_matches(term.namespace_selector, MAP {'': ''}) AS matches_no_labels
    FROM given
),

selecting AS (
    SELECT
        *,
        pod_selector(namespaces, if(is_uncertain, [], term.namespace_selector), term.selector)
            AS pod_selector,
        pod_selector(
            namespaces,
            if(is_uncertain OR matches_no_labels, [], term.namespace_selector),
            term.selector
        ) AS incoming_pod_selector
    FROM scoped
)

SELECT
    shape_id,
    id_of({'key': term.topology_key, 'pods': pod_selector, 'anti': term.is_anti, 'weight': term.weight})
        AS term_id,
    term.is_anti,
    term.weight,
    term.topology_key,
    is_uncertain,
    pod_selector,
    id_of(pod_selector) AS selector_id,
    incoming_pod_selector,
    id_of(incoming_pod_selector) AS incoming_selector_id
FROM selecting
