-- One row per topology spread constraint and domain.
-- A constraint with more than 32 domains, as one over host names has, lists only those with a pod.
--
-- Key: constraint_id, domain
-- namespace: The pods' namespace.
-- workload: The one with the most pods under the constraint.
-- topology_key: The node label whose values are the domains.
-- domain: One of its values.
-- pods: The pods that count there, protected or not.
-- skew: pods, less the least_pods of the constraint.
-- max_skew: Its maxSkew.
-- is_hard: whenUnsatisfiable is DoNotSchedule.
-- constraint_id: Joins to spread_skew, within one snapshot.
WITH few_domains AS MATERIALIZED (
    FROM pool_domains QUALIFY count(*) OVER (PARTITION BY pool_id, topology_key) <= 32
),

listed AS (
    SELECT group_id, domain FROM spread_counts
    UNION
    SELECT group_id, domain FROM spread_groups JOIN few_domains USING (pool_id, topology_key)
)

SELECT
    namespace,
    workload,
    topology_key,
    domain,
    coalesce(spread_counts.pods, 0) AS pods,
    coalesce(spread_counts.pods, 0) - least_pods AS skew,
    max_skew,
    when_unsatisfiable = 'DoNotSchedule' AS is_hard,
    group_id AS constraint_id
FROM listed
JOIN spread_skews USING (group_id)
LEFT JOIN spread_counts USING (group_id, domain)
ORDER BY namespace, workload, topology_key, constraint_id, domain
