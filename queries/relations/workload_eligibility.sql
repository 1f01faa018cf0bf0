-- One row per workload, as NAMESPACE/Kind/name, and eligibility (see eligible_nodes) that its next
-- pod may have. One that has no pod now, such as a CronJob between runs, goes by its template.
WITH specs AS (
    SELECT namespace, workload, replacement_spec_id AS spec_id
    FROM pod_facts
    WHERE NOT is_finished AND NOT is_daemon AND NOT is_static
    UNION
    SELECT namespace, kind || '/' || name, template_spec_id
    FROM owners
    WHERE kind IN ('Deployment', 'StatefulSet', 'CronJob') AND owner_uid IS NULL AND NOT is_deleting
)

SELECT DISTINCT namespace || '/' || workload AS workload, eligibility_id
FROM specs
JOIN spec_facts USING (spec_id)
ANTI JOIN (FROM pod_facts WHERE is_placeholder) AS placeholders USING (namespace, workload)
