-- One row per pod spec whose node selector or node affinity speaks of a kind of capacity or a pool.
SELECT DISTINCT spec_id
FROM (
    SELECT spec_id, unnest(flatten([
        term.expressions
        FOR term IN node_terms(node_selector, required_node_affinity)
            || [each.term FOR each IN preferred_node_affinity]
    ])) AS asked
    FROM pod_specs
)
WHERE regexp_matches(
    lower(asked.key || ' ' || coalesce(array_to_string(asked.values, ' '), '')),
    'spot|preemptible|capacity-?type|lifecycle|provisioning|pool|nodegroup|instancegroup'
)
