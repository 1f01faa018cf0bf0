-- One row per service affinity strategy, Service, and live pod of it that is no daemon pod.
-- The Service's home is where most of its pods are, so that the fewest have to move.
WITH members AS (
    SELECT
        policy.strategy_id, service_selectors.namespace, service, pod_id,
        home_nodes.home_id, home_nodes.home
    FROM policy_service_affinity AS policy
    CROSS JOIN service_selectors
    JOIN selector_label_sets USING (selector_id)
    JOIN live_placements USING (label_set_id)
    SEMI JOIN (FROM pod_facts WHERE NOT is_daemon) AS movable USING (pod_id)
    LEFT JOIN home_nodes USING (strategy_id, node_name)
),

homes AS (
    SELECT strategy_id, namespace, service, home_id, home
    FROM members
    WHERE home_id IS NOT NULL
    GROUP BY strategy_id, namespace, service, home_id, home
    QUALIFY row_number() OVER (PARTITION BY strategy_id, namespace, service ORDER BY count(*) DESC, home) = 1
)

SELECT
    strategy_id,
    namespace,
    service,
    pod_id,
    homes.home_id,
    homes.home,
    members.home_id IS NOT DISTINCT FROM homes.home_id AS is_at_home
FROM members
JOIN homes USING (strategy_id, namespace, service)
