-- One row per finding of an enabled rule: about a pod, a workload's constraint, or a node.
-- `is_hard`: a rule that the scheduler enforces is broken.
-- `action` is what could mend it: move, restart (anywhere), remove (no replacement is due),
-- make-room, or report (no eviction). `subject_id` names the term or group within the snapshot.
-- Under a cap, findings with the lowest `urgency` go first.
-- A placeholder has none. `rule_findings` is the union of the files here that are named *_findings.sql.
WITH found AS (
    SELECT
        NULL::VARCHAR AS rule, NULL::VARCHAR AS namespace, NULL::VARCHAR AS workload,
        NULL::INTEGER AS pod_id, NULL::VARCHAR AS node_name, NULL::BIGINT AS subject_id,
        NULL::BIGINT AS urgency, NULL::VARCHAR AS profile
    WHERE false
    UNION ALL BY NAME FROM rule_findings
)

SELECT
    strategy_id,
    coalesce(found.profile, policy_strategies.profile, '') AS profile,
    coalesce(found.rule, policy_strategies.rule) AS rule,
    found.kind,
    found.is_hard,
    found.action,
    coalesce(found.namespace, pod_facts.namespace) AS namespace,
    coalesce(found.workload, pod_facts.workload) AS workload,
    pod_facts.name AS pod,
    pod_facts.uid AS pod_uid,
    coalesce(found.node_name, pod_facts.node_name) AS node_name,
    found.message,
    pod_id,
    found.subject_id,
    coalesce(found.urgency, 0) AS urgency
FROM found
LEFT JOIN policy_strategies USING (strategy_id)
LEFT JOIN pod_facts USING (pod_id)
ANTI JOIN (
    SELECT namespace, workload FROM pod_facts GROUP BY ALL HAVING bool_and(is_placeholder)
) AS placeholders ON placeholders.namespace = found.namespace AND placeholders.workload = found.workload
WHERE pod_facts.is_placeholder IS NOT true
