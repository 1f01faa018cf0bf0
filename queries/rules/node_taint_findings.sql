-- RemovePodsViolatingNodeTaints. One row per live pod that does not tolerate a taint of its node.
-- The taint of a plan's own cordon is left to emptied_node_findings.
SELECT
    strategy_id,
    'node-taint' AS kind,
    bool_or(taint.effect = 'NoSchedule') AS is_hard,
    'move' AS action,
    pod_id,
    'does not tolerate ' || string_agg(taint_text(taint), ', ' ORDER BY taint) || ' on node '
    || node_name AS message
FROM pod_facts
JOIN spec_facts USING (spec_id)
JOIN offending_taints USING (tolerations_id, node_name)
SEMI JOIN strategy_pods USING (strategy_id, pod_id)
SEMI JOIN policy_node_taints USING (strategy_id)
WHERE is_live
    AND NOT (taint.key = 'node.kubernetes.io/unschedulable' AND node_name IN (SELECT node_name FROM emptied_nodes))
GROUP BY strategy_id, pod_id, node_name
