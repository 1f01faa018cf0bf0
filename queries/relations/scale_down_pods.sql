-- One row per live pod that the autoscaler of its node heeds. Cluster Autoscaler passes over those
-- below its --expendable-pods-priority-cutoff, which is taken to be the default, -10.
-- `must_move`: it needs a place elsewhere before the node can go.
SELECT pod_id, node_name, autoscaler, NOT is_daemon AND NOT is_static AS must_move
FROM pod_facts
LEFT JOIN group_nodes USING (node_name)
LEFT JOIN node_groups ON node_groups.name = node_group
WHERE is_live AND (priority >= -10 OR autoscaler IS DISTINCT FROM 'cluster-autoscaler')
