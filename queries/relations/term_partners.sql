-- One row per live pod and affinity or anti-affinity term of it: how many other live pods in its
-- domain the term matches. `domain` is NULL on a node without the topology key.
WITH terms AS (
    SELECT DISTINCT term_id, selector_id, topology_key FROM affinity_terms WHERE NOT is_uncertain
),

matched AS MATERIALIZED (
    SELECT term_id, topology_key, pod_id, node_name
    FROM terms
    JOIN selector_label_sets USING (selector_id)
    JOIN live_placements USING (label_set_id)
),

counts AS (
    SELECT term_id, node_labels.value AS domain, count(*) AS pods
    FROM matched
    JOIN node_labels
        ON node_labels.node_name = matched.node_name AND node_labels.key = matched.topology_key
    GROUP BY ALL
),

totals AS (
    SELECT term_id, sum(pods) AS pods FROM counts GROUP BY term_id
),

carried AS MATERIALIZED (
    SELECT DISTINCT
        pod_id, label_set_id, node_name, term_id, selector_id, topology_key, is_anti,
        weight IS NULL AS is_required
    FROM affinity_terms
    JOIN live_placements USING (shape_id)
    WHERE NOT is_uncertain
),

located AS (
    SELECT carried.*, node_labels.value AS domain, own.selector_id IS NOT NULL AS matches_itself
    FROM carried
    LEFT JOIN node_labels
        ON node_labels.node_name = carried.node_name AND node_labels.key = carried.topology_key
    LEFT JOIN selector_label_sets AS own USING (selector_id, label_set_id)
)

SELECT
    pod_id,
    term_id,
    selector_id,
    is_anti,
    is_required,
    topology_key,
    domain,
    matches_itself,
    coalesce(counts.pods - matches_itself::INTEGER, 0) AS partners,
    (coalesce(totals.pods, 0) - coalesce(counts.pods, 0))::BIGINT AS partners_elsewhere
FROM located
LEFT JOIN counts USING (term_id, domain)
LEFT JOIN totals USING (term_id)
