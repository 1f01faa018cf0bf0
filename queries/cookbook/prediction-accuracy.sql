-- How often was the predicted node right?
-- It needs --records. Only evictions with both a prediction and a landing count. Among nodes that
-- score the same the scheduler draws lots, so a miss is not always an error.
SELECT
    cluster,
    rule,
    count(*) AS landings,
    count(*) FILTER (actual_node = predicted_node) AS as_predicted,
    round(100 * as_predicted / landings, 1) AS as_predicted_percent
FROM receipts
WHERE predicted_node IS NOT NULL AND actual_node IS NOT NULL
GROUP BY cluster, rule
ORDER BY cluster, rule
