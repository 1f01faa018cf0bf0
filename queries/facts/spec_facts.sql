-- One row per pod spec, with ids for the parts that many specs share. Nodes are matched against
-- those ids, never against pods or workloads.
WITH parts AS (
    SELECT
        spec_id,
        node_terms(node_selector, required_node_affinity) AS terms,
        tolerations,
        preferred_node_affinity
    FROM pod_specs
),

distinct_parts AS (
    SELECT
        terms,
        tolerations,
        preferred_node_affinity,
        id_of(terms) AS selection_id,
        id_of(tolerations) AS tolerations_id,
        if(len(preferred_node_affinity) > 0, id_of(preferred_node_affinity), NULL) AS preference_id,
        list(spec_id) AS spec_ids
    FROM parts
    GROUP BY terms, tolerations, preferred_node_affinity
)

SELECT
    unnest(spec_ids) AS spec_id,
    selection_id,
    tolerations_id,
    preference_id,
    id_of([selection_id, tolerations_id]) AS eligibility_id
FROM distinct_parts
