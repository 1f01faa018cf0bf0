# yaml-language-server: $schema=policy.schema.json
# Keep replicas apart and mend hard rules, in every namespace, with no service going down for it.
# It is what resettle follows without --policy. Build on it with `resettle: {extends: recommended}`.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
# After an outage, many workloads gather on the same few nodes.
maxNoOfPodsToEvictPerNode: 20
profiles:
  - name: default
    pluginConfig:
      - name: RemovePodsViolatingInterPodAffinity
      - name: RemovePodsViolatingInterPodAntiAffinity
        args:
          includePreferred: true
      - name: RemovePodsViolatingTopologySpreadConstraint
        args:
          constraints: [DoNotSchedule, ScheduleAnyway]
      - name: TopologySpreadConstraint
        args:
          # Only zones and nodes count whose labels suit a workload, and whose taints it tolerates.
          constraints:
            - topologyKey: topology.kubernetes.io/zone
              whenUnsatisfiable: ScheduleAnyway
              nodeTaintsPolicy: Honor
            # Two of six replicas on one node are no reason to move either. Four are.
            - topologyKey: kubernetes.io/hostname
              maxSkewPercent: 50
              whenUnsatisfiable: ScheduleAnyway
              nodeTaintsPolicy: Honor
    plugins:
      deschedule:
        enabled:
          - RemovePodsViolatingInterPodAffinity
          - TopologySpreadConstraint
resettle:
  extends: hard-rules
  surge:
    criticalPods: true
