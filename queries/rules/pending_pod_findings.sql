-- MakeRoomForPendingPods. One row per pod that the scheduler has found no node for, unless it is
-- already preempting for it, or MakeRoomForCriticalPods sees to it.
SELECT
    strategy_id,
    'pod-pending' AS kind,
    false AS is_hard,
    'make-room' AS action,
    pod_id,
    'the pod ' || pods.namespace || '/' || pods.name || ' is Pending' AS message
FROM pod_facts
JOIN pods USING (uid)
CROSS JOIN policy_make_room_for_pending
SEMI JOIN strategy_pods USING (strategy_id, pod_id)
WHERE is_waiting AND nominated_node IS NULL
    AND list_bool_or([c.type = 'PodScheduled' AND c.reason = 'Unschedulable' FOR c IN conditions])
    AND NOT (is_critical AND EXISTS (FROM policy_strategies WHERE rule = 'MakeRoomForCriticalPods'))
