-- One row per image that a pod spec names and node that holds it. The scheduler adds `:latest` to a
-- name without a tag, and otherwise compares the strings.
WITH named AS (
    SELECT DISTINCT unnest(images) AS image FROM pod_specs
),

held AS (
    SELECT name AS node_name, unnest(images) AS held FROM nodes
)

SELECT image, node_name, held.size_bytes
FROM named
JOIN held ON held.name = if(regexp_matches(image, ':[^/]*$'), image, image || ':latest')
