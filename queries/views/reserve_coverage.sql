-- One row per reserve and domain whose loss it is for.
-- It compares totals, so `simulate` may find more pods short. Only placeholders are taken to yield.
--
-- Key: label, domain
-- label: The node label of `advise --reserve`.
-- domain: Its value.
-- placeholders: Those that run elsewhere.
-- pending_placeholders: Those of the whole reserve with no node.
-- pods: The pods there that room would help.
-- pods_short: At least so many would find none.
WITH reserves AS (
    SELECT label, arg_max(namespaces, (replicas, name)) AS namespaces FROM reserve_deployments GROUP BY label
),

domains AS MATERIALIZED (
    SELECT label, namespaces, value AS domain, node_name
    FROM reserves
    JOIN node_labels ON key = label
    WHERE may_fail(key, value)
),

-- A pod is left out if anything but room might keep it away.
displaced AS MATERIALIZED (
    SELECT label, domain, pod_id, eligibility_id, map_concat(requests, MAP {'pods': 1::BIGINT}) AS requests
    FROM domains
    JOIN pod_facts USING (node_name)
    JOIN pod_specs ON pod_specs.spec_id = replacement_spec_id
    JOIN spec_facts ON spec_facts.spec_id = replacement_spec_id
    WHERE is_live AND owner_kind <> 'Job' AND NOT is_daemon AND NOT is_static AND priority >= 0
        AND preemption_policy <> 'Never'
        AND coalesce(list_contains(namespaces, namespace), true)
        AND pod_id NOT IN (SELECT pod_id FROM pod_claims JOIN volume_terms USING (volume_name))
        AND len([t FOR t IN tolerations IF t.key = '' AND t.effect IN ('', 'NoExecute')]) = 0
        AND len([t FOR t IN pod_affinity IF t.weight IS NULL AND NOT (t.is_anti AND t.topology_key = 'kubernetes.io/hostname')]) = 0
        AND len([
            c FOR c IN spread_constraints
            IF c.when_unsatisfiable = 'DoNotSchedule' AND (c.node_taints_policy <> 'Honor' OR c.min_domains > 1)
        ]) = 0
),

-- A reach is the open nodes that some pods may use. Those of a narrower one compete for them too.
reaches AS MATERIALIZED (
    SELECT min(eligibility_id) AS reach, list(eligibility_id) AS eligibilities, members
    FROM (
        SELECT eligibility_id, list_sort(list(node_name)) AS members
        FROM eligible_nodes
        SEMI JOIN displaced USING (eligibility_id)
        SEMI JOIN (FROM node_facts WHERE is_ready) AS ready USING (node_name)
        GROUP BY eligibility_id
    )
    GROUP BY members
),

confined AS (
    SELECT label, domain, reach
    FROM (SELECT reach, len(members) AS size, unnest(members) AS node_name FROM reaches)
    JOIN domains USING (node_name)
    GROUP BY ALL
    HAVING count(*) = max(size)
),

helped AS MATERIALIZED (
    FROM displaced
    JOIN (SELECT reach, unnest(eligibilities) AS eligibility_id FROM reaches) USING (eligibility_id)
    ANTI JOIN confined USING (label, domain, reach)
),

asked AS MATERIALIZED (
    SELECT label, domain, wider AS reach, entry.key AS resource, entry.value AS amount, count(*) AS pods
    FROM (SELECT label, domain, reach, unnest(map_entries(requests)) AS entry FROM helped)
    JOIN (
        SELECT own.reach, other.reach AS wider
        FROM reaches AS own JOIN reaches AS other ON list_has_all(other.members, own.members)
    ) USING (reach)
    WHERE entry.value > 0
    GROUP BY ALL
),

-- The few largest requests, and the smallest. Pods of at least that size can use only gaps as large.
sizes AS (
    SELECT reach, resource, amount AS size
    FROM (SELECT DISTINCT reach, resource, amount FROM asked)
    WINDOW largest AS (PARTITION BY reach, resource ORDER BY amount DESC)
    QUALIFY row_number() OVER largest <= 8 OR lead(amount) OVER largest IS NULL
),

yielded AS (
    SELECT node_name, resource, sum(if(resource = 'pods', 1, requests[resource])) AS amount
    FROM pod_facts
    JOIN pod_specs USING (spec_id)
    JOIN node_usage USING (node_name)
    WHERE holds_room AND (is_placeholder OR is_terminating) AND EXISTS (FROM reserves)
    GROUP BY ALL
),

gaps AS MATERIALIZED (
    SELECT reach, resource, size, node_name, allocatable - requested + coalesce(amount, 0) AS room
    FROM sizes
    JOIN (SELECT reach, unnest(members) AS node_name FROM reaches) USING (reach)
    JOIN node_usage USING (node_name, resource)
    LEFT JOIN yielded USING (node_name, resource)
    WHERE room >= size
),

shortfalls AS (
    SELECT label, domain, max(greatest(
        pods - coalesce(whole.places, 0) + coalesce(lost.places, 0),
        ceil((wanted - coalesce(whole.room, 0) + coalesce(lost.room, 0)) / largest)
    )) AS pods_short
    FROM (
        SELECT label, domain, reach, resource, size, sum(pods) AS pods, sum(pods * amount::HUGEINT) AS wanted,
            max(amount) AS largest
        FROM asked
        JOIN sizes USING (reach, resource)
        WHERE amount >= size
        GROUP BY ALL
    )
    LEFT JOIN (
        SELECT reach, resource, size, sum(room) AS room, sum(room // size) AS places FROM gaps GROUP BY ALL
    ) AS whole USING (reach, resource, size)
    LEFT JOIN (
        SELECT label, domain, reach, resource, size, sum(room) AS room, sum(room // size) AS places
        FROM gaps JOIN domains USING (node_name) GROUP BY ALL
    ) AS lost USING (label, domain, reach, resource, size)
    GROUP BY ALL
),

own AS MATERIALIZED (
    SELECT label, node_name, is_live, is_waiting FROM reserve_deployments JOIN pod_facts USING (namespace, workload)
)

SELECT
    label,
    domain,
    coalesce(running, 0) - coalesce(here, 0) AS placeholders,
    coalesce(waiting, 0) AS pending_placeholders,
    coalesce(pods, 0) AS pods,
    greatest(pods_short, 0)::BIGINT AS pods_short
FROM (SELECT DISTINCT label, domain FROM domains)
LEFT JOIN (
    SELECT label, count(*) FILTER (is_live) AS running, count(*) FILTER (is_waiting) AS waiting FROM own GROUP BY label
) USING (label)
LEFT JOIN (
    SELECT label, domain, count(*) AS here FROM own JOIN domains USING (label, node_name) WHERE is_live GROUP BY ALL
) USING (label, domain)
LEFT JOIN (SELECT label, domain, count(*) AS pods FROM helped GROUP BY ALL) USING (label, domain)
LEFT JOIN shortfalls USING (label, domain)
ORDER BY label, domain
