-- One row per pod behind a LoadBalancer Service that has no readiness gate, and so is Ready before
-- the load balancer has taken it up.
SELECT pod_id
FROM pod_shapes
JOIN pod_facts USING (pod_id)
JOIN pod_specs USING (spec_id)
WHERE NOT has_readiness_gates AND label_set_id IN (
    SELECT label_set_id FROM selector_label_sets WHERE selector_id IN (
        SELECT id_of(pod_selector([namespace], NULL, selector)) FROM services WHERE type = 'LoadBalancer'
    )
)
