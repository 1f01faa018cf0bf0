-- PodLifeTime. One row per bound pod that meets every criterion given. Any entry satisfies a list.
WITH watched AS (
    SELECT
        policy.*,
        pod_id,
        is_finished,
        pods.phase,
        pods.reason,
        pods.owner_kinds,
        pods.conditions AS pod_conditions,
        taken_at,
        seconds_between(created_at, taken_at) AS age_seconds,
        list_filter(containers, lambda c: c.kind = 'app' OR (c.kind = 'init' AND including_init_containers))
            AS counted,
        list_filter(containers, lambda c: c.kind = 'ephemeral' AND including_ephemeral_containers)
            AS ephemeral
    FROM policy_pod_lifetime AS policy
    JOIN strategy_pods USING (strategy_id)
    JOIN pod_facts USING (pod_id)
    JOIN pods USING (uid)
    CROSS JOIN snapshot
    WHERE node_id IS NOT NULL AND NOT is_terminating
),

described AS (
    SELECT
        *,
        list_sort(list_intersect(
            states,
            [phase, reason] || flatten(list_transform(
                counted || ephemeral, lambda c: [c.waiting_reason, c.terminated_reason]
            ))
        )) AS matched_states
    FROM watched
)

SELECT
    strategy_id,
    'pod-lifetime' AS kind,
    false AS is_hard,
    if(is_finished, 'remove', 'restart') AS action,
    pod_id,
    -age_seconds AS urgency,
    'is ' || coalesce(matched_states[1], phase) || coalesce(' and ' || duration_text(age_seconds) || ' old', '')
    || coalesce('; the limit is ' || duration_text(max_pod_lifetime_seconds), '') AS message
FROM described
WHERE (max_pod_lifetime_seconds IS NULL OR age_seconds > max_pod_lifetime_seconds)
    AND (len(states) = 0 OR len(matched_states) > 0)
    AND (len(exit_codes) = 0 OR list_has_any(exit_codes, list_transform(counted, lambda c: c.exit_code)))
    AND (len(include_owner_kinds) = 0 OR list_has_any(include_owner_kinds, owner_kinds))
    AND NOT list_has_any(exclude_owner_kinds, owner_kinds)
    AND (len(conditions) = 0 OR len(list_filter(conditions, lambda asked: len(list_filter(
        pod_conditions,
        lambda held: (asked.type IS NULL OR asked.type = held.type)
            AND (asked.status IS NULL OR asked.status = held.status)
            AND (asked.reason IS NULL OR asked.reason = held.reason)
            AND (asked.min_seconds_since_transition IS NULL
                OR seconds_between(held.changed_at, taken_at) >= asked.min_seconds_since_transition)
    )) > 0)) > 0)
