# yaml-language-server: $schema=policy.schema.json
# Move pods off nodes that their owner's template rules out.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 50
profiles:
  - name: template-drift
    pluginConfig:
      - name: DefaultEvictor
        args:
          podProtections:
            extraEnabled: [PodsWithPVC]
      - name: RemovePodsDriftedFromTemplate
    plugins:
      deschedule:
        enabled:
          - RemovePodsDriftedFromTemplate
