-- One row per pod selector and label set that it matches.
-- Each selector is joined to label sets on its namespace and its rarest `In` requirement, and only
-- then tested whole. The empty namespace stands for all, and the empty key for any labels.
WITH label_sets AS (
    SELECT DISTINCT ON (label_set_id) label_set_id, namespace, labels FROM shapes
),

entries AS (
    SELECT
        label_set_id,
        namespace,
        unnest(map_keys(labels) || ['']) AS key,
        unnest(map_values(labels) || ['']) AS value
    FROM label_sets
),

postings AS (
    SELECT label_set_id, namespace AS scope, key, value FROM entries
    UNION ALL
    SELECT label_set_id, '', key, value
    FROM entries
    WHERE EXISTS (FROM pod_selectors WHERE namespace_selector IS NOT NULL)
),

scopes AS (
    SELECT selector_id, selector, unnest(if(namespace_selector IS NULL, namespaces, [''])) AS scope
    FROM pod_selectors
    WHERE selector IS NOT NULL
),

options AS (
    SELECT
        selector_id,
        scope,
        unnest(list_filter(selector, lambda r: r.operator = 'In') || [requirement('', 'In', [''])])
            AS anchor
    FROM scopes
),

probes AS (
    SELECT selector_id, scope, anchor.key, unnest(anchor.values) AS value FROM options
),

sizes AS (
    SELECT scope, key, value, count(*) AS label_sets FROM postings GROUP BY ALL
),

anchors AS (
    SELECT selector_id, scope, key
    FROM probes
    LEFT JOIN sizes USING (scope, key, value)
    GROUP BY selector_id, scope, key
    QUALIFY row_number() OVER (
        PARTITION BY selector_id, scope ORDER BY coalesce(sum(label_sets), 0), key
    ) = 1
),

candidates AS MATERIALIZED (
    SELECT DISTINCT selector_id, label_set_id
    FROM anchors
    JOIN probes USING (selector_id, scope, key)
    JOIN postings USING (scope, key, value)
)

SELECT selector_id, label_set_id
FROM candidates
JOIN pod_selectors USING (selector_id)
JOIN label_sets USING (label_set_id)
JOIN namespace_labels USING (namespace)
WHERE selector_matches(pod_selectors.selector, label_sets.labels)
    AND (list_contains(pod_selectors.namespaces, namespace)
        OR selector_matches(pod_selectors.namespace_selector, namespace_labels.labels))
