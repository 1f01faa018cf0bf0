-- One row per list of tolerations, node, and taint of that node that the list does not tolerate.
WITH examples AS (
    SELECT tolerations_id, min(spec_id) AS spec_id FROM spec_facts GROUP BY tolerations_id
),

refused AS MATERIALIZED (
    SELECT examples.tolerations_id, taints.taint
    FROM examples
    JOIN pod_specs USING (spec_id)
    CROSS JOIN (SELECT DISTINCT taint FROM node_taints) AS taints
    WHERE NOT tolerates(pod_specs.tolerations, taints.taint)
)

SELECT
    tolerations_id,
    node_name,
    taint,
    is_cordon,
    taint.effect IN ('NoSchedule', 'NoExecute') AS is_filter
FROM refused
JOIN node_taints USING (taint)
