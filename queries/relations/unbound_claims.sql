-- One row per claim that has no volume yet, with where it can get one.
-- `offers`: the free volumes that would serve it, the smallest first.
-- `is_provisioned`: its class makes a volume if there is no offer. `is_unknown`: the snapshot cannot
-- show what it would get.
-- `tied_by`: the node labels that confine a new volume: those of the class's other volumes, or else of
-- its allowedTopologies, or else the zone for a disk. NULL where nothing tells.
WITH waiting AS (
    SELECT claims.* REPLACE (
        coalesce(storage_class, (SELECT min(name) FROM storage_classes WHERE is_default)) AS storage_class
    )
    FROM claims
    WHERE phase = 'Pending' AND NOT is_deleting
),

offered AS (
    SELECT
        namespace,
        waiting.name,
        list(volumes.name ORDER BY kept_for IS NULL, capacity_bytes, volumes.name) AS offers
    FROM waiting
    JOIN volumes ON class_name = coalesce(waiting.storage_class, '')
    WHERE is_available
        AND coalesce(kept_for = namespace || '/' || waiting.name, true)
        AND coalesce(volume_name = volumes.name, true)
        AND capacity_bytes >= coalesce(waiting.storage_bytes, 0)
        AND list_has_all(offered_modes, waiting.access_modes)
    GROUP BY ALL
),

examples AS (
    SELECT claims.storage_class, list_sort(list_distinct(flatten(list(
        coalesce(flatten([[r.key FOR r IN t.expressions] FOR t IN node_affinity]), []) || map_keys(labels)
    )))) AS tied_by
    FROM claims
    JOIN volumes ON volumes.name = volume_name
    GROUP BY claims.storage_class
)

SELECT
    namespace,
    waiting.name AS claim,
    storage_class,
    volume_name,
    coalesce(offers, []) AS offers,
    classes.name IS NOT NULL AS has_class,
    coalesce(waits_for_consumer, false) AS waits_for_consumer,
    coalesce(provisioner <> 'kubernetes.io/no-provisioner', false) AND volume_name IS NULL AS is_provisioned,
    offers IS NULL AND NOT is_provisioned AND (
        (NOT has_class AND NOT list_contains(snapshot.kinds, 'StorageClass'))
        OR ((has_class OR storage_class = '' OR volume_name IS NOT NULL)
            AND NOT list_contains(snapshot.kinds, 'PersistentVolume'))
        OR EXISTS (FROM volumes WHERE is_available IS NULL)
    ) IS true AS is_unknown,
    coalesce(
        tied_by,
        list_sort(list_distinct(flatten([[r.key FOR r IN t.expressions] FOR t IN allowed_topologies]))),
        if('class/' || storage_class IN (FROM attached_volumes), ['topology.kubernetes.io/zone'], NULL)
    ) AS tied_by
FROM waiting
LEFT JOIN offered USING (namespace, name)
LEFT JOIN examples USING (storage_class)
LEFT JOIN storage_classes AS classes ON classes.name = storage_class
CROSS JOIN snapshot
