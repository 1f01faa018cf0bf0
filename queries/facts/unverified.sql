-- One row per thing that this snapshot cannot show.
WITH notes AS (
    SELECT position, message FROM uncaptured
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
    SELECT 14, 'The ' || title || ' has a minimum of ' || min_nodes || ', but no node. Check its nodeSelector.'
    FROM group_facts
    WHERE nodes_from = 'policy' AND nodes = 0 AND min_nodes > 0 AND NOT is_fixed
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
        'The snapshot is so old that it lacks the version of Kubernetes, gangs, declared features '
        || 'and the autoscaler''s opt-out on nodes. Export the cluster again.'
    FROM snapshot
    WHERE list_contains(unrecorded, 'node_features')
    UNION ALL
    SELECT 0, 'The snapshot lacks mount paths, so no emptyDir is scratch by its path. Export the cluster again.'
    FROM snapshot
    WHERE list_contains(unrecorded, 'mount_paths')
        AND EXISTS (FROM pod_specs WHERE len([v FOR v IN local_volumes IF v.kind <> 'hostPath']) > 0)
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
