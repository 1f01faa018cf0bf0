-- One row per ConsolidateNodes strategy and node that it selects. `is_open`: Ready and uncordoned.
-- `why_kept` is why no plan empties the node, and NULL if one may. `why_held` is the part of that which
-- also stops a plan that was approved before it came about.
WITH daemons AS (
    SELECT profile, node_name, min(namespace || '/' || name || ' would be lost with it, and ' || message) AS daemon
    FROM opted_out_daemons
    GROUP BY ALL
),

tied AS (
    SELECT min(node_name) AS node_name, min(claims.namespace || '/' || claims.name) AS claim
    FROM claims
    JOIN volume_terms USING (volume_name)
    JOIN selection_nodes USING (selection_id)
    WHERE ephemeral_pod_uid IS NULL
    GROUP BY volume_name, selection_id
    HAVING count(*) = 1
),

asked_for AS (
    SELECT node_name, pod
    FROM (
        SELECT selection_id, min(namespace || '/' || name) AS pod
        FROM pod_facts JOIN spec_facts USING (spec_id)
        WHERE is_waiting AND NOT (is_daemon OR is_own OR is_placeholder)
        GROUP BY selection_id
    )
    JOIN selection_nodes USING (selection_id)
    QUALIFY count(*) OVER (PARTITION BY selection_id) < (SELECT count(*) FROM nodes)
),

held AS (
    SELECT
        node_name,
        min(namespace || '/' || name) FILTER (is_terminating AND NOT (is_daemon OR is_placeholder)) AS terminating,
        min(namespace || '/' || name) FILTER (owner_kind = 'Job') AS job,
        avg((qos_class = 'BestEffort')::INTEGER) FILTER (NOT (is_daemon OR is_static OR is_placeholder)) > 0.5
            AS is_unmeasured
    FROM pod_facts
    JOIN pod_specs USING (spec_id)
    WHERE holds_room AND NOT is_own
    GROUP BY node_name
)

SELECT
    strategy_id,
    node_name,
    nodes.is_ready AND NOT nodes.is_unschedulable AS is_open,
    [
        key FOR key IN ['karpenter.sh/do-not-disrupt', 'cluster-autoscaler.kubernetes.io/scale-down-disabled']
        IF lower(annotations[key]) = 'true' AND NOT list_contains(ignored_opt_outs, key)
    ][1] AS opt_out,
    CASE
        WHEN is_control_plane(nodes.labels, [t.key FOR t IN nodes.taints]) THEN 'it is part of the control plane'
        WHEN opt_out IS NOT NULL THEN 'it is marked ' || opt_out
        WHEN volume IS NOT NULL THEN 'the volume ' || volume || ' keeps its data there'
        WHEN claim IS NOT NULL THEN 'no other node can use the volume of the claim ' || claim
        WHEN daemon IS NOT NULL THEN 'the pod ' || daemon
    END AS why_held,
    CASE
        WHEN lacks_pods THEN 'the dump lacks pods, so the node may only seem empty'
        WHEN why_held IS NOT NULL THEN why_held
        WHEN min_node_age_seconds > 0 AND seconds_between(nodes.created_at, taken_at) < min_node_age_seconds
            THEN 'it is younger than minNodeAge (' || duration_text(min_node_age_seconds) || ')'
        WHEN terminating IS NOT NULL THEN 'the pod ' || terminating || ' is still terminating there'
        WHEN leave_running_jobs AND job IS NOT NULL THEN 'the pod ' || job || ' of a Job is running there'
        WHEN is_unmeasured THEN 'most of its pods request no cpu or memory, so the room that they need is unknown'
        WHEN pod IS NOT NULL THEN 'the Pending pod ' || pod || ' asks for nodes like it'
    END AS why_kept
FROM node_facts
JOIN nodes ON nodes.name = node_name
LEFT JOIN (SELECT node_name, min(claim) AS claim FROM tied GROUP BY node_name) USING (node_name)
LEFT JOIN (SELECT node_name, min(pod) AS pod FROM asked_for GROUP BY node_name) USING (node_name)
LEFT JOIN (
    SELECT node_name, min(volume_name || ' of the claim ' || claim) AS volume FROM node_volumes GROUP BY node_name
) USING (node_name)
LEFT JOIN held USING (node_name)
CROSS JOIN snapshot
CROSS JOIN policy_settings
CROSS JOIN policy_consolidate AS policy
JOIN (SELECT strategy_id, profile FROM policy_strategies) USING (strategy_id)
LEFT JOIN daemons USING (profile, node_name)
WHERE is_selected AND selector_matches(policy.node_selector, nodes.labels)
