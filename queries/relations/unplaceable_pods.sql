-- One row per pod that would have no place on another node, were its autoscaler to remove its own.
-- `cause` is the first of suitability, constraint and room that leaves it none.
-- Each node is judged alone. Its pods have no room if those at least as large as one of them outnumber
-- the places for that one, or outweigh the room there. Only the roomiest nodes are tried, so that pods
-- times nodes is never formed.
WITH volumes_of AS (
    SELECT pod_id, list_sort(list(DISTINCT selection_id)) AS volume_selections
    FROM pod_claims
    JOIN volume_terms USING (volume_name)
    WHERE NOT is_replacement
    GROUP BY pod_id
),

-- The pods of one node that ask for the same.
batches AS MATERIALIZED (
    SELECT
        min(pod_id) AS batch,
        list(pod_id) AS pod_ids,
        node_name AS source,
        shape_id,
        spec_id,
        eligibility_id,
        coalesce(volume_selections, []) AS volume_selections,
        coalesce(requests['cpu'], 0) AS cpu,
        coalesce(requests['memory'], 0) AS memory,
        coalesce([key FOR key IN map_keys(requests) IF contains(key, '/')][1], 'pods') AS device,
        coalesce(requests[device], 1) AS devices,
        id_of({'a': eligibility_id, 'b': volumes_of.volume_selections, 'c': device}) AS need_id
    FROM (SELECT pod_id FROM scale_down_pods WHERE must_move AND autoscaler IS NOT NULL)
    JOIN pod_facts USING (pod_id)
    JOIN pod_shapes USING (pod_id)
    JOIN pod_specs USING (spec_id)
    JOIN spec_facts USING (spec_id)
    LEFT JOIN volumes_of USING (pod_id)
    GROUP BY node_name, shape_id, spec_id, eligibility_id, volumes_of.volume_selections, requests
),

free AS (
    SELECT node_name, map(list(resource), list(greatest(allocatable - requested, 0))) AS amounts
    FROM scale_down_room
    SEMI JOIN (FROM node_facts WHERE is_ready) AS ready USING (node_name)
    GROUP BY node_name
),

needs AS (SELECT DISTINCT need_id, eligibility_id, volume_selections, device FROM batches),

reachable AS (
    SELECT need_id, node_name, count(*) AS selections
    FROM (SELECT need_id, unnest(volume_selections) AS selection_id FROM needs)
    JOIN selection_nodes USING (selection_id)
    GROUP BY ALL
),

hosts AS MATERIALIZED (
    SELECT
        need_id,
        node_name,
        coalesce(amounts['cpu'], 0) AS free_cpu,
        coalesce(amounts['memory'], 0) AS free_memory,
        coalesce(amounts['pods'], 0) AS free_pods,
        coalesce(amounts[device], 0) AS free_devices,
        least(free_pods, free_devices) = 0 AS is_full
    FROM needs
    JOIN eligible_nodes USING (eligibility_id)
    JOIN free USING (node_name)
    LEFT JOIN reachable USING (need_id, node_name)
    WHERE coalesce(selections, 0) = len(volume_selections)
    QUALIFY 40 >= least(
        row_number() OVER (PARTITION BY need_id ORDER BY is_full, free_cpu DESC, node_name),
        row_number() OVER (PARTITION BY need_id ORDER BY is_full, free_memory DESC, node_name),
        row_number() OVER (PARTITION BY need_id ORDER BY is_full, free_cpu::DOUBLE * free_memory DESC, node_name)
    )
),

-- Required affinity and anti-affinity, and hard spread: each bounds a count of pods in a domain.
rules AS MATERIALIZED (
    SELECT batch, source, need_id, shape_id, given.* EXCLUDE (shape_id)
    FROM batches
    JOIN (
        SELECT shape_id, if(is_anti, 'apart', 'beside') AS kind, selector_id, topology_key, NULL AS group_id
        FROM affinity_terms
        WHERE weight IS NULL
        UNION ALL
        SELECT shape_id, 'spread', selector_id, topology_key, group_id
        FROM shape_spreads
        WHERE source = 'pod' AND when_unsatisfiable = 'DoNotSchedule'
    ) AS given USING (shape_id)
),

