-- One row per serving pod of a Service that its workload's health does not vouch for: it selects only
-- some of a controller's pods, or those of several, or goes by a label that a new pod would lack.
-- `serving` counts the Service's pods. `rejoins`: it will select the pod's replacement. Where the
-- template is not known, that is taken to be so.
WITH present AS (
    SELECT
        pod_id, label_set_id, owner_uid, controller_id, is_serving,
        count(*) OVER (PARTITION BY controller_id) AS siblings
    FROM pod_facts
    JOIN pod_shapes USING (pod_id)
    JOIN pod_availability USING (pod_id)
    WHERE NOT is_finished AND NOT is_terminating
),

selected AS (
    SELECT
        selector_id, owner_uid, controller_id, siblings,
        count(*) AS pods,
        coalesce(list(pod_id) FILTER (is_serving), []) AS pod_ids
    FROM present
    JOIN selector_label_sets USING (label_set_id)
    SEMI JOIN service_selectors USING (selector_id)
    GROUP BY ALL
),

parts AS (
    SELECT
        given.namespace,
        service,
        pod_ids,
        coalesce(cardinality(template_labels), 0) = 0 OR selector_matches([
            needed FOR needed IN given.pod_selector.selector IF needed.key NOT IN (
                'statefulset.kubernetes.io/pod-name', 'apps.kubernetes.io/pod-index', 'controller-revision-hash'
            )
        ], template_labels) AS rejoins,
        (sum(len(pod_ids)) OVER whole)::BIGINT AS serving,
        min(controller_id) OVER whole = max(controller_id) OVER whole AND sum(pods) OVER whole = siblings
            AS is_of_one
    FROM service_selectors AS given
    JOIN selected USING (selector_id)
    LEFT JOIN owners ON owners.uid = selected.owner_uid
    ANTI JOIN (SELECT namespace, name FROM services WHERE type = 'ExternalName') AS aliases
        ON (aliases.namespace, aliases.name) = (given.namespace, service)
    WINDOW whole AS (PARTITION BY given.namespace, service)
)

SELECT unnest(pod_ids) AS pod_id, namespace, service, serving, rejoins
FROM (FROM parts QUALIFY NOT bool_and(is_of_one AND rejoins) OVER (PARTITION BY namespace, service))
