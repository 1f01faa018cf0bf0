-- One row per pod: when its replacement comes, and at what priority, which is resolved anew.
-- `waits_for_old`: the controller makes it only once the old pod is gone.
SELECT
    pod_id,
    coalesce(
        pod_facts.owner_kind = 'StatefulSet'
        OR (pod_facts.owner_kind = 'DaemonSet' AND NOT coalesce(owners.has_surge, false))
        OR owners.job_waits_for_termination,
        false
    ) AS waits_for_old,
    coalesce(
        priorities.value,
        if(priority_class_name IS NULL, (SELECT min(value) FROM priorities WHERE is_global_default), NULL),
        pod_facts.priority
    ) AS priority,
    owners.job_failures_left
FROM pod_facts
JOIN pod_specs ON pod_specs.spec_id = pod_facts.replacement_spec_id
LEFT JOIN owners ON owners.uid = pod_facts.owner_uid
LEFT JOIN priorities ON priorities.name = pod_specs.priority_class_name
