-- One row per namespace that is captured or has pods. Of the latter only the name label is known.
WITH names AS (
    SELECT name FROM namespaces
    UNION
    SELECT namespace FROM pods
)

SELECT
    names.name AS namespace,
    map_concat(
        coalesce(namespaces.labels, MAP {}), MAP {'kubernetes.io/metadata.name': names.name}
    ) AS labels,
    namespaces.name IS NOT NULL AS is_captured,
    coalesce(namespaces.is_deleting, false) AS is_deleting
FROM names
LEFT JOIN namespaces USING (name)
