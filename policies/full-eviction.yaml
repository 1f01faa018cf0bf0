# yaml-language-server: $schema=policy.schema.json
# Evict pods from nodes that no longer suit them even when no other node does, so that the
# workload goes wholly Pending and an autoscaler or a multi-cluster system reacts.
# This takes workloads down. Name the namespaces and the taint that it is meant for.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 50
profiles:
  - name: full-eviction
    pluginConfig:
      - name: DefaultEvictor
        args:
          podProtections:
            extraEnabled: [PodsWithPVC]
      - name: RemovePodsViolatingNodeAffinity
        args:
          nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]
          enableFullEviction: true
          namespaces:
            include: [shop]
      - name: RemovePodsViolatingNodeTaints
        args:
          includedTaints: [example.com/evacuate]
          enableFullEviction: true
          namespaces:
            include: [shop]
    plugins:
      deschedule:
        enabled:
          - RemovePodsViolatingNodeAffinity
          - RemovePodsViolatingNodeTaints
