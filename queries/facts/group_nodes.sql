-- One row per node that is in a node group.
SELECT node_name, arg_min(name, rank) AS node_group
FROM (
    SELECT unnest(members) AS node_name, name, 1 AS rank FROM declared_groups
    UNION ALL
    SELECT unnest(members), name, 2 FROM found_groups
    WHERE name NOT IN (SELECT name FROM declared_groups WHERE members IS NOT NULL)
)
GROUP BY node_name
