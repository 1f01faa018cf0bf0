-- DrainNodes and ConsolidateNodes. One row per pod that keeps a node in use which the plan is to
-- empty. Daemon and static pods go with their node, and resettle's own ends by itself. A drain has no
-- strategy, and the protections of the first profile.
-- `urgency` is 1 for a primary or a Service's last pod, which leaves after the others.
SELECT
    coalesce(strategy_id, -1) AS strategy_id,
    if(strategy_id IS NULL, (SELECT first(profile) FROM policy_evictors), NULL) AS profile,
    if(strategy_id IS NULL, 'DrainNodes', NULL) AS rule,
    CASE
        WHEN is_terminating THEN 'stuck-terminating'
        WHEN strategy_id IS NULL THEN 'on-drained-node'
        ELSE 'on-spare-node'
    END AS kind,
    strategy_id IS NULL AS is_hard,
    if(is_terminating, 'report', 'move') AS action,
    pod_id,
    CASE
        WHEN is_terminating THEN 'is stuck Terminating on node ' || emptied_nodes.node_name
        ELSE 'node ' || emptied_nodes.node_name || if(strategy_id IS NULL, ' is drained', ' can be spared')
    END AS message,
    (is_primary(primary_labels, labels) OR pod_id IN (SELECT pod_id FROM service_pods WHERE serving = 1))::BIGINT
        AS urgency
FROM emptied_nodes
JOIN pod_facts USING (node_name)
JOIN pods USING (uid)
CROSS JOIN policy_settings
CROSS JOIN snapshot
WHERE holds_room AND NOT is_daemon AND NOT is_static AND NOT is_own
    -- A deletion's timestamp is the end of its grace period.
    AND (is_live OR (strategy_id IS NULL AND seconds_between(deleted_at, taken_at) > 60))
