-- One row per volume whose data would be lost with a node: it is bound or retained, one node alone can
-- use it, and it is a local or hostPath volume, or its node affinity names that node as local CSI
-- drivers do. `claim` is NAMESPACE/NAME. A generic ephemeral volume goes with its pod.
WITH claimed AS (
    SELECT
        volumes.name AS volume_name,
        local_source,
        coalesce(claims.namespace || '/' || claims.name, kept_for) AS claim,
        ephemeral_pod_uid IS NOT NULL AS is_ephemeral,
        flatten([flatten([needed.values FOR needed IN term.expressions]) FOR term IN node_affinity]) AS named
    FROM volumes
    LEFT JOIN claims ON claims.volume_name = volumes.name
),

alone AS (
    SELECT selection_id, min(node_name) AS node_name FROM selection_nodes GROUP BY ALL HAVING count(*) = 1
)

SELECT node_name, volume_name, min(claim) AS claim
FROM claimed
JOIN volume_terms USING (volume_name)
JOIN alone USING (selection_id)
JOIN node_facts USING (node_name)
WHERE filter = 'VolumeBinding' AND claim IS NOT NULL AND NOT is_ephemeral
    AND (local_source IS NOT NULL OR list_has_any(named, [node_name, labels['kubernetes.io/hostname']]))
GROUP BY ALL
