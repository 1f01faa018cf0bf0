-- One row per volume and set of node selector terms that a node must match to use it.
-- The scheduler ignores a volume's matchFields. A zone or region label binds only nodes that have
-- such labels, and a beta key falls back to the current one. A volume that is yet to be made goes by
-- the name class/NAME.
WITH zone_labels AS (
    SELECT name, unnest(map_keys(labels)) AS key, string_split(unnest(map_values(labels)), '__') AS allowed
    FROM volumes
),

given AS (
    SELECT
        name,
        'VolumeBinding' AS filter,
        list_transform(
            list_filter(node_affinity, lambda t: len(t.expressions) + len(t.fields) > 0),
            lambda t: node_term(t.expressions)
        ) AS terms
    FROM volumes
    WHERE node_affinity IS NOT NULL
    UNION ALL
    SELECT 'class/' || name, 'VolumeBinding', [node_term(t.expressions) FOR t IN allowed_topologies]
    FROM storage_classes
    WHERE len(allowed_topologies) > 0
    UNION ALL
    SELECT
        name,
        'VolumeZone',
        [
            node_term([requirement(key, 'In', allowed)]),
            node_term([
                requirement(key, 'DoesNotExist', []),
                requirement(replace(key, 'failure-domain.beta.', 'topology.'), 'In', allowed)
            ]),
            node_term([
                requirement('topology.kubernetes.io/zone', 'DoesNotExist', []),
                requirement('topology.kubernetes.io/region', 'DoesNotExist', []),
                requirement('failure-domain.beta.kubernetes.io/zone', 'DoesNotExist', []),
                requirement('failure-domain.beta.kubernetes.io/region', 'DoesNotExist', [])
            ])
        ]
    FROM zone_labels
)

SELECT name AS volume_name, filter, terms, id_of(terms) AS selection_id FROM given
