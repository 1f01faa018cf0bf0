-- One row per pod and claim whose volume is a folder or disk of whichever node the pod runs on, with
-- no node affinity that holds the pod to that node.
SELECT uid, claim, if(local_source = 'local', 'local volume', local_source) AS source
FROM (SELECT uid, namespace, unnest(claims) AS claim FROM pods)
JOIN (SELECT namespace, name AS claim, volume_name FROM claims) USING (namespace, claim)
JOIN (SELECT name AS volume_name, local_source FROM volumes WHERE local_source IS NOT NULL) USING (volume_name)
ANTI JOIN node_volumes USING (volume_name)
