-- One row per node and label.
SELECT
    name AS node_name,
    unnest(map_keys(labels)) AS key,
    unnest(map_values(labels)) AS value
FROM nodes
