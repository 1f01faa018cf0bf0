-- One row per node and resource that it offers: what is allocatable, and what the pods that hold
-- room on it request. cpu is in millicores, the rest in whole units. `yielding` is the placeholders' part.
WITH holders AS (
    SELECT node_name, spec_id, is_placeholder, count(*) AS pods
    FROM pod_facts
    WHERE holds_room
    GROUP BY ALL
),

spec_requests AS (
    SELECT spec_id, unnest(map_keys(requests)) AS resource, unnest(map_values(requests)) AS amount
    FROM pod_specs
    UNION ALL
    SELECT spec_id, 'pods', 1 FROM pod_specs
),

requested AS (
    SELECT node_name, resource, sum(amount::DOUBLE * pods) AS amount,
        sum(amount::DOUBLE * pods) FILTER (is_placeholder) AS yielding
    FROM holders
    JOIN spec_requests USING (spec_id)
    GROUP BY ALL
),

offered AS (
    SELECT
        name AS node_name,
        unnest(map_keys(allocatable)) AS resource,
        unnest(map_values(allocatable)) AS allocatable
    FROM nodes
)

SELECT
    node_name,
    resource,
    allocatable,
    least(coalesce(requested.amount, 0), 9e18)::BIGINT AS requested,
    least(coalesce(yielding, 0), 9e18)::BIGINT AS yielding
FROM offered
LEFT JOIN requested USING (node_name, resource)
