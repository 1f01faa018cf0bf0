-- One row per object that an HPA or KEDA scales. `target` is its Kind/name, and `workload` that of its
-- topmost owner. KEDA makes an HPA of its own, which cannot go to zero, so the ScaledObject counts first.
WITH scalers AS (
    SELECT namespace, 'ScaledObject/' || name AS scaler, target_kind, target_name, min_replicas, max_replicas
    FROM scaled_objects
    UNION ALL
    SELECT namespace, 'HorizontalPodAutoscaler/' || name, target_kind, target_name, min_replicas, max_replicas
    FROM autoscalers
),

tops AS (
    SELECT namespace, kind, name, arg_max(ancestor_kind || '/' || ancestor_name, depth) AS workload
    FROM owners JOIN owner_chains USING (uid) GROUP BY ALL
)

SELECT
    scalers.namespace,
    coalesce(kind, target_kind) || '/' || target_name AS target,
    coalesce(tops.workload, target) AS workload,
    min_replicas,
    max_replicas,
    scaler
FROM scalers
LEFT JOIN tops ON tops.namespace = scalers.namespace AND lower(kind) = lower(target_kind) AND name = target_name
QUALIFY row_number() OVER (
    PARTITION BY scalers.namespace, target ORDER BY NOT starts_with(scaler, 'ScaledObject/'), max_replicas DESC, scaler
) = 1
