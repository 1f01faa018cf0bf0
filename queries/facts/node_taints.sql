-- One row per node and taint. A cordon filters like a taint whether or not the node carries one,
-- so it has a row of its own, marked `is_cordon`.
SELECT name AS node_name, unnest(taints) AS taint, false AS is_cordon
FROM nodes
UNION ALL
SELECT name, {'key': 'node.kubernetes.io/unschedulable', 'value': '', 'effect': 'NoSchedule'}, true
FROM nodes
WHERE is_unschedulable
