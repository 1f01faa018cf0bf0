-- One row per pod and profile of the policy: whether that profile may evict it, and if not, why.
-- Whether an evictable pod should move, and has a place to go, is for the planner to say.
--
-- Key: namespace, pod, profile
-- namespace: The pod's namespace.
-- pod: Its name.
-- workload: Kind/name.
-- node_name: NULL while it waits for a node.
-- profile: The profile's name.
-- is_evictable: Nothing stands in the way.
-- reasons: As a plan gives them: protected, budget, rollout, no-place, unknown.
-- protections: The names of the protections that hold it, such as DaemonSetPods.
-- why_not: Everything that stands in the way, in words. NULL if nothing does.
WITH refusals AS (
    SELECT profile, pod_id, 'protected' AS reason, protection, message FROM pod_protections
    UNION ALL
    SELECT profile, pod_id, reason, NULL, message FROM pod_refusals CROSS JOIN policy_evictors
),

gathered AS (
    SELECT
        profile,
        pod_id,
        list_sort(list_distinct(list(reason))) AS reasons,
        list_sort(list_distinct(list(protection))) AS protections,
        array_to_string(list_sort(list_distinct(list(message))), '; ') AS why_not
    FROM refusals
    GROUP BY ALL
)

SELECT
    namespace,
    name AS pod,
    workload,
    node_name,
    profile,
    gathered.pod_id IS NULL AS is_evictable,
    coalesce(gathered.reasons, []) AS reasons,
    coalesce(gathered.protections, []) AS protections,
    why_not
FROM pod_facts
CROSS JOIN (SELECT profile FROM policy_evictors) AS profiles
LEFT JOIN gathered USING (profile, pod_id)
ORDER BY namespace, pod, profile
