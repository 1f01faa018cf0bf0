-- One row per node group that is no NodePool, and zone. See node_templates.
-- A new node has the labels and taints that all of the group's nodes in that zone share, and the size
-- of the smallest. Of a group with no node, only its name and the policy's selector tell anything.
WITH members AS (
    SELECT node_group, zone, nodes.*, count(*) OVER (PARTITION BY node_group, zone) AS siblings
    FROM group_nodes
    JOIN node_zones USING (node_name)
    JOIN nodes ON name = node_name
    WHERE node_group NOT IN (SELECT name FROM node_pools)
),

shared_labels AS (
    SELECT node_group, zone, map_from_entries(list(entry ORDER BY entry)) AS labels
    FROM (
        SELECT node_group, zone, entry
        FROM (SELECT *, unnest(map_entries(labels)) AS entry FROM members)
        WHERE entry.value <> name AND entry.value IS DISTINCT FROM labels['kubernetes.io/hostname']
        GROUP BY ALL HAVING count(*) = max(siblings)
    )
    GROUP BY ALL
),

shared_taints AS (
    SELECT node_group, zone, list(taint ORDER BY taint) AS taints
    FROM (
        SELECT node_group, zone, taint
        FROM (SELECT *, unnest(taints) AS taint FROM members)
        WHERE NOT is_passing(taint.key)
        GROUP BY ALL HAVING count(*) = max(siblings)
    )
    GROUP BY ALL
),

smallest AS (
    SELECT node_group, zone, name AS model, if(cardinality(capacity) > 0, capacity, allocatable) AS capacity, allocatable
    FROM members
    WHERE allocatable['cpu'] > 0
    QUALIFY row_number() OVER (
        PARTITION BY node_group, zone ORDER BY NOT is_ready, allocatable['cpu'], allocatable['memory'], name
    ) = 1
)

SELECT
    smallest.node_group, coalesce(labels, MAP {}) AS labels, coalesce(taints, []) AS taints, capacity, allocatable,
    true AS is_sized, model
FROM smallest
LEFT JOIN shared_labels AS l ON l.node_group = smallest.node_group AND l.zone IS NOT DISTINCT FROM smallest.zone
LEFT JOIN shared_taints AS t ON t.node_group = smallest.node_group AND t.zone IS NOT DISTINCT FROM smallest.zone
UNION ALL
SELECT
    name,
    map_concat(
        label_in_name(name),
        map_from_entries([
            (r.key, r.values[1]) FOR r, i IN coalesce(node_selector, [])
            IF r.operator = 'In' AND list_position([other.key FOR other IN node_selector], r.key) = i
        ])
    ),
    [], MAP {}, MAP {}, false, NULL
FROM group_facts
LEFT JOIN declared_groups USING (name)
WHERE nodes = 0 AND NOT is_unmatched AND autoscaler IS DISTINCT FROM 'karpenter'
