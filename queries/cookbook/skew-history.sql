-- How has skew developed, per cluster and namespace?
-- $cluster = *: the cluster, as a glob
-- $namespace = *: the namespace, as a glob
SELECT cluster, namespace, taken_at, worst_skew, violated_constraints
FROM namespace_skew
WHERE cluster GLOB $cluster AND namespace GLOB $namespace
ORDER BY cluster, namespace, taken_at
