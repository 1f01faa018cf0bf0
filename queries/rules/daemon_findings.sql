-- RemoveMisplacedDaemonSetPods. A daemon pod's node is spec.nodeName, else its metadata.name term.
--   daemon-without-node: it has neither.
--   daemon-misplaced:    the template no longer selects its node.
--   daemon-duplicate:    its node has a better one: scheduled first, then oldest. Pods of two
--                        revisions under maxSurge are a rollout, and left alone.
--   daemon-missing:      one row per node that should run a daemon pod and has none.
WITH daemon_sets AS (
    SELECT owners.uid AS owner_uid, namespace, name, has_surge, template_node_name, spec_facts.*
    FROM owners
    JOIN spec_facts ON spec_facts.spec_id = owners.template_spec_id
    WHERE kind = 'DaemonSet' AND NOT is_deleting
),

daemons AS (
    SELECT
        pod_id,
        pods.owner_uid,
        coalesce(pods.node_name, pinned_node) AS node_name,
        is_terminating,
        row_number() OVER ranked AS rank,
        first_value(pods.name) OVER ranked AS kept,
        first_value(revision) OVER ranked IS DISTINCT FROM revision AS is_other_revision
    FROM pod_facts
    JOIN pods USING (uid)
    WHERE is_daemon AND NOT is_finished
    WINDOW ranked AS (
        PARTITION BY pods.owner_uid, coalesce(pods.node_name, pinned_node)
        ORDER BY is_terminating, pods.node_name IS NULL, created_at, pods.name
    )
),

judged AS (
    SELECT
        pod_id,
        daemons.node_name,
        kept,
        CASE
            WHEN daemons.node_name IS NULL THEN 'daemon-without-node'
            WHEN node_facts.node_name IS NULL THEN NULL
            WHEN daemon_sets.owner_uid IS NOT NULL AND selected.node_name IS NULL THEN 'daemon-misplaced'
            WHEN rank > 1 AND NOT (is_other_revision AND coalesce(has_surge, true)) THEN 'daemon-duplicate'
        END AS kind
    FROM daemons
    LEFT JOIN daemon_sets USING (owner_uid)
    LEFT JOIN node_facts USING (node_name)
    LEFT JOIN selection_nodes AS selected USING (selection_id, node_name)
    WHERE NOT is_terminating
),

-- The controller adds tolerations for these taints to every daemon pod.
barred AS (
    SELECT tolerations_id, node_name
    FROM untolerated_taints
    WHERE is_filter AND taint.key || ':' || taint.effect NOT IN (
        'node.kubernetes.io/not-ready:NoExecute', 'node.kubernetes.io/unreachable:NoExecute',
        'node.kubernetes.io/disk-pressure:NoSchedule', 'node.kubernetes.io/memory-pressure:NoSchedule',
        'node.kubernetes.io/pid-pressure:NoSchedule', 'node.kubernetes.io/unschedulable:NoSchedule'
    )
)

SELECT
    strategy_id,
    kind,
    true AS is_hard,
    if(kind = 'daemon-without-node', 'report', 'remove') AS action,
    pod_id,
    CASE kind
        WHEN 'daemon-without-node' THEN 'this daemon pod names no node'
        WHEN 'daemon-misplaced' THEN 'its DaemonSet no longer selects node ' || node_name
        ELSE 'node ' || node_name || ' already has the daemon pod ' || kept
    END AS message
FROM judged
JOIN strategy_pods USING (pod_id)
SEMI JOIN policy_misplaced_daemons USING (strategy_id)
WHERE kind IS NOT NULL
UNION ALL BY NAME
SELECT
    strategy_id,
    'daemon-missing' AS kind,
    true AS is_hard,
    'report' AS action,
    namespace,
    'DaemonSet/' || name AS workload,
    node_name,
    'node ' || node_name || ' should run a pod of this DaemonSet, and has none' AS message
FROM daemon_sets
JOIN selection_nodes USING (selection_id)
ANTI JOIN barred USING (tolerations_id, node_name)
ANTI JOIN daemons USING (owner_uid, node_name)
JOIN node_facts USING (node_name)
CROSS JOIN policy_strategies AS strategy
SEMI JOIN policy_misplaced_daemons USING (strategy_id)
WHERE is_selected AND covers_namespace(strategy, namespace)
    AND coalesce(template_node_name, node_name) = node_name
