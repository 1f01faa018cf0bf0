-- One row per volume and set of node selector terms that a node must match to use it.
-- The scheduler ignores a volume's matchFields. A zone or region label binds only nodes that have
-- such labels, and a beta key falls back to the current one.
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
