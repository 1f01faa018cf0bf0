-- One row per pod and fact that stands in the way of evicting it under any profile.
-- `reason` is the one that a plan gives. `is_about_replacement`: it does not apply where no
-- replacement is due.
WITH owned AS (
    SELECT
        pod_facts.pod_id,
        pod_facts.name,
        pod_facts.is_finished,
        pod_facts.is_terminating,
        pod_facts.is_ready,
        pods.owner_kind,
        pods.owner_uid,
        pods.owner_kind || '/' || pods.owner_name AS owner,
        pods.has_controller,
        pods.owner_group || '/' || pods.owner_kind IN (
            'apps/ReplicaSet', 'apps/StatefulSet', 'apps/DaemonSet', 'batch/Job', '/ReplicationController'
        ) AS is_built_in,
        list_has_any(controllers, [pods.owner_kind, pods.owner_kind || '.' || pods.owner_group])
            AS is_named,
        list_contains(snapshot.kinds, pods.owner_kind) AS is_kind_captured
    FROM pod_facts
    JOIN pods USING (uid)
    CROSS JOIN policy_settings
    CROSS JOIN snapshot
    WHERE pods.owner_kind IS NOT NULL
),

sizes AS (
    SELECT owner_uid, count(*) AS pods
    FROM owned
    WHERE NOT is_finished AND NOT is_terminating
    GROUP BY owner_uid
),

