-- One row per replicated workload and pod template: what its manifest says of spreading, and how
-- its pods stand. An operator may own several Deployments, so `object` names the one that is meant.
-- `is_patchable`: a Deployment or StatefulSet that no controller would change back.
-- `is_held`: its volumes decide where its pods run.
WITH members AS (
    SELECT
        pod_facts.*,
        if(direct.kind = 'ReplicaSet' AND direct.owner_uid IS NOT NULL, direct.owner_uid, pod_facts.owner_uid)
            AS object_uid,
        coalesce(pods.replacement_labels, pods.labels) AS labels,
        pods.created_at
    FROM pod_facts
    JOIN pods USING (uid)
    LEFT JOIN owners AS direct ON direct.uid = pod_facts.owner_uid
    WHERE NOT is_finished AND NOT is_terminating AND NOT is_daemon AND NOT is_placeholder
        AND pod_facts.owner_kind NOT IN ('Job', 'Node')
),

held AS (
    SELECT DISTINCT pod_id FROM pod_claims SEMI JOIN volume_terms USING (volume_name)
),

gathered AS (
    SELECT
        namespace,
        workload,
        object_uid,
        list(pod_id) AS pod_ids,
        count(*) AS pods,
        max(priority) AS priority,
        count(held.pod_id) > 0 AS is_held,
        arg_max(replacement_spec_id, (created_at, pod_id)) AS spec_id,
        arg_max(labels, (created_at, pod_id)) AS pod_labels
    FROM members
    LEFT JOIN held USING (pod_id)
    GROUP BY namespace, workload, object_uid
),

offers AS (
    SELECT
        eligibility_id,
        count(*) AS suitable_nodes,
        count(DISTINCT labels['topology.kubernetes.io/zone']) AS suitable_zones
    FROM eligible_nodes
    JOIN node_facts USING (node_name)
    GROUP BY eligibility_id
)

SELECT
    gathered.* EXCLUDE (object_uid, spec_id, pod_labels),
    coalesce(owners.kind || '/' || owners.name, workload) AS object,
    places.is_on_one_node IS true AS is_on_one_node,
    places.is_in_one_zone IS true AS is_in_one_zone,
    coalesce(owners.replicas, pods) AS replicas,
    coalesce(
        owners.kind IN ('Deployment', 'StatefulSet')
        AND owners.owner_kind IS NULL
        AND NOT contains(lower(coalesce(owners.labels['app.kubernetes.io/managed-by'], '')), 'operator')
        AND owners.labels['addonmanager.kubernetes.io/mode'] IS DISTINCT FROM 'Reconcile',
        false
    ) AS is_patchable,
    coalesce(suitable_nodes, 0) AS suitable_nodes,
    coalesce(suitable_zones, 0) AS suitable_zones,
    spread_constraints,
    -- The spread constraints that do not count its own pods, and so do nothing for it.
    list_filter(spread_constraints, lambda given: NOT selector_matches(given.selector, pod_labels)
        OR len(given.selector) + len(given.match_label_keys) = 0) AS idle_constraints,
    owners.kind = 'Deployment' AND owners.update_strategy = 'RollingUpdate' AS mixes_revisions,
    -- The keys on which its manifest already says that its pods go apart, or where they go.
    list_transform(spread_constraints, lambda given: given.topology_key)
        || list_transform(
            list_filter(pod_affinity, lambda term: NOT term.is_anti OR selector_matches(term.selector, pod_labels)),
            lambda term: term.topology_key
        )
        || flatten(list_transform(
            preferred_node_affinity, lambda given: list_transform(given.term.expressions, lambda e: e.key)
        )) AS placed_by,
    coalesce(
        owners.annotations['meta.helm.sh/release-name'],
        if(owners.labels['app.kubernetes.io/managed-by'] = 'Helm', owners.labels['app.kubernetes.io/instance'], NULL),
        if(owners.labels['heritage'] = 'Helm', owners.labels['release'], NULL)
    ) AS helm_release,
    coalesce(
        split_part(owners.annotations['argocd.argoproj.io/tracking-id'], ':', 1),
        owners.labels['argocd.argoproj.io/instance']
    ) AS argo_application
FROM gathered
JOIN pod_specs USING (spec_id)
JOIN spec_facts USING (spec_id)
LEFT JOIN offers USING (eligibility_id)
LEFT JOIN (
    SELECT (namespace, workload, part) AS key, node_name IS NOT NULL AS is_on_one_node, zone IS NOT NULL AS is_in_one_zone
    FROM replica_places
) AS places ON places.key = (gathered.namespace, workload, if(starts_with(workload, 'Deployment/'), '', object_uid))
LEFT JOIN owners ON owners.uid = gathered.object_uid
WHERE owners.is_deleting IS NOT true
QUALIFY row_number() OVER (PARTITION BY gathered.namespace, workload, object ORDER BY pods DESC, object_uid) = 1
