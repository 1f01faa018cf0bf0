-- One row per eligibility (nodeSelector, required node affinity and tolerations) and node that
-- suits it. Cordoned nodes suit only pods that tolerate the cordon.
SELECT wants.eligibility_id, selection_nodes.node_name
FROM (SELECT DISTINCT eligibility_id, selection_id, tolerations_id FROM spec_facts) AS wants
JOIN selection_nodes USING (selection_id)
ANTI JOIN (FROM untolerated_taints WHERE is_filter) AS barred USING (tolerations_id, node_name)
