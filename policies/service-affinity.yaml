# yaml-language-server: $schema=policy.schema.json
# Keep each Service's pods in one region, and spread them evenly over its zones.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 50
profiles:
  - name: service-affinity
    pluginConfig:
      - name: DefaultEvictor
        args:
          podProtections:
            extraEnabled: [PodsWithPVC]
      - name: RemovePodsViolatingServiceAffinity
        args:
          affinityLabels: [topology.kubernetes.io/region]
          antiAffinityLabels: [topology.kubernetes.io/zone]
    plugins:
      deschedule:
        enabled:
          - RemovePodsViolatingServiceAffinity
