-- One row per pod and claim whose volume is a folder of whichever node the pod runs on, with no node
-- affinity that holds the pod to that node.
SELECT uid, claim
FROM (SELECT uid, namespace, unnest(claims) AS claim FROM pods)
JOIN (SELECT namespace, name AS claim, volume_name FROM claims) USING (namespace, claim)
SEMI JOIN (SELECT name AS volume_name FROM volumes WHERE local_source = 'hostPath') USING (volume_name)
ANTI JOIN node_volumes USING (volume_name)
