-- One row per pod: its shape and label set, and those of its replacement.
WITH sides AS (
    SELECT unnest(pod_ids) AS pod_id, is_replacement, shape_id, label_set_id FROM shape_pods
)

SELECT
    pod_id,
    own.shape_id,
    own.label_set_id,
    replacement.shape_id AS replacement_shape_id,
    replacement.label_set_id AS replacement_label_set_id
FROM (FROM sides WHERE NOT is_replacement) AS own
JOIN (FROM sides WHERE is_replacement) AS replacement USING (pod_id)
