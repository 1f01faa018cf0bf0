-- One row per node of an autoscaler and thing that forbids it to remove the node, however full that is.
-- The rules are those of each autoscaler's source, with its flags at their defaults.
WITH heeded AS (
    SELECT
        pod_id, scale_down_pods.node_name, autoscaler, must_move, pods.namespace, pods.annotations,
        pods.owner_kind, pods.owner_name, pods.owner_uid, has_controller, pods.is_ready, is_daemon, is_static,
        tolerations, local_volumes,
        seconds_between(created_at, taken_at) AS age,
        seconds_between(started_at, taken_at) AS run_time,
        annotations['karpenter.sh/do-not-disrupt'] AS do_not_disrupt,
        coalesce(annotations['cluster-autoscaler.kubernetes.io/safe-to-evict'], '') AS safe_to_evict
    FROM scale_down_pods
    JOIN pod_facts USING (pod_id)
    JOIN pods USING (uid)
    JOIN pod_specs ON pod_specs.spec_id = pods.spec_id
    CROSS JOIN snapshot
    WHERE autoscaler IS NOT NULL
),

-- Karpenter heeds the mark on daemon and static pods too. A duration counts from the pod's start.
marked AS (
    SELECT pod_id, node_name
    FROM heeded
    WHERE autoscaler = 'karpenter' AND (do_not_disrupt = 'true' OR coalesce(run_time, 0) < list_sum([
        try_cast(rtrim(part, 'hms') AS DOUBLE) * MAP {'h': 3600, 'm': 60, 's': 1}[ltrim(part, '0123456789.')]
        FOR part IN regexp_extract_all(do_not_disrupt, '[0-9.]+[hms]+')
    ]))
),

-- Those of which Cluster Autoscaler asks more. It lets a kube-system pod with no budget go after an hour.
doubted AS (
    SELECT
        *,
        namespace = 'kube-system' AND pod_id NOT IN (SELECT pod_id FROM pod_budgets) AS is_system,
        has_controller AND owner_kind IN ('ReplicaSet', 'StatefulSet', 'Job', 'ReplicationController')
            AS is_replicated,
        [
            volume.name FOR volume IN local_volumes IF volume.kind <> 'memory' AND NOT list_contains(string_split(
                coalesce(annotations['cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes'], ''), ','
            ), volume.name)
        ] AS blocking_volumes
    FROM heeded
    WHERE autoscaler = 'cluster-autoscaler' AND must_move AND safe_to_evict NOT IN ('true', 'on-completion')
),

budgeted AS (
    SELECT pod_id, node_name, autoscaler, budget, pod_budgets.disruptions_allowed, is_ready,
        unhealthy_pod_eviction_policy = 'AlwaysAllow' AS lets_unready_go,
        count(*) OVER (PARTITION BY pod_id) AS budgets
    FROM heeded
    JOIN pod_budgets USING (pod_id, namespace)
    JOIN budgets ON budgets.namespace = heeded.namespace AND budgets.name = budget
    WHERE if(
        autoscaler = 'karpenter',
        NOT is_static AND NOT tolerates(tolerations, {'key': 'karpenter.sh/disrupted', 'value': '', 'effect': 'NoSchedule'}),
        -- The eviction itself is refused, whatever the annotation says.
        must_move AND safe_to_evict <> 'on-completion'
    )
),

