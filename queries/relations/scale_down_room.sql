-- One row per node and resource that it offers: `node_usage` as the node's autoscaler sees it.
WITH passed_over AS (
    SELECT node_name, resource, sum(if(resource = 'pods', 1, requests[resource])) AS amount
    FROM pod_facts
    ANTI JOIN scale_down_pods USING (pod_id)
    JOIN pod_specs USING (spec_id)
    JOIN node_usage USING (node_name)
    WHERE is_live
    GROUP BY ALL
)

SELECT node_name, resource, allocatable, (requested - coalesce(amount, 0))::BIGINT AS requested
FROM node_usage
LEFT JOIN passed_over USING (node_name, resource)
