-- One row per generic ephemeral volume that a pod's replacement would get, with its storage class.
-- `is_made_where_it_lands`: the class waits for the pod, or its volumes are tied to no node.
-- Where classes were not captured, that is taken to be so, and `unverified` says it.
WITH wanted AS (
    SELECT pod_id, uid, unnest(ephemeral_volumes) AS volume
    FROM pod_facts
    JOIN pod_specs ON pod_specs.spec_id = replacement_spec_id
),

untied AS (
    SELECT storage_class
    FROM claims
    JOIN volumes ON volumes.name = volume_name
    GROUP BY storage_class
    HAVING bool_and(node_affinity IS NULL AND cardinality(volumes.labels) = 0)
)

SELECT
    pod_id,
    volume.name AS claim,
    classes.name AS storage_class,
    coalesce(
        classes.provisioner <> 'kubernetes.io/no-provisioner'
            AND (waits_for_consumer OR classes.name IN (FROM untied)),
        NOT list_contains(snapshot.kinds, 'StorageClass')
    ) AS is_made_where_it_lands
FROM wanted
LEFT JOIN storage_classes AS classes
    ON classes.name = coalesce(volume.storage_class, (SELECT min(name) FROM storage_classes WHERE is_default))
CROSS JOIN snapshot
