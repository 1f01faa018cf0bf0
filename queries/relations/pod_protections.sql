-- One row per profile, pod, and protection that keeps the profile from evicting the pod.
-- The descheduler's `evict` annotation lifts those that are marked as waivable.
WITH opt_outs AS (
    SELECT
        pods.uid,
        unnest(map_keys(pods.annotations)) AS key,
        unnest(map_values(pods.annotations)) AS value
    FROM pods
),

siblings AS (
    SELECT owner_uid, count(*) AS pods FROM pod_facts WHERE owner_uid IS NOT NULL GROUP BY owner_uid
),

stored_locally AS (
    SELECT
        uid,
        string_agg(name || coalesce(' at ' || nullif(array_to_string(mount_paths, ' and '), ''), ''), ', ' ORDER BY name)
            AS volumes,
        CASE
            WHEN NOT bool_and(is_empty_dir) THEN 'add PodsWithLocalStorage to podProtections.defaultDisabled'
            WHEN bool_and(is_scratch) THEN 'set resettle.disposableVolumes: {scratch: true, annotated: true}'
            ELSE if(bool_or(mount_paths IS NULL), 'export the cluster again, as this snapshot lacks mount paths; or, ', '')
                || 'if nothing worth keeping is in the volume' || if(count(*) = 1, ' ', 's ') || volumes || ', name '
                || if(count(*) = 1, 'it', 'them') || ' under resettle.disposableVolumes.names' || if(
                    bool_and(disposable_volumes.annotated),
                    ' or in the pod''s annotation cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes', ''
                )
        END AS volumes_remedy
    FROM pod_local_volumes
    CROSS JOIN policy_settings
    WHERE NOT is_disposable
    GROUP BY uid
),

-- What holds whatever the profile says. Autoscalers' opt-outs guard work that is still running.
always AS (
    SELECT uid, 'Terminating' AS protection, 'it is already terminating' AS message
    FROM pod_facts
    WHERE is_terminating
    UNION ALL
    SELECT uid, 'MirrorPods', 'it is a static pod, which only its kubelet manages'
    FROM pod_facts
    WHERE is_static
    UNION ALL
    SELECT uid, 'OwnerlessPods', 'it has no owner, so nothing would replace it'
    FROM pod_facts
    WHERE owner_kind IS NULL AND phase <> 'Failed'
    UNION ALL
    SELECT uid, 'NodeNotReady', 'its node is not Ready, so it could not finish terminating'
    FROM pod_facts
    JOIN node_facts USING (node_id)
    WHERE NOT node_facts.is_ready AND NOT pod_facts.is_finished
    UNION ALL
    SELECT uid, 'Drain', 'a drain has cordoned its node'
    FROM pod_facts
    JOIN node_facts USING (node_name)
    ANTI JOIN emptied_nodes USING (node_name)
    WHERE is_live AND is_unschedulable AND labels['resettle.io/cordoned'] = 'drain'
    UNION ALL
    SELECT uid, 'OptOut', 'it is marked ' || key
    FROM opt_outs
    JOIN pod_facts USING (uid)
    CROSS JOIN policy_settings
    WHERE NOT is_finished
        AND NOT list_contains(ignored_opt_outs, key)
        AND ((key = 'karpenter.sh/do-not-disrupt' AND lower(value) <> 'false')
            OR (key = 'cluster-autoscaler.kubernetes.io/safe-to-evict' AND lower(value) = 'false'))
    UNION ALL
    SELECT pod_facts.uid, 'OptOut', 'its node is marked karpenter.sh/do-not-disrupt'
    FROM pod_facts
    JOIN nodes ON nodes.name = pod_facts.node_name
    CROSS JOIN policy_settings
    WHERE NOT is_finished
        AND lower(nodes.annotations['karpenter.sh/do-not-disrupt']) = 'true'
        AND NOT list_contains(ignored_opt_outs, 'karpenter.sh/do-not-disrupt')
),

-- What holds where the profile lists it.
listed AS (
    SELECT uid, 'DaemonSetPods' AS protection, 'it belongs to a DaemonSet' AS message, false AS is_waivable
    FROM pod_facts
    WHERE is_daemon
    UNION ALL
    SELECT uid, 'SystemCriticalPods', 'it is a critical pod', false FROM pod_facts WHERE is_critical
    UNION ALL
    SELECT uid, 'FailedBarePods', 'it has failed and has no owner', true
    FROM pod_facts
    WHERE owner_kind IS NULL AND phase = 'Failed'
    UNION ALL
    SELECT uid, 'PodsWithLocalStorage', 'it has local storage: ' || volumes, true FROM stored_locally
    UNION ALL
    SELECT uid, 'PodsWithoutPDB', 'no disruption budget selects it', true
    FROM pod_facts
    ANTI JOIN pod_budgets USING (pod_id)
    WHERE EXISTS (FROM policy_evictors WHERE list_contains(protections, 'PodsWithoutPDB'))
    UNION ALL
    SELECT uid, 'PodsWithResourceClaims', 'it has resource claims', true
    FROM pod_facts
    JOIN pod_specs USING (spec_id)
    WHERE has_resource_claims
),

