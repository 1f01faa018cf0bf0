-- One row per NodePool and node that it could launch. See node_templates.
-- No object lists the instance types, so the sizes are those that nodes and NodeClaims show. Unless the
-- pool names its types and all of them are seen, one more row, which is not `is_sized`, stands for the rest.
WITH RECURSIVE machines AS (
    SELECT
        labels['node.kubernetes.io/instance-type'] AS type,
        labels['karpenter.sh/nodepool'] AS home,
        labels,
        if(cardinality(capacity) > 0, capacity, allocatable) AS capacity,
        allocatable
    FROM (SELECT labels, capacity, allocatable FROM nodes UNION ALL SELECT labels, capacity, allocatable FROM node_claims)
    WHERE allocatable['cpu'] > 0 AND EXISTS (FROM node_pools)
),

-- A kubelet's settings differ between pools, so the pool's own example counts first, and then the smallest.
examples AS (
    SELECT
        name,
        type,
        map_from_entries([e FOR e IN map_entries(machines.labels) IF is_size_label(e.key)]) AS size_labels,
        capacity,
        allocatable,
        home IS NOT DISTINCT FROM name OR list_bool_or([
            r.key = 'node.kubernetes.io/instance-type' AND r.operator = 'In' FOR r IN requirements
        ]) IS TRUE AS is_named
    FROM node_pools
    JOIN machines ON type IS NOT NULL OR home = name
    QUALIFY row_number() OVER (
        PARTITION BY name, type, if(type IS NULL, allocatable, NULL)
        ORDER BY home IS DISTINCT FROM name, allocatable['memory'], allocatable, machines.labels
    ) = 1
),

-- A provider's labels give cpus, and memory in MiB.
bounds AS (
    SELECT
        name,
        if(ends_with(r.key, 'cpu'), 'cpu', 'memory') AS resource,
        if(resource = 'cpu', 1000, 2 ** 20) AS unit,
        [least(as_integer(v), 2 ** 40) FOR v IN r.values] AS numbers,
        (CASE r.operator WHEN 'In' THEN list_min(numbers) WHEN 'Gt' THEN numbers[1] + 1 END * unit)::BIGINT AS low,
        (CASE r.operator WHEN 'In' THEN list_max(numbers) WHEN 'Lt' THEN numbers[1] - 1 END * unit)::BIGINT AS high
    FROM (SELECT name, unnest(requirements) AS r FROM node_pools)
    WHERE regexp_matches(r.key, '/(instance|sku)-(cpu|memory)$')
),

ranges AS (
    SELECT
        name,
        map_from_entries(list((resource, low) ORDER BY resource) FILTER (low IS NOT NULL)) AS capacity,
        map_from_entries(list((resource, high) ORDER BY resource) FILTER (high IS NOT NULL)) AS allocatable
    FROM (SELECT name, resource, max(low) AS low, min(high) AS high FROM bounds GROUP BY ALL)
    GROUP BY name
),

seen AS (
    SELECT name, list(type) AS types FROM examples GROUP BY name
),

sizes AS (
    SELECT name, size_labels, capacity, allocatable, is_named, true AS is_sized FROM examples
    UNION ALL
    SELECT name, MAP {}, coalesce(capacity, MAP {}), coalesce(allocatable, MAP {}), true, false
    FROM node_pools
    LEFT JOIN ranges USING (name)
    LEFT JOIN seen USING (name)
    WHERE list_bool_or([
        r.key = 'node.kubernetes.io/instance-type' AND r.operator = 'In' AND list_has_all(types, r.values)
        FOR r IN requirements
    ]) IS NOT true
),

zone_examples AS (
    SELECT
        zone,
        arg_max([e FOR e IN map_entries(labels) IF regexp_matches(e.key, '[/.](zone|zone-id|region)$')],
            (cardinality(labels), node_name)) AS entries
    FROM node_zones
    JOIN node_facts USING (node_name)
    WHERE zone IS NOT NULL
    GROUP BY zone
),

-- The values that each label may take. Those of sizes come with the size.
offered AS (
    SELECT name, r.key, unnest(r.values) AS value
    FROM (SELECT name, unnest(requirements || selector_of(labels)) AS r FROM node_pools)
    WHERE r.operator = 'In' AND (len(r.values) = 1 OR NOT is_size_label(r.key))
    UNION
    SELECT name, 'karpenter.sh/capacity-type', unnest(['on-demand', 'spot']) FROM node_pools
    UNION
    SELECT name, 'topology.kubernetes.io/zone', zone FROM node_pools CROSS JOIN zone_examples
),

options AS (
    SELECT name, key, list(value ORDER BY value) AS allowed
    FROM offered
    JOIN node_pools USING (name)
    WHERE selector_matches([r FOR r IN requirements || selector_of(labels) IF r.key = key], MAP {key: value})
    GROUP BY name, key
),

-- Past 64 combinations, a label keeps its first value.
numbered AS (
    SELECT
        name, key, row_number() OVER earlier AS position,
        if(product(len(allowed)) OVER earlier <= 64, allowed, allowed[:1]) AS allowed
    FROM options
    WINDOW earlier AS (PARTITION BY name ORDER BY key <> 'topology.kubernetes.io/zone', len(allowed), key)
),

choices AS (
    SELECT name, 0::BIGINT AS position, MAP {'karpenter.sh/nodepool': name} AS chosen FROM node_pools
    UNION ALL
    SELECT name, following.position, map_concat(chosen, MAP {key: value})
    FROM choices
    JOIN (SELECT name, position, key, unnest(allowed) AS value FROM numbered) AS following USING (name)
    WHERE following.position = choices.position + 1
),

-- A zone with no node yet has the labels of another, with its own name in them.
placed AS (
    SELECT
        name,
        map_concat(map_from_entries(coalesce(own.entries, [
            {'key': e.key, 'value': if(e.value = other.zone, chosen['topology.kubernetes.io/zone'], e.value)}
            FOR e IN other.entries IF e.value = other.zone OR ends_with(e.key, 'region')
        ], [])), chosen) AS chosen
    FROM (FROM choices QUALIFY position = max(position) OVER (PARTITION BY name))
    LEFT JOIN zone_examples AS own ON own.zone = chosen['topology.kubernetes.io/zone']
    LEFT JOIN (FROM zone_examples ORDER BY zone LIMIT 1) AS other ON true
)

SELECT
    name AS node_group,
    map_concat(chosen, size_labels) AS labels,
    requirements,
    taints,
    capacity,
    allocatable,
    is_sized
FROM placed
JOIN sizes USING (name)
JOIN (SELECT name, requirements || selector_of(labels) AS requirements, taints FROM node_pools) USING (name)
WHERE selector_matches([r FOR r IN requirements IF NOT is_size_label(r.key) AND map_contains(chosen, r.key)], chosen)
    AND selector_matches(
        [r FOR r IN requirements IF is_size_label(r.key) AND (map_contains(size_labels, r.key) OR NOT is_named)],
        size_labels
    )
