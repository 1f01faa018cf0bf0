-- Which workloads keep moving?
-- A pod has moved when, between two snapshots, its owner lost a pod on one node and gained one on
-- another. So scaling is no move, and neither is a Deployment's rollout.
-- $at_least = 2: in how many of the steps between snapshots it moved
WITH placed AS (
    SELECT cluster, taken_at, namespace, owner_uid, owner_kind, owner_name, revision, node_name, count(*) AS pods
    FROM pods
    WHERE node_name IS NOT NULL AND deleted_at IS NULL AND phase NOT IN ('Succeeded', 'Failed')
        AND owner_kind NOT IN ('DaemonSet', 'Job', 'Node')
    GROUP BY ALL
),

signed AS (
    SELECT placed.* FROM placed JOIN snapshots USING (cluster, taken_at) WHERE previous_taken_at IS NOT NULL
    UNION ALL
    SELECT placed.* REPLACE (snapshots.taken_at AS taken_at, -pods AS pods)
    FROM placed
    JOIN snapshots ON snapshots.cluster = placed.cluster AND previous_taken_at = placed.taken_at
),

steps AS (
    SELECT
        * EXCLUDE (node_name, change),
        least(sum(greatest(change, 0)), sum(greatest(-change, 0))) AS moved_pods
    FROM (SELECT * EXCLUDE (pods), sum(pods) AS change FROM signed GROUP BY ALL)
    GROUP BY ALL
),

parents AS (
    SELECT cluster, taken_at, uid AS owner_uid, owner_kind || '/' || owner_name AS parent FROM owners
)

SELECT
    cluster,
    namespace,
    coalesce(parent, owner_kind || '/' || owner_name) AS workload,
    count(DISTINCT taken_at) AS times_moved,
    sum(moved_pods)::BIGINT AS moved_pods,
    max(taken_at) AS last_moved_at
FROM steps
LEFT JOIN parents USING (cluster, taken_at, owner_uid)
WHERE steps.moved_pods > 0
GROUP BY ALL
HAVING times_moved >= $at_least::BIGINT
ORDER BY times_moved DESC, cluster, namespace, workload
