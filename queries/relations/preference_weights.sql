-- One row per preferred node affinity and node that matches some of it, with the summed weight.
WITH examples AS (
    SELECT preference_id, min(spec_id) AS spec_id
    FROM spec_facts
    WHERE preference_id IS NOT NULL
    GROUP BY preference_id
),

preferences AS (
    SELECT preference_id, unnest(preferred_node_affinity) AS preferred
    FROM examples
    JOIN pod_specs USING (spec_id)
)

SELECT preference_id, node_name, sum(preferred.weight)::BIGINT AS weight
FROM preferences
JOIN selection_nodes ON selection_nodes.selection_id = id_of([preferred.term])
GROUP BY ALL
