# yaml-language-server: $schema=policy.schema.json
# Remove daemon pods that are surplus or on a node that their template no longer selects,
# and report eligible nodes that lack one. Daemon pods are often critical and mount host paths:
# those protections still hold here, so such pods are reported until you disable them.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 50
profiles:
  - name: misplaced-daemons
    pluginConfig:
      - name: DefaultEvictor
        args:
          podProtections:
            extraEnabled: [PodsWithPVC]
      - name: RemoveMisplacedDaemonSetPods
    plugins:
      deschedule:
        enabled:
          - RemoveMisplacedDaemonSetPods
