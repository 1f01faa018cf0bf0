-- One row per live pod: the narrow table that counting joins to.
SELECT pod_id, node_name, shape_id, label_set_id
FROM pod_facts
JOIN pod_shapes USING (pod_id)
WHERE is_live
