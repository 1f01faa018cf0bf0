-- RemoveDuplicates. One row per group of like pods with more on some node than an even share.
WITH sharing AS (
    SELECT strategy_id, group_id, max_per_node, duplicate_groups.node_name, namespace, workload, count(*) AS pods
    FROM duplicate_groups
    JOIN pod_facts USING (pod_id)
    SEMI JOIN policy_duplicates USING (strategy_id)
    GROUP BY ALL
    HAVING count(*) > max_per_node
)

SELECT
    strategy_id,
    'duplicates' AS kind,
    false AS is_hard,
    'move' AS action,
    namespace,
    workload,
    group_id AS subject_id,
    format(
        'an even share is {} a node ({}{})',
        max_per_node,
        array_to_string(list(node_name || '=' || pods ORDER BY pods DESC, node_name)[:4], ', '),
        if(count(*) > 4, ', ...', '')
    ) AS message
FROM sharing
GROUP BY strategy_id, group_id, max_per_node, namespace, workload
