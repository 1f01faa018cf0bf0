-- One row per claim of a pod that is not finished, and per claim of its replacement.
-- A generic ephemeral volume belongs to its pod, so the replacement has no row for it.
WITH named AS (
    SELECT uid, false AS is_replacement, unnest(claims) AS claim FROM pods
    UNION
    SELECT uid, true, unnest(replacement_claims) FROM pods
    UNION
    SELECT ephemeral_pod_uid, false, name FROM claims WHERE ephemeral_pod_uid IS NOT NULL
)

SELECT
    pod_facts.pod_id,
    named.is_replacement,
    pod_facts.namespace,
    named.claim,
    claims.name IS NOT NULL AS is_captured,
    claims.storage_class,
    coalesce(claims.phase = 'Bound' AND volumes.name IS NOT NULL, false) AS is_bound,
    coalesce(claims.is_deleting OR claims.phase = 'Lost', false) AS is_lost,
    coalesce(list_contains(claims.access_modes, 'ReadWriteOncePod'), false) AS is_single_pod,
    volumes.name AS volume_name,
    volumes.driver,
    volumes.handle
FROM named
JOIN pod_facts USING (uid)
LEFT JOIN claims ON claims.namespace = pod_facts.namespace AND claims.name = named.claim
LEFT JOIN volumes ON volumes.name = claims.volume_name
WHERE NOT pod_facts.is_finished
