-- One row per profile and opt-out of a daemon or static pod. No plan moves such a pod, so it is lost with its node.
SELECT profile, node_name, namespace, name, workload, message
FROM pod_protections
JOIN pod_facts USING (pod_id)
WHERE protection = 'OptOut' AND NOT starts_with(message, 'its node') AND is_live AND (is_daemon OR is_static)
