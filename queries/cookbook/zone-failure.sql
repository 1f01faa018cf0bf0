-- Which workloads lose every replica if one zone fails?
-- Only Ready pods count as replicas. Daemons, jobs and bare pods are left out.
-- Caveat: This only counts where replicas are now. `resettle simulate --lose-each zone` also says
--   which lost pods would not come back.
-- Reads: the last snapshot of each cluster
-- $zone = *: the zone, as a glob
SELECT cluster, taken_at, ready_zone AS zone, namespace, workload, ready_pods
FROM replica_places
WHERE ready_zone GLOB $zone
ORDER BY ALL
