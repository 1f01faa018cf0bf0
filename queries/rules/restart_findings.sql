-- RemovePodsHavingTooManyRestarts. One row per bound pod whose containers' restarts add up to the
-- threshold or more.
WITH watched AS (
    SELECT
        policy.*,
        pod_id,
        is_finished,
        pods.phase,
        list_filter(containers, lambda c: c.kind = 'app' OR (c.kind = 'init' AND including_init_containers))
            AS counted
    FROM policy_too_many_restarts AS policy
    JOIN strategy_pods USING (strategy_id)
    JOIN pod_facts USING (pod_id)
    JOIN pods USING (uid)
    WHERE node_id IS NOT NULL AND NOT is_terminating
),

totalled AS (
    SELECT *, list_sum(list_transform(counted, lambda c: c.restarts))::BIGINT AS restarts FROM watched
)

SELECT
    strategy_id,
    'too-many-restarts' AS kind,
    false AS is_hard,
    if(is_finished, 'remove', 'restart') AS action,
    pod_id,
    -restarts AS urgency,
    format('has restarted {} times; the threshold is {}', restarts, pod_restart_threshold) AS message
FROM totalled
WHERE restarts >= pod_restart_threshold
    AND (len(states) = 0
        OR list_has_any(states, [phase] || list_transform(counted, lambda c: c.waiting_reason)))
