-- Which workloads lose every replica if one node fails?
-- Only Ready pods count as replicas. Daemons, jobs and bare pods are left out.
-- Caveat: This only counts where replicas are now. `resettle simulate --lose-each node` also says
--   which lost pods would not come back.
-- Reads: the last snapshot of each cluster
-- $node = *: the node, as a glob
SELECT cluster, taken_at, ready_node AS node_name, namespace, workload, ready_pods
FROM replica_places
WHERE ready_node GLOB $node
ORDER BY ALL
