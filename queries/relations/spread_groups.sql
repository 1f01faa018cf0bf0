-- One row per spread constraint that some live pod is under. A daemon pod is under none: its node
-- pin leaves it one domain. `workload` is the one with the most such pods.
WITH declaring AS (
    SELECT shape_id, workload, count(*) AS pods
    FROM pod_facts
    JOIN pod_shapes USING (pod_id)
    WHERE is_live AND NOT is_daemon AND NOT is_placeholder
    GROUP BY ALL
)

SELECT
    group_id,
    namespace,
    workload,
    source,
    strategy_id,
    topology_key,
    max_skew,
    when_unsatisfiable,
    min_domains,
    selector_id,
    selector_text(pod_selector.selector) AS selector,
    pool_id
FROM shape_spreads
JOIN declaring USING (shape_id)
QUALIFY row_number() OVER (PARTITION BY group_id ORDER BY declaring.pods DESC, workload) = 1
