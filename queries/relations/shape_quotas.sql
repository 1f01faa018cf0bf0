-- One row per shape, quota whose scopes take it in, and resource that the quota limits for pods.
-- A pod's traits are laid out as labels, so that scopes are matched like any selector.
-- `is_unstated`: a quota on cpu or memory refuses a pod unless each of its containers states them,
-- init containers too. `requirement` says so in words. Where containers were not recorded,
-- only the pod's total can tell.
WITH limited AS (
    SELECT namespace, name, scopes, used, unnest(map_keys(hard)) AS resource, unnest(map_values(hard)) AS hard
    FROM quotas
),

charged AS (
    SELECT
        shapes.shape_id,
        limited.*,
        CASE
            WHEN resource IN ('pods', 'count/pods') THEN 1
            WHEN starts_with(resource, 'limits.') THEN spec.limits[resource[8:]]
            WHEN starts_with(resource, 'requests.') THEN spec.requests[resource[10:]]
            ELSE spec.requests[resource]
        END AS cost,
        [u.container FOR u IN spec.unstated IF u.resource IN (limited.resource, 'requests.' || limited.resource)][1]
            AS container,
        container IS NOT NULL OR (
            spec.unstated IS NULL AND cost IS NULL
            AND regexp_full_match(resource, '(requests\.|limits\.)?(cpu|memory)')
        ) AS is_unstated,
        map_from_entries(list_filter([
            {'key': if(spec.qos_class = 'BestEffort', 'BestEffort', 'NotBestEffort'), 'value': ''},
            {'key': if(spec.has_active_deadline, 'Terminating', 'NotTerminating'), 'value': ''},
            {'key': 'PriorityClass', 'value': spec.priority_class_name},
            {'key': 'CrossNamespacePodAffinity', 'value': if(len(list_filter(
                spec.pod_affinity, lambda t: len(t.namespaces) > 0 OR t.namespace_selector IS NOT NULL
            )) > 0, '', NULL)}
        ], lambda trait: trait.value IS NOT NULL)) AS traits
    FROM limited
    JOIN shapes USING (namespace)
    JOIN pod_specs AS spec USING (spec_id)
)

SELECT
    shape_id,
    namespace,
    name AS quota,
    resource,
    coalesce(cost, 0) AS cost,
    hard - coalesce(used[resource], 0) AS room,
    is_unstated,
    'the quota ' || name || ' requires ' || coalesce('its container ' || container, 'it') || ' to state ' || resource
        AS requirement
FROM charged
WHERE selector_matches(scopes, traits) AND (cost > 0 OR is_unstated)