protected AS (
    SELECT profile, uid, protection, message, false AS is_waivable
    FROM always
    CROSS JOIN policy_evictors
    UNION ALL
    SELECT profile, uid, protection, message, is_waivable
    FROM listed
    CROSS JOIN policy_evictors
    WHERE list_contains(protections, protection)
    UNION ALL
    SELECT profile, uid, 'OptOut', 'it is marked ' || key, false
    FROM opt_outs
    CROSS JOIN policy_evictors
    CROSS JOIN policy_settings
    WHERE key = 'descheduler.alpha.kubernetes.io/prefer-no-eviction'
        AND honor_prefer_no_eviction
        AND NOT list_contains(ignored_opt_outs, key)
    UNION ALL
    SELECT profile, held.uid, 'PodsWithPVC', 'it has the claim ' || min(held.claim), true
    FROM (SELECT uid, namespace, unnest(claims) AS claim FROM pods) AS held
    LEFT JOIN claims ON claims.namespace = held.namespace AND claims.name = held.claim
    CROSS JOIN policy_evictors
    WHERE list_contains(protections, 'PodsWithPVC')
        AND (len(protected_storage_classes) = 0
            OR coalesce(claims.storage_class, '') = ''
            OR list_contains(protected_storage_classes, claims.storage_class))
    GROUP BY profile, held.uid
    UNION ALL
    -- A threshold whose class is missing protects every pod.
    SELECT
        profile, uid, 'priorityThreshold',
        coalesce(
            'its priority is not below ' || coalesce(priority_threshold, priorities.value),
            'the priority class ' || priority_threshold_class || ' is not in the snapshot'
        ),
        true
    FROM policy_evictors
    LEFT JOIN priorities ON priorities.name = priority_threshold_class
    CROSS JOIN pod_facts
    WHERE (priority_threshold IS NOT NULL OR priority_threshold_class IS NOT NULL)
        AND coalesce(effective_priority >= coalesce(priority_threshold, priorities.value), true)
    UNION ALL
    SELECT profile, uid, 'labelSelector', 'it does not match ' || selector_text(label_selector), true
    FROM (FROM policy_evictors WHERE len(label_selector) > 0)
    CROSS JOIN pods
    WHERE NOT selector_matches(label_selector, pods.labels)
    UNION ALL
    SELECT
        profile, uid, 'namespaceLabelSelector',
        'its namespace is not known to match ' || selector_text(namespace_label_selector), false
    FROM (FROM policy_evictors WHERE len(namespace_label_selector) > 0)
    CROSS JOIN namespace_labels
    JOIN pod_facts USING (namespace)
    WHERE NOT (is_captured AND selector_matches(namespace_label_selector, namespace_labels.labels))
    UNION ALL
    SELECT profile, uid, 'minReplicas', 'its owner has fewer than ' || min_replicas || ' pods', true
    FROM (FROM policy_evictors WHERE min_replicas > 1)
    CROSS JOIN siblings
    JOIN pod_facts USING (owner_uid)
    WHERE siblings.pods < min_replicas
    UNION ALL
    SELECT profile, uid, 'minPodAge', 'it has run for less than ' || duration_text(min_pod_age_seconds), true
    FROM (FROM policy_evictors WHERE min_pod_age_seconds > 0)
    CROSS JOIN pods
    CROSS JOIN snapshot
    WHERE coalesce(seconds_between(started_at, taken_at) < min_pod_age_seconds, true)
),

waived AS (
    SELECT uid, true AS is_waivable
    FROM opt_outs
    WHERE key = 'descheduler.alpha.kubernetes.io/evict' AND lower(value) <> 'false'
)

SELECT profile, pod_facts.pod_id, protection, message, CASE
    WHEN protection = 'Terminating' THEN 'wait until it has gone'
    WHEN protection = 'MirrorPods' THEN 'change the manifest on its node'
    WHEN protection = 'OwnerlessPods' THEN 'move the pod by hand, or give it a controller'
    WHEN protection = 'NodeNotReady' THEN 'mend or remove the node'
    WHEN protection = 'Drain' THEN 'leave it to that drain, or drain the node again'
    WHEN protection = 'OptOut' THEN 'remove the annotation, or list it under resettle.ignoredOptOuts'
    WHEN protection = 'PodsWithoutPDB' THEN 'give the workload a disruption budget'
    WHEN protection = 'PodsWithLocalStorage' THEN volumes_remedy
    WHEN protection IN ('DaemonSetPods', 'FailedBarePods', 'SystemCriticalPods')
        THEN 'add ' || protection || ' to podProtections.defaultDisabled'
    WHEN protection IN ('PodsWithPVC', 'PodsWithResourceClaims')
        THEN 'take ' || protection || ' out of podProtections.extraEnabled' || if(
            protection = 'PodsWithPVC', ', or set ignorePvcPods to false where the policy extends another', ''
        )
    ELSE 'change DefaultEvictor''s ' || protection
END AS remedy
FROM protected
ANTI JOIN waived USING (uid, is_waivable)
LEFT JOIN stored_locally USING (uid)
JOIN pod_facts USING (uid)