of_pods AS (
    SELECT pod_id, node_name, 'do-not-disrupt' AS reason, 'it is marked karpenter.sh/do-not-disrupt' AS message,
        'take the annotation off, or give it a duration' AS remedy
    FROM marked
    UNION ALL
    SELECT pod_id, node_name, 'budget', 'the budget ' || min(budget) || ' allows no disruption',
        'add a replica, or loosen the budget'
    FROM budgeted
    WHERE disruptions_allowed < 1 AND (autoscaler <> 'karpenter' OR is_ready OR NOT lets_unready_go)
    GROUP BY pod_id, node_name
    UNION ALL
    SELECT pod_id, node_name, 'overlapping-budgets',
        'no eviction passes, since several budgets select it: ' || string_agg(budget, ', ' ORDER BY budget),
        'let only one budget select it'
    FROM budgeted
    WHERE budgets > 1
    GROUP BY pod_id, node_name
    UNION ALL
    SELECT pod_id, node_name, 'not-safe-to-evict',
        'it is marked cluster-autoscaler.kubernetes.io/safe-to-evict: ' || safe_to_evict,
        if(safe_to_evict = 'false', 'take the annotation off', 'wait until it has finished')
    FROM heeded
    WHERE autoscaler = 'cluster-autoscaler' AND must_move AND (
        safe_to_evict = 'on-completion'
        OR (safe_to_evict = 'false' AND pod_id NOT IN (SELECT pod_id FROM doubted WHERE is_system AND age > 3600))
    )
    UNION ALL
    SELECT pod_id, node_name, 'not-replicated',
        if(has_controller, 'its controller, a ' || owner_kind || ', is of no kind that Cluster Autoscaler knows',
            'it has no controller'),
        'annotate it cluster-autoscaler.kubernetes.io/safe-to-evict: "true", if it may be evicted'
    FROM doubted
    WHERE NOT is_replicated
    UNION ALL
    SELECT pod_id, node_name, 'system-pod',
        'it is in kube-system, has no budget, and is under an hour old', 'give it a disruption budget, or wait'
    FROM doubted
    WHERE is_system AND coalesce(age <= 3600, true)
    UNION ALL
    SELECT pod_id, node_name, 'local-storage',
        'it has local storage (emptyDir or hostPath): ' || array_to_string(blocking_volumes, ', '),
        'if the data may be lost, list the volumes in the annotation '
            || 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes'
    FROM doubted
    WHERE len(blocking_volumes) > 0 AND NOT (is_system AND coalesce(age > 3600, false))
    UNION ALL
    SELECT pod_id, node_name, 'owner-missing', 'its ' || owner_kind || ' ' || owner_name || ' does not exist',
        'delete the pod'
    FROM heeded
    CROSS JOIN snapshot
    WHERE autoscaler = 'cluster-autoscaler' AND has_controller AND list_contains(kinds, owner_kind)
        AND owner_kind IN ('ReplicaSet', 'Job', 'ReplicationController', 'DaemonSet')
        AND NOT EXISTS (
            FROM owners WHERE (owners.kind, owners.namespace, owners.name)
                = (heeded.owner_kind, heeded.namespace, heeded.owner_name)
        )
),

-- With a schedule, a budget holds only for a while.
pools AS (
    SELECT
        node_name, node_pools.*,
        used.node_name IS NOT NULL AS is_in_use,
        len([
            b FOR b IN budgets IF b.nodes IN ('0', '0%') AND coalesce(b.schedule, '') = '' AND (
                coalesce(len(b.reasons), 0) = 0 OR list_contains(b.reasons, if(is_in_use, 'Underutilized', 'Empty'))
            )
        ]) > 0 AS is_frozen
    FROM scale_down_nodes
    JOIN node_pools ON node_pools.name = node_group
    LEFT JOIN (SELECT DISTINCT node_name FROM heeded WHERE must_move) AS used USING (node_name)
    WHERE autoscaler = 'karpenter'
),

of_nodes AS (
    SELECT node_name, if(autoscaler = 'karpenter', 'do-not-disrupt', 'scale-down-disabled') AS reason,
        'the node is marked ' || mark AS message, 'take the annotation off the node' AS remedy
    FROM (
        SELECT *, if(
            autoscaler = 'karpenter', 'karpenter.sh/do-not-disrupt', 'cluster-autoscaler.kubernetes.io/scale-down-disabled'
        ) AS mark
        FROM scale_down_nodes
    )
    JOIN nodes ON nodes.name = node_name
    WHERE annotations[mark] = 'true'
    UNION ALL
    SELECT node_name, 'min-size', 'the group ' || node_group || ' is at its minimum of ' || min_nodes,
        'lower the group''s minSize'
    FROM scale_down_nodes
    JOIN node_groups ON node_groups.name = node_group
    WHERE node_groups.autoscaler = 'cluster-autoscaler' AND node_groups.nodes <= min_nodes
    UNION ALL
    SELECT node_name, 'static-pool', 'the NodePool ' || name || ' has a fixed number of replicas',
        'lower the NodePool''s replicas'
    FROM pools
    WHERE replicas IS NOT NULL
    UNION ALL
    SELECT node_name, 'consolidation-off', 'the NodePool ' || name || ' has consolidateAfter: Never',
        'give consolidateAfter a duration'
    FROM pools
    WHERE replicas IS NULL AND consolidate_after = 'Never'
    UNION ALL
    SELECT node_name, 'when-empty', 'the NodePool ' || name || ' removes only empty nodes',
        'set consolidationPolicy: WhenEmptyOrUnderutilized, or drain the node'
    FROM pools
    WHERE replicas IS NULL AND consolidation_policy = 'WhenEmpty' AND is_in_use
    UNION ALL
    SELECT node_name, 'pool-budget', 'a disruption budget of the NodePool ' || name || ' allows no node to go',
        'raise its nodes above 0'
    FROM pools
    WHERE replicas IS NULL AND is_frozen
)

FROM of_pods UNION ALL BY NAME FROM of_nodes
