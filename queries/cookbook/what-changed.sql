-- What changed between two snapshots?
-- It compares each cluster's latest snapshot with the one before. Of two folders, give the second
-- with --with.
-- Reads: the last 2 snapshots of each cluster
WITH placed AS (
    SELECT cluster, taken_at, namespace, workload, coalesce(node_name, 'unscheduled') AS node_name, count(*) AS pods
    FROM pod_facts
    WHERE NOT is_finished AND NOT is_terminating
    GROUP BY ALL
),

-- Everything that is compared, as a thing, an aspect of it, and a value.
states AS (
    SELECT
        cluster, taken_at, 'Node/' || name AS object, 'state' AS aspect,
        if(is_ready, 'Ready', 'NotReady') || if(is_unschedulable, ', cordoned', '') AS value
    FROM nodes
    UNION ALL
    SELECT cluster, taken_at, 'Node/' || name, 'taints',
        array_to_string(list_sort([taint_text(taint) FOR taint IN taints]), ', ')
    FROM nodes
    WHERE len(taints) > 0
    UNION ALL
    SELECT cluster, taken_at, 'Node/' || node_name, 'label ' || key, value FROM node_labels
    UNION ALL
    SELECT cluster, taken_at, namespace || '/' || workload, 'pods on ' || node_name, pods::VARCHAR FROM placed
    UNION ALL
    SELECT cluster, taken_at, coalesce(namespace || '/' || workload, 'Node/' || node_name, namespace),
        'findings of ' || rule, count(*)::VARCHAR
    FROM findings
    GROUP BY ALL
),

compared AS (
    SELECT
        states.cluster,
        object,
        aspect,
        max(value) FILTER (states.taken_at = previous_taken_at) AS before,
        max(value) FILTER (states.taken_at = snapshots.taken_at) AS after
    FROM states
    JOIN snapshots ON snapshots.cluster = states.cluster
    WHERE is_latest AND previous_taken_at IS NOT NULL
    GROUP BY ALL
)

SELECT cluster, object, aspect, before, after
FROM compared
WHERE before IS DISTINCT FROM after
-- A node that came or went is one change, and not one for each of its labels.
QUALIFY aspect = 'state'
    OR NOT bool_or(aspect = 'state' AND (before IS NULL OR after IS NULL)) OVER (PARTITION BY cluster, object)
ORDER BY ALL
