-- One row per NodePool and per group of Cluster Autoscaler's status, before the policy has its say.
-- `coming`: the nodes that it has asked the cloud for. `is_off`: its autoscaler leaves its size alone.
-- `why_closed`: why it adds no node now, whatever its size.
WITH pool_members AS (
    SELECT value AS name, list(node_name ORDER BY node_name) AS members
    FROM node_labels WHERE key = 'karpenter.sh/nodepool' GROUP BY value
),

status_members AS (
    SELECT node_group AS name, list(node_name ORDER BY node_name) AS members, min(nodes_from) AS nodes_from
    FROM status_nodes GROUP BY node_group
),

listed AS (
    SELECT
        *,
        -- The snapshot's own time may be that of reading an old dump.
        coalesce(written_at < (SELECT max(created_at) FROM pods) - INTERVAL 1 HOUR, false) AS is_stale
    FROM autoscaler_statuses
    WHERE name IS NOT NULL AND name NOT IN (SELECT name FROM node_pools)
    QUALIFY row_number() OVER (PARTITION BY name ORDER BY written_at DESC, namespace) = 1
)

SELECT
    name,
    'karpenter' AS autoscaler,
    'NodePool' AS source,
    coalesce(members, []) AS members,
    'node labels' AS nodes_from,
    NULL::BIGINT AS coming,
    coalesce(replicas, 0) AS min_nodes,
    coalesce(replicas, limits['nodes']) AS max_nodes,
    replicas IS NOT NULL AS is_off,
    CASE WHEN is_off THEN 'it is static' WHEN NOT is_ready THEN 'it is not Ready' END AS why_closed
FROM node_pools
LEFT JOIN pool_members USING (name)
UNION ALL
SELECT
    name, 'cluster-autoscaler', 'status', coalesce(members, []), nodes_from, target_size, min_size, max_size, is_stale,
    CASE
        WHEN is_stale THEN 'Cluster Autoscaler stopped writing its status over an hour before the newest pod was made'
        WHEN NOT is_healthy THEN 'Cluster Autoscaler finds too many nodes unready'
        WHEN is_backed_off THEN 'Cluster Autoscaler backs off, as its last attempt failed'
    END
FROM listed
LEFT JOIN status_members USING (name)
