-- One row per shape, and per side: the pods that have it, or whose replacements will.
-- A shape is all that placement reads of a pod: its spec, its owner, and its label set, which is
-- its namespace and those labels that selectors read. Siblings share one.
WITH sides AS (
    SELECT
        pod_facts.pod_id,
        pods.namespace,
        pods.owner_uid,
        pods.spec_id,
        pods.replacement_spec_id,
        list_filter(map_entries(pods.labels), lambda l: list_contains(used.keys, l.key)) AS own,
        list_filter(map_entries(pods.replacement_labels), lambda l: list_contains(used.keys, l.key))
            AS replaced
    FROM pods
    JOIN pod_facts USING (uid)
    CROSS JOIN (SELECT coalesce(list(key), []) AS keys FROM selector_keys) AS used
),

siblings AS (
    SELECT * EXCLUDE (pod_id), list(pod_id) AS pod_ids FROM sides GROUP BY ALL
),

both_sides AS (
    SELECT false AS is_replacement, namespace, owner_uid, spec_id, list_sort(own) AS entries, pod_ids
    FROM siblings
    UNION ALL
    SELECT true, namespace, owner_uid, replacement_spec_id, list_sort(coalesce(replaced, own)), pod_ids
    FROM siblings
),

labelled AS (
    SELECT *, id_of({'namespace': namespace, 'labels': entries}) AS label_set_id FROM both_sides
)

SELECT
    id_of({'spec': spec_id, 'labels': label_set_id, 'owner': owner_uid}) AS shape_id,
    is_replacement,
    spec_id,
    label_set_id,
    namespace,
    owner_uid,
    map_from_entries(entries) AS labels,
    pod_ids
FROM labelled
