-- One row per distinct list of node selector terms, whoever asks for it.
WITH examples AS (
    SELECT selection_id, min(spec_id) AS spec_id FROM spec_facts GROUP BY selection_id
),

asked AS (
    SELECT node_terms(node_selector, required_node_affinity) AS terms
    FROM examples
    JOIN pod_specs USING (spec_id)
    UNION ALL
    SELECT [unnest(preferred_node_affinity).term] FROM pod_specs
    UNION ALL
    SELECT terms FROM volume_terms
    UNION ALL
    SELECT added_affinity FROM policy_schedulers WHERE added_affinity IS NOT NULL
    UNION ALL
    SELECT [node_term(node_selector)] FROM policy_evictors
)

SELECT id_of(terms) AS selection_id, terms FROM (SELECT DISTINCT terms FROM asked)
