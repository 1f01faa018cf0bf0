-- Which hard constraints can never be met on these nodes, however pods are moved?
-- Reads: the last snapshot of each cluster
WITH members AS (
    SELECT
        cluster, taken_at, namespace, workload, shape_id, label_set_id, selection_id,
        count(*) AS pods
    FROM pod_facts
    JOIN pod_shapes USING (cluster, taken_at, pod_id)
    JOIN spec_facts USING (cluster, taken_at, spec_id)
    WHERE NOT is_finished AND NOT is_terminating AND NOT is_daemon
    GROUP BY ALL
),

pool_sizes AS (
    SELECT cluster, taken_at, pool_id, topology_key, count(*) AS domains FROM pool_domains GROUP BY ALL
),

-- With fewer domains than minDomains, each may hold no more than maxSkew pods.
spreads AS (
    SELECT
        cluster, taken_at, namespace, workload, group_id, topology_key, max_skew, min_domains,
        coalesce(domains, 0) AS domain_count,
        coalesce(sum(pods) FILTER (own.selector_id IS NOT NULL), 0) AS counted_pods
    FROM members
    JOIN shape_spreads USING (cluster, taken_at, namespace, shape_id)
    LEFT JOIN pool_sizes USING (cluster, taken_at, pool_id, topology_key)
    LEFT JOIN selector_label_sets AS own USING (cluster, taken_at, selector_id, label_set_id)
    WHERE source = 'pod' AND when_unsatisfiable = 'DoNotSchedule'
    GROUP BY cluster, taken_at, namespace, workload, group_id, topology_key, max_skew, min_domains, domains
),

-- Pods that must avoid their own kind need a domain each. Nodes without the key take any number.
loners AS (
    SELECT cluster, taken_at, namespace, workload, selection_id, term_id, topology_key, sum(pods) AS pods
    FROM (
        SELECT DISTINCT members.*, term_id, topology_key
        FROM members
        JOIN affinity_terms USING (cluster, taken_at, shape_id)
        SEMI JOIN selector_label_sets USING (cluster, taken_at, selector_id, label_set_id)
        WHERE is_anti AND weight IS NULL AND NOT is_uncertain
    )
    GROUP BY ALL
),

loner_domains AS (
    SELECT cluster, taken_at, selection_id, topology_key, count(DISTINCT labels[topology_key]) AS domains
    FROM (SELECT DISTINCT cluster, taken_at, selection_id, topology_key FROM loners)
    JOIN selection_nodes USING (cluster, taken_at, selection_id)
    JOIN node_facts USING (cluster, taken_at, node_name)
    GROUP BY ALL
    HAVING bool_and(labels[topology_key] IS NOT NULL)
)

SELECT
    cluster, taken_at, namespace, workload, 'node affinity' AS rule,
    'no node matches its nodeSelector and node affinity' AS why
FROM members
ANTI JOIN selection_nodes USING (cluster, taken_at, selection_id)
UNION
SELECT
    cluster, taken_at, namespace, workload, 'topology spread',
    if(
        domain_count = 0,
        'no node that counts has the label ' || topology_key,
        format('minDomains is {} and {} has {}, which hold {} of its {} pods',
            min_domains, topology_key, domain_count, domain_count * max_skew, counted_pods)
    )
FROM spreads
WHERE domain_count = 0 OR (domain_count < min_domains AND counted_pods > domain_count * max_skew)
UNION
SELECT
    cluster, taken_at, namespace, workload, 'pod anti-affinity',
    format('{} pods each need their own {}, and there are {}', pods, topology_key, domains)
FROM loners
JOIN loner_domains USING (cluster, taken_at, selection_id, topology_key)
WHERE pods > domains
UNION
SELECT
    cluster, taken_at, namespace, workload, 'pod affinity',
    'no pod matches ' || coalesce(selector_text(pod_selector.selector), 'its term')
FROM members
JOIN affinity_terms USING (cluster, taken_at, shape_id)
ANTI JOIN selector_label_sets USING (cluster, taken_at, selector_id)
WHERE NOT is_anti AND weight IS NULL
ORDER BY ALL
