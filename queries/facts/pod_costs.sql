-- One row per pod. `loss_rank` orders pods by how much losing one hurts, least first: low priority,
-- then BestEffort before Burstable before Guaranteed, unready, no Service's last, low deletion cost,
-- not marked prefer-no-eviction, and not its workload's only Ready replica.
WITH counted AS (
    SELECT
        *,
        is_live AND is_ready AND count(*) FILTER (is_live AND is_ready) OVER (
            PARTITION BY namespace, workload
        ) = 1 AS is_only_replica
    FROM (SELECT pod_id, uid, spec_id, namespace, workload, effective_priority, is_live, is_ready FROM pod_facts)
)

SELECT
    pod_id,
    is_only_replica,
    row_number() OVER (
        ORDER BY
            effective_priority,
            list_position(['BestEffort', 'Burstable', 'Guaranteed'], qos_class),
            counted.is_ready,
            pod_id IN (SELECT pod_id FROM service_pods WHERE serving = 1),
            coalesce(try_cast(annotations['controller.kubernetes.io/pod-deletion-cost'] AS BIGINT), 0),
            map_contains(annotations, 'descheduler.alpha.kubernetes.io/prefer-no-eviction'),
            is_only_replica,
            pod_id
    ) AS loss_rank
FROM counted
JOIN pod_specs USING (spec_id)
JOIN pods USING (uid)
