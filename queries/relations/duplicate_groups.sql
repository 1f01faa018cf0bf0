-- One row per duplicates strategy and live pod that it looks at. Pods of one owner with the same
-- images share a `group_id`.
--   max_per_node = ceil(pods / nodes that suit them), for groups that at least two nodes suit.
WITH members AS (
    SELECT
        strategy_id,
        pod_id,
        node_name,
        replacement_spec_id,
        id_of({'strategy': strategy_id, 'owner': owner_uid, 'images': list_sort(images)}) AS group_id
    FROM policy_duplicates
    JOIN strategy_pods USING (strategy_id)
    JOIN pod_facts USING (pod_id)
    JOIN pod_specs USING (spec_id)
    WHERE is_live AND NOT is_daemon AND owner_kind <> 'Node'
        AND NOT list_contains(exclude_owner_kinds, owner_kind)
),

targets AS (
    SELECT eligibility_id, count(*) AS nodes
    FROM eligible_nodes
    JOIN node_facts USING (node_name)
    WHERE is_ready AND is_selected
    GROUP BY eligibility_id
),

limits AS (
    SELECT group_id, ceil(count(*) / min(targets.nodes))::BIGINT AS max_per_node
    FROM members
    JOIN spec_facts ON spec_facts.spec_id = members.replacement_spec_id
    JOIN targets USING (eligibility_id)
    GROUP BY group_id
    HAVING count(*) > 1 AND min(targets.nodes) > 1
)

SELECT strategy_id, group_id, pod_id, node_name, max_per_node
FROM members
JOIN limits USING (group_id)
