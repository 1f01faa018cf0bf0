-- One row per thing that this snapshot cannot show.
WITH wanted (position, kind, consequence, matters) AS (
    VALUES
    (1, 'PodDisruptionBudget', 'budgets are not checked until apply', true),
    (2, 'ReplicaSet', 'replacements are taken to be like their pods',
        EXISTS (FROM pods WHERE owner_kind = 'ReplicaSet')),
    (3, 'StatefulSet', 'replacements are taken to be like their pods',
        EXISTS (FROM pods WHERE owner_kind = 'StatefulSet')),
    (4, 'DaemonSet', 'daemon pods are not compared with their templates',
        EXISTS (FROM pods WHERE owner_kind = 'DaemonSet')),
    (5, 'Job', 'an eviction might fail a Job, so their running pods stay',
        EXISTS (FROM pods WHERE owner_kind = 'Job')),
    (6, 'Deployment', 'any Deployment with pods of two revisions is taken to be in a rollout',
        EXISTS (FROM owners WHERE owner_kind = 'Deployment')),
    (7, 'Namespace', 'Pod Security is not checked, namespace selectors see only names, '
        || 'and the cluster is known by its nodes',
        true),
    (8, 'PriorityClass', 'a deleted priority class goes unnoticed',
        EXISTS (FROM pod_specs WHERE priority_class_name NOT LIKE 'system-%')),
    (9, 'ResourceQuota', 'quotas are not checked', true),
    (10, 'Service', 'the default spreading of Services is left out of predictions', true),
    (11, 'PersistentVolumeClaim', 'pods with claims stay', EXISTS (FROM pods WHERE len(claims) > 0)),
    (12, 'PersistentVolume', 'pods with claims stay', EXISTS (FROM pods WHERE len(claims) > 0)),
    (13, 'CSINode', 'attach limits are not checked', EXISTS (FROM pods WHERE len(claims) > 0)),
    (13, 'StorageClass', 'an ephemeral volume is taken to be made wherever its pod lands',
        EXISTS (FROM pod_specs WHERE list_contains(unmodelled_volumes, 'ephemeral'))),
    (14, 'LimitRange', 'a replacement that one would refuse or enlarge goes unnoticed', true),
    (14, 'NodePool', 'Karpenter is taken to add no node',
        EXISTS (FROM nodes WHERE map_contains(labels, 'karpenter.sh/nodepool')))
),

notes AS (
    SELECT position, 'No ' || kind || ' objects were captured: ' || consequence || '.' AS message
    FROM wanted
    CROSS JOIN snapshot
    WHERE matters AND NOT list_contains(snapshot.kinds, kind)
    UNION ALL
    SELECT
        15,
        'Pods on nodes that were not captured are left alone (' || count(*) || '): '
        || array_to_string(min(namespace || '/' || name || ' on ' || node_name, 10), ', ')
        || if(count(*) > 10, ', ...', '.')
    FROM pod_facts
    WHERE node_name IS NOT NULL AND node_id IS NULL
    HAVING count(*) > 0
    UNION ALL
    SELECT 14, 'The ConfigMap ' || namespace || '/cluster-autoscaler-status lists no node groups that can be read, '
        || 'so they are taken as fixed. Declare them under resettle.nodeGroups.'
    FROM autoscaler_statuses
    WHERE name IS NULL
    UNION ALL
    SELECT 14, 'The ' || title || ' is taken as fixed: ' || why_closed || '.'
        || if(is_unmatched, ' Give its name and a nodeSelector under resettle.nodeGroups.', '')
    FROM group_facts
    WHERE is_fixed AND autoscaler IS DISTINCT FROM 'karpenter'
    UNION ALL
    SELECT DISTINCT
        16,
        'No ' || metrics_source || ' figures were captured, so LowNodeUtilization finds nothing. '
        || 'Export with --policy.'
    FROM policy_low_utilization
    WHERE metrics_source IS NOT NULL
        AND coalesce(prometheus_query, metrics_source) NOT IN (SELECT source FROM node_metrics)
    UNION ALL
    SELECT
        0,
        'The cluster runs Kubernetes ' || version || if(is_of_server, '', ', by its kubelets')
        || if(
            minor > 37,
            ', which is newer than the model: scheduling changes after 1.37 are not known to it.',
            ', which is newer than the 1.34 that the model is tested against: '
            || 'later changes were only read from their source.'
        )
    FROM cluster_version
    WHERE minor > 34
    UNION ALL
    SELECT
        0,
        'The snapshot is of format 1, which lacks the version of Kubernetes, gangs, declared features '
        || 'and the autoscaler''s opt-out on nodes. Export the cluster again.'
    FROM snapshot
    WHERE format_version = 1
    UNION ALL
    SELECT
        0,
        if(
            count(DISTINCT namespace) = 1,
            'Every pod is in the namespace ' || min(namespace) || '. If the dump was made without --all-namespaces',
            'Every pod is in a namespace of the platform. If the dump holds only those, as a must-gather does'
        ) || ', nodes seem emptier than they are, and a replacement may not fit.'
    FROM pods
    HAVING (count(DISTINCT namespace) = 1 AND NOT EXISTS (FROM snapshot WHERE list_contains(kinds, 'Namespace')))
        OR (bool_or(namespace LIKE 'openshift-%')
            AND bool_and(regexp_matches(namespace, '^(openshift|kube-|default$)')))
)

SELECT message FROM notes ORDER BY position, message
