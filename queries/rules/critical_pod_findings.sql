-- MakeRoomForCriticalPods. One row per critical pod that waits for a node, unless it is gated or the
-- scheduler is already preempting for it. The strategy's namespaces limit the victims, not these.
SELECT
    strategy_id,
    'critical-pod-pending' AS kind,
    true AS is_hard,
    'make-room' AS action,
    pod_id,
    'the critical pod ' || pods.namespace || '/' || pods.name || ' is Pending'
    || coalesce(' for node ' || pinned_node, '') AS message
FROM pod_facts
JOIN pods USING (uid)
JOIN pod_specs ON pod_specs.spec_id = pods.spec_id
CROSS JOIN policy_make_room
WHERE is_waiting AND is_critical AND nominated_node IS NULL AND NOT has_scheduling_gates
