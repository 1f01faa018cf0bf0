-- One row per pod. `pod_id` counts from 0 in name order.
-- `workload` is Kind/name of the topmost owner. Where ReplicaSets are not captured, the Deployment
-- is read off the ReplicaSet's name.
-- `holds_room`: bound to a known node and not finished. `is_live`: and not terminating.
-- `is_waiting`: not yet bound, finished or terminating.
-- `is_static`: a kubelet runs it from a file of its own, and no scheduler placed it.
-- `is_critical`: by priority, or by the old critical-pod annotation, which `effective_priority` counts as
-- system-cluster-critical.
-- `is_own`: it belongs to a Job of resettle's chart, and so ends with the run that looks at it.
-- `is_placeholder`: it has a negative priority and runs only `pause`, so it holds room and is no workload.
WITH tops AS (
    SELECT uid, arg_max(ancestor_kind || '/' || ancestor_name, depth) AS workload
    FROM owner_chains
    GROUP BY uid
),

pausing AS (
    SELECT spec_id
    FROM (SELECT spec_id, unnest(images) AS image FROM pod_specs)
    GROUP BY spec_id
    HAVING bool_and(is_pause(image))
),

joined AS (
    SELECT
        (row_number() OVER (ORDER BY pods.namespace, pods.name, pods.uid) - 1)::INTEGER AS pod_id,
        pods.namespace,
        pods.name,
        pods.uid,
        pods.node_name,
        node_facts.node_id,
        pods.spec_id,
        pods.replacement_spec_id,
        pods.owner_kind,
        pods.owner_uid,
        CASE
            WHEN tops.workload IS NOT NULL THEN tops.workload
            WHEN pods.owner_kind = 'ReplicaSet' AND ends_with(pods.owner_name, '-' || pods.revision)
                THEN 'Deployment/' || left(pods.owner_name, -length(pods.revision) - 1)
            WHEN pods.owner_kind <> 'Node' THEN pods.owner_kind || '/' || pods.owner_name
            ELSE 'Pod/' || pods.name
        END AS workload,
        pods.phase,
        pods.is_ready,
        pods.phase IN ('Succeeded', 'Failed') AS is_finished,
        pods.deleted_at IS NOT NULL AS is_terminating,
        list_contains(pods.owner_kinds, 'DaemonSet') AS is_daemon,
        coalesce(pods.priority, priorities.value, 0) AS priority,
        map_contains(pods.annotations, 'kubernetes.io/config.mirror')
            OR coalesce(pods.annotations['kubernetes.io/config.source'] <> 'api', false)
            OR coalesce(pods.owner_kind = 'Node', false) AS is_static,
        map_contains(pods.annotations, 'scheduler.alpha.kubernetes.io/critical-pod') AS is_marked,
        pods.spec_id IN (FROM pausing) AS only_pauses,
        coalesce(pods.owner_kind = 'Job' AND pods.labels['app.kubernetes.io/name'] = 'resettle', false) AS is_own
    FROM pods
    JOIN pod_specs USING (spec_id)
    LEFT JOIN node_facts USING (node_name)
    LEFT JOIN tops ON tops.uid = pods.owner_uid
    LEFT JOIN priorities ON priorities.name = pod_specs.priority_class_name
)

SELECT
    * EXCLUDE (is_marked, is_static, only_pauses),
    node_id IS NOT NULL AND NOT is_finished AS holds_room,
    node_id IS NOT NULL AND NOT is_finished AND NOT is_terminating AS is_live,
    node_name IS NULL AND NOT is_finished AND NOT is_terminating AS is_waiting,
    priority >= 2000000000 OR is_marked AS is_critical,
    if(is_marked, greatest(priority, 2000000000), priority) AS effective_priority,
    is_static,
    only_pauses AND priority < 0 AND NOT is_daemon AND NOT is_static AS is_placeholder
FROM joined
