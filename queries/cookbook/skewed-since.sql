-- Since when has each violated spread constraint been skewed?
-- That is the first of the unbroken run of snapshots, up to the latest, in which it was.
WITH numbered AS (
    SELECT cluster, taken_at, row_number() OVER (PARTITION BY cluster ORDER BY taken_at DESC) AS age
    FROM snapshots
),

violated AS (
    SELECT cluster, namespace, workload, topology_key, taken_at, age, max(skew) AS skew
    FROM spread_skew
    JOIN numbered USING (cluster, taken_at)
    WHERE is_violated
    GROUP BY ALL
),

unbroken AS (
    FROM violated
    QUALIFY age = row_number() OVER (PARTITION BY cluster, namespace, workload, topology_key ORDER BY age)
)

SELECT
    cluster,
    namespace,
    workload,
    topology_key,
    arg_min(skew, age) AS skew,
    min(taken_at) AS skewed_since,
    count(*) AS snapshots
FROM unbroken
GROUP BY ALL
ORDER BY skewed_since, cluster, namespace, workload, topology_key
