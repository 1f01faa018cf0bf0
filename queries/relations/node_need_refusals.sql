-- One row per pod and thing that its replacement needs of a node, and that some node which suits
-- it otherwise lacks: a declared feature, or a CSI driver. See pod_refusals.
-- The model has no filter for these, so it could count on that node.
WITH needs AS (
    SELECT pod_id, replacement_spec_id, 'feature' AS kind, need, NULL AS volume_name
    FROM (SELECT spec_id AS replacement_spec_id, unnest(required_features) AS need FROM pod_specs)
    JOIN pod_facts USING (replacement_spec_id)
    UNION ALL
    SELECT pod_id, replacement_spec_id, 'CSI driver', driver, volume_name
    FROM pod_claims
    JOIN pod_facts USING (pod_id)
    WHERE is_replacement AND driver IN (SELECT unnest(map_keys(drivers)) FROM csi_nodes)
),

-- Before 1.35 the scheduler made nothing of a node without a CSINode.
lacking AS MATERIALIZED (
    SELECT kind, need, nodes.name AS node_name
    FROM (SELECT DISTINCT kind, need FROM needs)
    CROSS JOIN nodes
    CROSS JOIN cluster_version
    LEFT JOIN csi_nodes ON csi_nodes.node_name = nodes.name
    WHERE if(
        kind = 'feature',
        NOT list_contains(declared_features, need),
        coalesce(NOT map_contains(drivers, need), minor >= 35)
    )
),

-- Keyed on what many pods and volumes share. A volume's zone labels are left out.
wants AS MATERIALIZED (
    SELECT
        kind, need, spec_facts.selection_id, tolerations_id, volume_terms.selection_id AS reach_id,
        list(DISTINCT pod_id) AS pod_ids
    FROM needs
    SEMI JOIN lacking USING (kind, need)
    JOIN spec_facts ON spec_facts.spec_id = replacement_spec_id
    LEFT JOIN volume_terms
        ON volume_terms.volume_name = needs.volume_name AND volume_terms.filter = 'VolumeBinding'
    GROUP BY ALL
),

suiting AS MATERIALIZED (
    SELECT kind, need, selection_id, tolerations_id, reach_id, node_name
    FROM (SELECT * EXCLUDE (pod_ids) FROM wants)
    JOIN lacking USING (kind, need)
    SEMI JOIN selection_nodes USING (selection_id, node_name)
    ANTI JOIN (FROM untolerated_taints WHERE is_filter) AS barred USING (tolerations_id, node_name)
),

unmet AS (
    SELECT kind, need, selection_id, tolerations_id, reach_id, min(node_name) AS node_name
    FROM suiting
    WHERE reach_id IS NULL
        OR (reach_id, node_name) IN (SELECT (selection_id, node_name) FROM selection_nodes)
    GROUP BY ALL
)

SELECT DISTINCT unnest(pod_ids) AS pod_id, if(wants.kind = 'feature', 'spec', 'claim') AS name, ['unknown',
    format('its replacement needs the {} {}, which node {} lacks', wants.kind, wants.need, node_name),
    'give it to every node that the pod may use, or keep the pod off the others by node affinity'
] AS refusal
FROM wants
JOIN unmet
    ON (wants.kind, wants.need, wants.selection_id, wants.tolerations_id, coalesce(wants.reach_id, -1))
        = (unmet.kind, unmet.need, unmet.selection_id, unmet.tolerations_id, coalesce(unmet.reach_id, -1))
