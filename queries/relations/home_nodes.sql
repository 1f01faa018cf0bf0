-- One row per service affinity strategy and node that has all of its affinityLabels.
-- Nodes with the same values share a `home_id`.
WITH valued AS (
    SELECT
        strategy_id,
        node_name,
        list_transform(affinity_labels, lambda key: key || '=' || labels[key]) AS entries
    FROM policy_service_affinity
    CROSS JOIN node_facts
    WHERE len(affinity_labels) > 0 AND list_has_all(map_keys(labels), affinity_labels)
)

SELECT strategy_id, node_name, id_of(entries) AS home_id, array_to_string(entries, ',') AS home
FROM valued
