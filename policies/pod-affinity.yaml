# yaml-language-server: $schema=policy.schema.json
# Move pods whose required partner has left their domain, and part pods that prefer to be apart.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 50
profiles:
  - name: pod-affinity
    pluginConfig:
      - name: DefaultEvictor
        args:
          podProtections:
            extraEnabled: [PodsWithPVC]
      - name: RemovePodsViolatingInterPodAffinity
        args:
          includePreferredAntiAffinity: true
    plugins:
      deschedule:
        enabled:
          - RemovePodsViolatingInterPodAffinity
