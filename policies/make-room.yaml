# yaml-language-server: $schema=policy.schema.json
# Evict the fewest and least important pods that let a Pending critical pod fit.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 50
profiles:
  - name: make-room
    pluginConfig:
      - name: DefaultEvictor
        args:
          podProtections:
            extraEnabled: [PodsWithPVC]
      - name: MakeRoomForCriticalPods
    plugins:
      deschedule:
        enabled:
          - MakeRoomForCriticalPods
