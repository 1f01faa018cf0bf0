-- One row per workload: a topmost owner, or a pod that has none.
-- Finished, terminating and static pods are not counted.
--
-- Key: namespace, workload
-- namespace: Its namespace.
-- workload: Kind/name.
-- kind: Deployment, StatefulSet, DaemonSet, CronJob, Pod and so on.
-- desired_pods: Its spec.replicas. NULL where it has none, or was not captured.
-- pods: Its pods.
-- ready_pods: Those that are Ready.
-- unscheduled_pods: Those that wait for a node.
-- nodes: How many nodes its pods are on.
-- zones: How many zones its pods are in.
-- requested_cpu_millicores: By all its pods.
-- requested_memory_bytes: By all its pods.
-- is_in_rollout: Its controller is replacing its pods.
-- labels: Those that all its pods bear.
WITH members AS (
    SELECT
        pod_facts.namespace,
        pod_facts.workload,
        pod_facts.node_name,
        pod_facts.is_ready,
        node_zones.zone,
        pods.labels,
        pods.cpu_millicores,
        pods.memory_bytes,
        rollouts.pod_id IS NOT NULL AS is_in_rollout
    FROM pod_facts
    JOIN pods USING (uid)
    LEFT JOIN node_zones ON node_zones.node_name = pod_facts.node_name
    LEFT JOIN rollouts USING (pod_id)
    WHERE NOT is_finished AND NOT is_terminating AND NOT is_static AND NOT is_placeholder
),

counted AS (
    SELECT
        namespace,
        workload,
        count(*) AS pods,
        count(*) FILTER (is_ready) AS ready_pods,
        count(*) FILTER (node_name IS NULL) AS unscheduled_pods,
        count(DISTINCT node_name) AS nodes,
        count(DISTINCT zone) AS zones,
        least(sum(cpu_millicores), 9223372036854775807)::BIGINT AS cpu_millicores,
        least(sum(memory_bytes), 9223372036854775807)::BIGINT AS memory_bytes,
        bool_or(is_in_rollout) AS is_in_rollout
    FROM members
    GROUP BY ALL
),

shared AS (
    SELECT namespace, workload, map_from_entries(list(label ORDER BY label)) AS labels
    FROM (
        SELECT namespace, workload, label, count(*) AS pods
        FROM (SELECT namespace, workload, unnest(map_entries(labels)) AS label FROM members)
        GROUP BY ALL
    )
    SEMI JOIN counted USING (namespace, workload, pods)
    GROUP BY ALL
),

declared AS (
    SELECT namespace, kind || '/' || name AS workload, max(replicas) AS desired_pods
    FROM owners
    WHERE owner_kind IS NULL
    GROUP BY ALL
)

SELECT
    namespace,
    workload,
    split_part(workload, '/', 1) AS kind,
    desired_pods,
    coalesce(pods, 0) AS pods,
    coalesce(ready_pods, 0) AS ready_pods,
    coalesce(unscheduled_pods, 0) AS unscheduled_pods,
    coalesce(nodes, 0) AS nodes,
    coalesce(zones, 0) AS zones,
    coalesce(cpu_millicores, 0) AS requested_cpu_millicores,
    coalesce(memory_bytes, 0) AS requested_memory_bytes,
    coalesce(is_in_rollout, false) AS is_in_rollout,
    coalesce(labels, MAP {}) AS labels
FROM counted
FULL JOIN declared USING (namespace, workload)
LEFT JOIN shared USING (namespace, workload)
ORDER BY namespace, workload
