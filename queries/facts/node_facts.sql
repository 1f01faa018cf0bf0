-- One row per node. `node_id` counts from 0 in name order.
-- `is_selected`: the policy's nodeSelector matches it.
SELECT
    (row_number() OVER (ORDER BY nodes.name) - 1)::INTEGER AS node_id,
    nodes.name AS node_name,
    nodes.labels,
    nodes.is_ready,
    nodes.is_unschedulable,
    selector_matches(policy_settings.node_selector, nodes.labels) AS is_selected
FROM nodes
CROSS JOIN policy_settings
