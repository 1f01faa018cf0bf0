# yaml-language-server: $schema=policy.schema.json
# Spread pods that carry no constraint of their own. Put your namespaces in place of `shop`.
# Without a labelSelector, each workload of the namespace is spread on its own.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 50
profiles:
  - name: namespace-spread
    pluginConfig:
      - name: DefaultEvictor
        args:
          podProtections:
            extraEnabled: [PodsWithPVC]
      - name: TopologySpreadConstraint
        args:
          constraints:
            - {namespace: shop, topologyKey: topology.kubernetes.io/zone, maxSkew: 1}
            - {namespace: shop, topologyKey: kubernetes.io/hostname, maxSkew: 2}
    plugins:
      deschedule:
        enabled:
          - TopologySpreadConstraint
