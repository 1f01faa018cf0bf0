-- One row per kind of node that a group could add, limits aside. `template_id` counts from 0.
-- `room` is what its daemon pods and static pods leave, and `host_ports` are theirs. Where it is not
-- `is_sized`, `capacity` is the least and `room` the most that the group's requirements allow, if they say.
WITH offers AS (
    SELECT
        (row_number() OVER (ORDER BY node_group, is_sized, allocatable['cpu'], allocatable['memory'], labels, allocatable) - 1)
            ::INTEGER AS template_id,
        * REPLACE (
            map_concat(labels, MAP {'kubernetes.io/hostname': ''}) AS labels,
            coalesce(requirements, []) AS requirements
        )
    FROM (FROM pool_templates UNION ALL BY NAME FROM copied_templates)
),

-- A running pod shows what admission adds to its DaemonSet's template.
daemons AS (
    SELECT arg_min(spec_id, (rank, spec_id)) AS spec_id
    FROM (
        SELECT owner_uid AS uid, replacement_spec_id AS spec_id, 1 AS rank FROM pods WHERE owner_kind = 'DaemonSet'
        UNION
        SELECT uid, template_spec_id, 2 FROM owners WHERE kind = 'DaemonSet' AND template_spec_id IS NOT NULL
    )
    GROUP BY uid
),

residents AS (
    SELECT template_id, requests, host_ports
    FROM daemons
    JOIN pod_specs USING (spec_id)
    CROSS JOIN offers
    WHERE is_sized
        AND template_matches(node_terms(node_selector, required_node_affinity), labels, [], true)
        AND len([t FOR t IN taints IF t.effect <> 'PreferNoSchedule' AND NOT tolerates(tolerations, t)]) = 0
    UNION ALL
    SELECT template_id, requests, host_ports
    FROM offers
    JOIN pod_facts ON node_name = model
    JOIN pod_specs USING (spec_id)
    WHERE is_static AND holds_room
),

taken AS (
    SELECT template_id, list(requests) AS asked, list_sort(flatten(list(host_ports))) AS host_ports
    FROM residents GROUP BY template_id
)

SELECT
    template_id,
    node_group,
    coalesce(labels['topology.kubernetes.io/zone'], labels['failure-domain.beta.kubernetes.io/zone']) AS zone,
    labels,
    requirements,
    taints,
    capacity,
    map_from_entries([
        (e.key, greatest(e.value - coalesce(if(e.key = 'pods', len(asked), list_sum([r[e.key] FOR r IN asked])), 0), 0)::BIGINT)
        FOR e IN map_entries(allocatable)
    ]) AS room,
    coalesce(host_ports, []) AS host_ports,
    is_sized
FROM offers
LEFT JOIN taken USING (template_id)
ORDER BY template_id