counted AS MATERIALIZED (
    SELECT selector_id, topology_key, value AS domain, live_placements.node_name, count(*) AS pods
    FROM (SELECT DISTINCT selector_id, topology_key FROM rules)
    JOIN selector_label_sets USING (selector_id)
    JOIN live_placements USING (label_set_id)
    JOIN node_labels ON node_labels.node_name = live_placements.node_name AND key = topology_key
    GROUP BY ALL
),

by_domain AS MATERIALIZED (
    SELECT selector_id, topology_key, domain, sum(pods) AS pods FROM counted GROUP BY ALL
),

-- The emptied node still counts as a domain of a spread, as both autoscalers have it.
leaving AS (
    SELECT
        rules.*,
        counted.domain AS own_domain,
        coalesce(counted.pods, 0) AS gone,
        coalesce(everywhere.pods, 0) = gone AND gone > 0 AS is_first,
        least(least_pods, by_domain.pods - gone) + max_skew AS most
    FROM rules
    LEFT JOIN (SELECT * RENAME (node_name AS source) FROM counted) AS counted
        USING (selector_id, topology_key, source)
    LEFT JOIN by_domain USING (selector_id, topology_key, domain)
    LEFT JOIN (SELECT selector_id, topology_key, sum(pods) AS pods FROM counted GROUP BY ALL) AS everywhere
        USING (selector_id, topology_key)
    LEFT JOIN (SELECT group_id, least_pods, max_skew FROM spread_skews) USING (group_id)
),

ports AS (
    SELECT spec_id, given.port, given.protocol FROM (SELECT spec_id, unnest(host_ports) AS given FROM pod_specs)
),

barred AS (
    SELECT batch, node_name
    FROM (
        SELECT
            batch, node_name, kind, is_first, most, domain,
            coalesce(by_domain.pods, 0) - if(domain = own_domain, gone, 0) AS present
        FROM leaving
        JOIN hosts USING (need_id)
        LEFT JOIN (SELECT node_name, key AS topology_key, value AS domain FROM node_labels)
            USING (node_name, topology_key)
        LEFT JOIN by_domain USING (selector_id, topology_key, domain)
    )
    WHERE CASE kind
        WHEN 'apart' THEN present > 0
        WHEN 'beside' THEN domain IS NULL OR (present = 0 AND NOT is_first)
        ELSE domain IS NULL OR present >= most
    END
    UNION
    SELECT batch, node_name
    FROM batches
    JOIN ports USING (spec_id)
    JOIN hosts USING (need_id)
    SEMI JOIN (FROM pod_facts JOIN ports USING (spec_id) WHERE holds_room) AS taken USING (node_name, port, protocol)
),

offered AS (
    SELECT
        batch,
        bool_or(is_allowed) AS is_allowed,
        sum(places) AS places,
        sum(free_cpu) FILTER (places > 0) AS free_cpu,
        sum(free_memory) FILTER (places > 0) AS free_memory
    FROM (
        SELECT
            batch, free_cpu, free_memory,
            barred.batch IS NULL AS is_allowed,
            is_allowed::INTEGER * least(
                free_pods, free_cpu // nullif(cpu, 0), free_memory // nullif(memory, 0),
                free_devices // nullif(devices, 0)
            ) AS places
        FROM batches
        JOIN hosts USING (need_id)
        LEFT JOIN barred USING (batch, node_name)
        WHERE node_name <> source
    )
    GROUP BY batch
),

asked AS (
    SELECT
        own.batch,
        sum(len(other.pod_ids)) AS pods,
        sum(len(other.pod_ids) * other.cpu::DOUBLE) AS cpu,
        sum(len(other.pod_ids) * other.memory::DOUBLE) AS memory
    FROM batches AS own
    JOIN batches AS other USING (source, need_id)
    WHERE other.cpu >= own.cpu AND other.memory >= own.memory
        AND (other.batch = own.batch OR own.batch NOT IN (SELECT batch FROM barred))
    GROUP BY own.batch
)

SELECT
    unnest(pod_ids) AS pod_id,
    source AS node_name,
    CASE WHEN is_allowed IS NULL THEN 'suitability' WHEN NOT is_allowed THEN 'constraint' ELSE 'room' END AS cause
FROM batches
JOIN asked USING (batch)
LEFT JOIN offered USING (batch)
WHERE coalesce(asked.pods > places OR asked.cpu > free_cpu OR asked.memory > free_memory, true)
