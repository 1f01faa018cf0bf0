-- One row per replicated workload with every pod on one node, or in one zone, although a Ready
-- node elsewhere suits its node selector, node affinity and tolerations.
-- DaemonSets and Jobs are left out, and finished and terminating pods are not counted.
--
-- Key: namespace, workload
-- namespace: Its namespace.
-- workload: Kind/name.
-- scope: node or zone: the smallest thing whose failure takes every pod.
-- domain: The name of that node or zone.
-- pods: Its pods that have a node.
-- has_claims: They use PersistentVolumeClaims, which may hold them where they are.
-- is_covered: An enabled rule has a finding that asks to spread them.
-- covered_by: That rule.
WITH gathered AS (
    FROM replica_places WHERE pods > 1 AND coalesce(node_name, zone) IS NOT NULL
),

claimed AS (
    SELECT DISTINCT namespace, workload, part
    FROM (SELECT namespace, workload, part, unnest(pod_ids) AS pod_id FROM gathered)
    SEMI JOIN (SELECT pod_id FROM pod_facts JOIN pods USING (uid) WHERE len(pods.claims) > 0) USING (pod_id)
),

offers AS (
    SELECT
        eligibility_id,
        [min(node_name), max(node_name)] AS end_nodes,
        [min(zone), max(zone)] AS end_zones
    FROM eligible_nodes
    JOIN node_facts USING (node_name)
    JOIN node_zones USING (node_name)
    WHERE is_ready
    GROUP BY eligibility_id
),

exposed AS (
    SELECT
        gathered.*,
        (namespace, workload, part) IN (FROM claimed) AS has_claims,
        CASE
            WHEN end_nodes[1] <> node_name OR end_nodes[2] <> node_name THEN 'node'
            WHEN end_zones[1] <> zone OR end_zones[2] <> zone THEN 'zone'
        END AS scope
    FROM gathered
    JOIN spec_facts USING (spec_id)
    JOIN offers USING (eligibility_id)
),

subjects AS (
    SELECT group_id AS subject_id, topology_key FROM spread_groups
    UNION
    SELECT term_id, topology_key FROM affinity_terms
),

-- A rule that parts pods by node says nothing of zones.
covers AS (
    SELECT namespace, workload, min(rule) AS rule
    FROM findings
    JOIN exposed USING (namespace, workload)
    LEFT JOIN subjects USING (subject_id)
    WHERE kind IN ('topology-spread', 'duplicates', 'pod-anti-affinity', 'preferred-pod-anti-affinity')
        AND (scope = 'node' OR topology_key <> 'kubernetes.io/hostname')
    GROUP BY ALL
)

SELECT
    namespace,
    workload,
    scope,
    if(scope = 'node', node_name, zone) AS domain,
    pods,
    has_claims,
    rule IS NOT NULL AS is_covered,
    rule AS covered_by
FROM exposed
LEFT JOIN covers USING (namespace, workload)
WHERE scope IS NOT NULL
QUALIFY row_number() OVER (PARTITION BY namespace, workload ORDER BY scope, pods DESC, domain, has_claims) = 1
ORDER BY namespace, workload
