-- One row per group of `resettle.nodeGroups`. An entry corrects the group that the cluster shows under
-- its name, or with just its nodes, and else declares one. A node belongs to the first that selects it.
WITH selected AS (
    SELECT position, list(node_name ORDER BY node_name) AS members
    FROM (
        SELECT node_name, min(position) AS position
        FROM policy_node_groups
        JOIN node_facts ON len(node_selector) > 0 AND selector_matches(node_selector, labels)
        GROUP BY node_name
    )
    GROUP BY position
),

named AS (
    SELECT
        coalesce(by_name.name, by_nodes.name, by_label.name, given.name, selector_text(node_selector)) AS name,
        position,
        node_selector,
        if(len(node_selector) > 0, coalesce(selected.members, []), NULL) AS members,
        given.min_nodes,
        given.max_nodes
    FROM policy_node_groups AS given
    LEFT JOIN selected USING (position)
    LEFT JOIN found_groups AS by_name ON by_name.name = given.name
    LEFT JOIN found_groups AS by_nodes ON by_nodes.members = selected.members
    LEFT JOIN node_pools AS by_label ON selector_text(node_selector) = 'karpenter.sh/nodepool=' || by_label.name
)

FROM named QUALIFY row_number() OVER (PARTITION BY name ORDER BY position) = 1
