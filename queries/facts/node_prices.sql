-- One row per node. `hourly` is the first of `resettle.prices` that matches it, or NULL. `pool` is
-- the node pool, as Karpenter, the cloud providers and kops label it.
SELECT
    node_name,
    (
        SELECT arg_min(hourly, position) FROM policy_prices WHERE selector_matches(node_selector, labels)
    ) AS hourly,
    coalesce(
        labels['karpenter.sh/nodepool'], labels['eks.amazonaws.com/nodegroup'],
        labels['cloud.google.com/gke-nodepool'], labels['kubernetes.azure.com/agentpool'],
        labels['doks.digitalocean.com/node-pool'], labels['kops.k8s.io/instancegroup'], labels['pool']
    ) AS pool,
    node_name IN (FROM spot_nodes) AS is_spot
FROM node_facts
