-- One row per set of replicas: the live pods of a workload, or of each part where an operator owns
-- several. Daemon pods, placeholders, Jobs' pods and pods with no owner are no replicas.
-- `part` is the UID of that part, and empty for a Deployment, whose ReplicaSets may be all that was captured.
-- `node_name` and `zone` are set where all the pods are in one, and `ready_node` and `ready_zone`
-- where all the Ready ones are.
WITH replicas AS (
    SELECT
        pod_facts.namespace,
        workload,
        if(
            starts_with(workload, 'Deployment/'),
            '',
            coalesce(if(direct.kind = 'ReplicaSet', direct.owner_uid, NULL), pod_facts.owner_uid)
        ) AS part,
        pod_id,
        is_ready,
        replacement_spec_id,
        node_name,
        coalesce(zone, '') AS place
    FROM pod_facts
    JOIN node_zones USING (node_name)
    LEFT JOIN owners AS direct ON direct.uid = pod_facts.owner_uid
    WHERE is_live AND NOT is_daemon AND NOT is_placeholder AND pod_facts.owner_kind NOT IN ('Job', 'Node')
)

SELECT
    namespace,
    workload,
    part,
    list(pod_id) AS pod_ids,
    count(*) AS pods,
    count(*) FILTER (is_ready) AS ready_pods,
    arg_max(replacement_spec_id, pod_id) AS spec_id,
    if(min(node_name) = max(node_name), min(node_name), NULL) AS node_name,
    if(min(place) = max(place), nullif(min(place), ''), NULL) AS zone,
    if(
        min(replicas.node_name) FILTER (is_ready) = max(replicas.node_name) FILTER (is_ready),
        min(replicas.node_name) FILTER (is_ready),
        NULL
    ) AS ready_node,
    if(
        min(place) FILTER (is_ready) = max(place) FILTER (is_ready), nullif(min(place) FILTER (is_ready), ''), NULL
    ) AS ready_zone
FROM replicas
GROUP BY namespace, workload, part
