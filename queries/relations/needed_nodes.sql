-- One row per set of nodes of which at least `fewest` must stay open, whatever runs on them now.
-- `why` is said of a node that cannot be spared. Of several, the lowest `position` speaks.
WITH pools AS (
    SELECT
        name AS node_name,
        list_sort([taint_text(taint) FOR taint IN taints IF NOT is_passing(taint.key)]) AS own
    FROM nodes
),

disks AS (
    SELECT selection_id, min(claims.namespace || '/' || claims.name) AS claim
    FROM claims
    JOIN volume_terms USING (volume_name)
    WHERE ephemeral_pod_uid IS NULL
    GROUP BY selection_id
),

last_ones AS (
    SELECT 1 AS position, 'that ' || workload || ' can use' AS whose, list(node_name) AS node_names
    FROM (SELECT eligibility_id, min(workload) AS workload FROM workload_eligibility GROUP BY ALL)
    JOIN eligible_nodes USING (eligibility_id)
    GROUP BY eligibility_id, workload
    UNION ALL
    SELECT
        2,
        coalesce('in zone ' || zone || ' ', '') || 'of the pool with the taint ' || array_to_string(own, ' and '),
        list(node_name)
    FROM pools
    JOIN node_zones USING (node_name)
    JOIN node_prices USING (node_name)
    WHERE len(own) > 0
    GROUP BY pool, own, zone
    UNION ALL
    -- removable_nodes keeps a volume's only node.
    SELECT 3, 'that can use the volume of the claim ' || claim, list(node_name)
    FROM disks
    JOIN selection_nodes USING (selection_id)
    GROUP BY selection_id, claim
    HAVING count(*) > 1
)

SELECT position, node_names, 1 AS fewest, 'it is the last open node ' || whose AS why, '' AS remedy FROM last_ones
UNION ALL
-- A daemon pod is lost with its node, and its budget does not recover.
SELECT
    4,
    list(DISTINCT node_name),
    count(DISTINCT node_name) - disruptions_allowed,
    'the budget ' || pod_budgets.namespace || '/' || budget || ' can spare no more daemon pods',
    'loosen that budget'
FROM pod_budgets
JOIN pod_facts USING (pod_id)
WHERE is_live AND (is_daemon OR is_static)
GROUP BY pod_budgets.namespace, budget, disruptions_allowed
UNION ALL
-- The autoscaler would not delete a node below the minimum, so it would only stand idle.
SELECT
    5,
    list(node_name),
    min_nodes,
    'the ' || title || ' keeps at least ' || min_nodes || if(min_nodes = 1, ' node', ' nodes'),
    'lower that minimum'
FROM group_facts
JOIN group_nodes ON node_group = name
WHERE min_nodes > 0
GROUP BY title, min_nodes
