-- One row per pod, with its workload.
-- `resettle query` also shows this as the column `workload` of pods.
--
-- Key: uid
-- namespace: The pod's namespace.
-- pod: Its name.
-- uid: Its UID.
-- workload: Kind/name. NULL for a static pod, which belongs to its node.
SELECT namespace, name AS pod, uid, if(is_static, NULL, workload) AS workload
FROM pod_facts
ORDER BY pod_id
