-- One row per node. `zone` is NULL where it has neither the current nor the beta zone label.
SELECT
    name AS node_name,
    coalesce(
        labels['topology.kubernetes.io/zone'], labels['failure-domain.beta.kubernetes.io/zone']
    ) AS zone
FROM nodes