-- An OrderedReady StatefulSet makes a pod only when all with lower ordinals are Ready.
ordered AS (
    SELECT
        pod_id,
        owner,
        try_cast(regexp_extract(owned.name, '[0-9]+$') AS BIGINT) - owners.first_ordinal AS position,
        count(*) FILTER (is_ready AND NOT is_terminating) OVER (
            PARTITION BY owners.uid ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS ready_before
    FROM owned
    JOIN owners ON owners.uid = owned.owner_uid
    WHERE owners.is_ordered
),

of_owners AS (
    SELECT
        pod_id,
        CASE
            WHEN NOT is_built_in THEN NULL
            WHEN NOT has_controller THEN ['unknown', owner || ' owns it but does not control it',
                'let a controller manage the pod']
            WHEN owners.uid IS NULL AND is_kind_captured THEN ['unknown',
                'its owner ' || owner || ' is not in the snapshot, so no replacement may come',
                'delete the pod by hand if it is an orphan']
            WHEN owners.uid IS NULL AND owned.owner_kind = 'Job' THEN ['unknown',
                'Jobs were not captured, and an eviction might fail ' || owner, 'add Jobs to the dump']
            WHEN owners.is_deleting THEN ['rollout', owner || ' is being deleted', 'wait until it has gone']
            WHEN owners.kind = 'Job' AND owners.is_paused THEN ['rollout', owner || ' is suspended',
                'wait until it has stopped its pods']
            WHEN owners.has_replica_failure THEN ['no-place',
                owner || ' cannot create pods (ReplicaFailure)', 'mend the cause that its status gives']
            WHEN owners.job_failures_left <= 0 THEN ['protected', 'an eviction would fail ' || owner,
                'raise its backoffLimit, or ignore DisruptionTarget in its podFailurePolicy']
            WHEN owners.kind NOT IN ('Job', 'DaemonSet') AND sizes.pods > owners.replicas THEN ['rollout',
                owner || ' is scaling down, so no replacement would come', 'wait until it has']
        END AS refusal
    FROM owned
    LEFT JOIN owners ON owners.uid = owned.owner_uid
    LEFT JOIN sizes ON sizes.owner_uid = owned.owner_uid
),

of_specs AS (
    SELECT
        spec_id AS replacement_spec_id,
        unnest(list_filter([
            if(policy_schedulers.scheduler_name IS NULL, ['unknown',
                'its scheduler ' || spec.scheduler_name || ' is not modelled',
                'pass --scheduler-config, or if it places pods as the default one does, set '
                || 'resettle.schedulers: {' || spec.scheduler_name || ': default-scheduler}'], NULL),
            if(unmodelled IS NOT NULL, ['unknown',
                'its scheduler ' || spec.scheduler_name || ' is not modelled: ' || unmodelled,
                'move the pod by hand'], NULL),
            if(has_resource_claims, ['unknown', 'its replacement claims devices, which are not modelled',
                'move the pod by hand'], NULL),
            if(has_scheduling_gates, ['unknown', 'its replacement would start with a scheduling gate',
                'move the pod by hand'], NULL),
            if(len(inline_disks) > 0, ['unknown',
                'its replacement needs a volume that is not modelled (' || inline_disks[1] || ')',
                'move the pod by hand'], NULL),
            if(list_contains(unmodelled_volumes, 'ephemeral') AND NOT disposable_volumes.ephemeral, ['unknown',
                'it has a generic ephemeral volume, which would be lost and made anew',
                'set resettle.disposableVolumes.ephemeral'], NULL),
            if(priority_class_name IS NOT NULL AND priorities.name IS NULL
                AND list_contains(snapshot.kinds, 'PriorityClass'), ['no-place',
                'its replacement could not be created: the priority class ' || priority_class_name
                || ' is gone', 'create the priority class again'], NULL),
            if(runtime_class_name NOT IN (SELECT name FROM runtime_classes) AND runtime_class_name IS NOT NULL
                AND list_contains(snapshot.kinds, 'RuntimeClass'), ['no-place',
                'its replacement could not be created: the RuntimeClass ' || runtime_class_name
                || ' does not exist', 'create that RuntimeClass'], NULL),
            if(len(devices) > 0, ['unknown',
                'its replacement asks for ' || devices[1] || ', which device claims serve, and those are not modelled',
                'move the pod by hand'], NULL)
        ], lambda found: found IS NOT NULL)) AS refusal
    FROM (
        SELECT
            *,
            [v FOR v IN unmodelled_volumes IF v <> 'ephemeral'] AS inline_disks,
            [r FOR r IN map_keys(requests) IF list_contains(served, r) OR r ^@ 'deviceclass.resource.kubernetes.io/']
                AS devices
        FROM pod_specs
        CROSS JOIN (SELECT list(extended_resource) AS served FROM device_classes)
    ) AS spec
    CROSS JOIN policy_settings
    LEFT JOIN policy_schedulers USING (scheduler_name)
    LEFT JOIN priorities ON priorities.name = spec.priority_class_name
    CROSS JOIN snapshot
),

of_replacements AS (
    SELECT pod_id, 'owner' AS name, refusal FROM of_owners
    UNION ALL
    SELECT pod_id, 'spec', refusal
    FROM pod_facts
    JOIN of_specs USING (replacement_spec_id)
    UNION ALL
    SELECT pod_id, 'spec', if(
        storage_class IS NULL,
        ['no-place', 'the cluster has no storage class for its ephemeral volume ' || claim,
            'create that class, or name one that exists'],
        ['unknown', 'it cannot be told where its ephemeral volume would be made',
            'give that a storage class with volumeBindingMode: WaitForFirstConsumer']
    )
    FROM ephemeral_claims
    WHERE NOT is_made_where_it_lands
    UNION ALL
    SELECT pod_id, name, refusal FROM admission_refusals
    UNION ALL
    SELECT pod_id, name, refusal FROM node_need_refusals
    UNION ALL
    -- A rollout past its deadline will not end by itself, and loses nothing with an unready pod.
    SELECT pod_id, 'rollout', if(
        controller.is_past_deadline,
        ['rollout', workload || ' is in a rollout that is past its progress deadline',
            'mend its new pods, or roll it back'],
        ['rollout', workload || ' is in a rollout', 'wait until it has finished']
    )
    FROM rollouts
    JOIN pod_facts USING (pod_id)
    LEFT JOIN owners AS direct ON direct.uid = pod_facts.owner_uid
    LEFT JOIN owners AS controller ON controller.uid = direct.owner_uid
    WHERE is_ready OR controller.is_past_deadline IS NOT true
    UNION ALL
    SELECT pod_id, if(is_deployed, 'image', 'paused'), if(
        is_deployed,
        ['protected', 'its replacement would run the image ' || image || ', which it does not run now',
            'roll that image out, or put the template back'],
        ['rollout', workload || ' is paused before it has rolled out the image ' || image,
            'resume that rollout, or undo it']
    )
    FROM new_images
    JOIN pod_facts USING (pod_id)
    UNION ALL
    SELECT pod_id, 'ordinal', ['no-place',
        owner || ' would not replace it while a pod with a lower ordinal is not Ready', 'mend that pod']
    FROM ordered
    WHERE ready_before < position
    UNION ALL
    SELECT pod_id, 'namespace', ['no-place', 'its namespace is being deleted', 'wait until it has gone']
    FROM pod_facts
    JOIN namespace_labels USING (namespace)
    WHERE is_deleting
    UNION ALL
    SELECT pod_id, 'claim', CASE
        WHEN is_lost THEN ['no-place', 'its claim ' || claim || ' is lost or being deleted', 'mend the claim']
        ELSE ['unknown', 'its claim ' || claim || ' is not bound to a volume in the snapshot',
            'capture claims and volumes, or wait until it is bound']
    END
    FROM pod_claims
    WHERE is_replacement AND (is_lost OR NOT is_bound)
    UNION ALL
    SELECT DISTINCT pod_id, 'namespaces', ['unknown',
        'its pod affinity reads namespace labels, which were not captured', 'add namespaces to the dump']
    FROM affinity_terms
    JOIN pod_shapes ON pod_shapes.replacement_shape_id = affinity_terms.shape_id
    WHERE is_uncertain AND NOT is_anti AND weight IS NULL
),

of_evictions AS (
    SELECT pod_id, 'controller' AS name, ['unknown',
        'resettle does not know how its controller ' || owner || ' replaces pods',
        'if it simply makes another, set resettle.controllers: [' || owner_kind || ']'
    ] AS refusal
    FROM owned
    WHERE NOT is_built_in AND NOT is_named AND owner_kind <> 'Node' AND NOT is_finished
    UNION ALL
    SELECT pod_id, 'cooperation', ['unknown', min(if(
        is_in_gang,
        'it belongs to a gang, whose pods are scheduled together and may all depend on it',
        'it names evictionResponders, which the Eviction API would pass over'
    )), 'move the pod by hand']
    FROM pod_specs
    JOIN (
        SELECT pod_id, unnest([spec_id, replacement_spec_id]) AS spec_id FROM pod_facts WHERE NOT is_finished
    ) USING (spec_id)
    WHERE is_in_gang OR has_eviction_responders
    GROUP BY pod_id
    UNION ALL
    SELECT pod_id, 'several-budgets', ['budget',
        'the API refuses to evict a pod with several budgets: ' || string_agg(budget, ', ' ORDER BY budget),
        'narrow their selectors so that one covers the pod']
    FROM pod_budgets
    WHERE is_consulted
    GROUP BY pod_id
    HAVING count(*) > 1
    UNION ALL
    SELECT
        pod_id,
        if(never_allows, 'budget-of-zero', 'budget-used-up'),
        [
            'budget',
            'the budget ' || budget || if(never_allows, ' never allows a disruption', ' allows no disruption now'),
            CASE
                WHEN stranger IS NOT NULL THEN 'give it a count as minAvailable, or narrow its selector: '
                    || 'it cannot be counted while it selects ' || stranger
                WHEN NOT is_ready THEN 'set its unhealthyPodEvictionPolicy to AlwaysAllow, as this pod is not Ready'
                WHEN NOT never_allows THEN 'mend its unready pods'
                WHEN as_integer(min_available) = expected_pods
                    AND owner_kind IN ('ReplicaSet', 'StatefulSet', 'ReplicationController')
                    THEN 'loosen it, or add a replica'
                ELSE 'loosen it'
            END
        ]
    FROM pod_budgets
    JOIN (SELECT pod_id, is_ready, owner_kind FROM pod_facts) USING (pod_id)
    JOIN (SELECT namespace, name AS budget, min_available, expected_pods FROM budgets) USING (namespace, budget)
    LEFT JOIN (
        SELECT namespace, budget, min(workload) AS stranger FROM uncounted_budgets WHERE NOT is_bare GROUP BY ALL
    ) USING (namespace, budget)
    WHERE is_charged AND disruptions_allowed <= 0
)

SELECT
    pod_id,
    name AS check_name,
    given.refusal[1] AS reason,
    given.refusal[2] AS message,
    given.refusal[3] AS remedy,
    is_about_replacement
FROM (
    SELECT *, true AS is_about_replacement FROM of_replacements
    UNION ALL
    SELECT *, false FROM of_evictions
) AS given
JOIN (SELECT pod_id, is_finished FROM pod_facts) USING (pod_id)
WHERE given.refusal IS NOT NULL AND NOT (is_finished AND is_about_replacement)
