-- One row per workload and zone in which it has a pod.
-- Finished, terminating and static pods are not counted.
--
-- Key: namespace, workload, zone
-- namespace: The workload's namespace.
-- workload: Kind/name.
-- zone: NULL for nodes without a zone label.
-- pods: Its pods in the zone.
-- ready_pods: Those that are Ready.
-- nodes: How many nodes they are on.
SELECT
    namespace,
    workload,
    zone,
    count(*) AS pods,
    count(*) FILTER (is_ready) AS ready_pods,
    count(DISTINCT node_name) AS nodes
FROM pod_facts
JOIN node_zones USING (node_name)
WHERE is_live AND NOT is_static AND NOT is_placeholder
GROUP BY ALL
ORDER BY namespace, workload, zone
