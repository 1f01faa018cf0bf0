-- One row per topology spread constraint that a running pod is under.
-- It lists hard and soft constraints alike, whether or not the policy looks at them.
--
-- Key: constraint_id
-- namespace: The pods' namespace.
-- workload: The one with the most pods under the constraint.
-- topology_key: The node label whose values are the domains.
-- selector: The pods that count, with matchLabelKeys merged in.
-- source: Who asks for it: pod, or the policy (policy, service).
-- is_hard: whenUnsatisfiable is DoNotSchedule.
-- domains: How many domains count.
-- min_domains: Its minDomains.
-- pods: The pods that count.
-- least_pods: In the emptiest domain, or 0 with fewer domains than minDomains.
-- most_pods: In the fullest domain.
-- skew: most_pods - least_pods.
-- max_skew: Its maxSkew.
-- is_violated: skew is over max_skew.
-- constraint_id: Joins to spread_by_domain, within one snapshot.
SELECT
    namespace,
    workload,
    topology_key,
    selector,
    source,
    when_unsatisfiable = 'DoNotSchedule' AS is_hard,
    domains,
    min_domains,
    pods,
    least_pods,
    most_pods,
    skew,
    max_skew,
    skew > max_skew AS is_violated,
    group_id AS constraint_id
FROM spread_skews
ORDER BY namespace, workload, topology_key, constraint_id
