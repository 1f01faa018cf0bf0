-- One row per node that is certainly in a group of Cluster Autoscaler's status, which names no nodes.
-- The evidence, best first: the node's name starts with the group's, as on GKE and AKS; the group
-- is named after the node's pool label in the provider's own pattern; or its name has that label's
-- value as a word, and the status counts as many nodes as bear it.
WITH listed AS (
    SELECT
        name,
        regexp_extract(name, '[^/]*$') AS short,
        nullif(regexp_extract(name, '/zones/([^/]+)/', 1), '') AS only_zone,
        label_in_name(name) AS stated,
        coalesce(registered_nodes, target_size) AS expected
    FROM autoscaler_statuses
    WHERE name IS NOT NULL
),

others AS (
    SELECT node_name, zone FROM node_facts JOIN node_zones USING (node_name)
    WHERE NOT map_contains(labels, 'karpenter.sh/nodepool')
),

marked AS (
    FROM node_labels JOIN others USING (node_name) WHERE regexp_matches(key, '(?i)(pool|group)(-name)?$')
),

by_word AS (
    SELECT name, node_name, value
    FROM listed
    JOIN marked ON contains(as_words(short), as_words(value)) AND zone IS NOT DISTINCT FROM coalesce(only_zone, zone)
    WHERE coalesce(map_values(stated)[1] = value, true)
    QUALIFY count(*) OVER (PARTITION BY name, key, value) = expected
        AND length(value) = max(length(value)) OVER (PARTITION BY name)
),

evidence AS (
    SELECT name, node_name, 1 AS rank
    FROM listed
    JOIN others ON regexp_matches(short, '-(grp|vmss)$') AND starts_with(node_name, regexp_replace(short, 'grp$', ''))
    UNION
    SELECT name, node_name, 2 FROM listed JOIN marked ON value IN (name, stated[key])
    UNION
    SELECT name, node_name, 3 FROM by_word QUALIFY count(DISTINCT value) OVER (PARTITION BY name) = 1
),

best AS (
    SELECT *, count(*) OVER (PARTITION BY node_name) AS rivals
    FROM (
        FROM (FROM evidence QUALIFY rank = min(rank) OVER (PARTITION BY name))
        QUALIFY rank = min(rank) OVER (PARTITION BY node_name)
    )
)

SELECT node_name, name AS node_group, if(rank = 1, 'node names', 'node labels') AS nodes_from
FROM best
QUALIFY max(rivals) OVER (PARTITION BY name) = 1
