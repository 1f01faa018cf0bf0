# yaml-language-server: $schema=policy.schema.json
# Mend hard rules only, a few pods at a time.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictPerNode: 5
maxNoOfPodsToEvictPerNamespace: 20
maxNoOfPodsToEvictTotal: 50
profiles:
  - name: default
    pluginConfig:
      - name: DefaultEvictor
        args:
          nodeFit: true
          noEvictionPolicy: Mandatory
          podProtections:
            extraEnabled: [PodsWithPVC, PodsWithResourceClaims]
      - name: RemovePodsViolatingNodeAffinity
        args:
          nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]
      - name: RemovePodsViolatingNodeTaints
        args:
          # Whoever set one of these decides what becomes of the node's pods.
          excludedTaints:
            # Cordons, and the node's own conditions
            - node.kubernetes.io/unschedulable
            - node.kubernetes.io/not-ready
            - node.kubernetes.io/unreachable
            - node.kubernetes.io/memory-pressure
            - node.kubernetes.io/disk-pressure
            - node.kubernetes.io/pid-pressure
            - node.kubernetes.io/network-unavailable
            - node.kubernetes.io/out-of-service
            - node.cloudprovider.kubernetes.io/uninitialized
            - node.cloudprovider.kubernetes.io/shutdown
            # Cluster Autoscaler and Karpenter
            - ToBeDeletedByClusterAutoscaler
            - DeletionCandidateOfClusterAutoscaler
            - karpenter.sh/disrupted
            - karpenter.sh/disruption
            - karpenter.sh/unregistered
      - name: RemovePodsViolatingInterPodAntiAffinity
      - name: RemovePodsViolatingTopologySpreadConstraint
        args:
          constraints: [DoNotSchedule]
    plugins:
      deschedule:
        enabled:
          - RemovePodsViolatingNodeAffinity
          - RemovePodsViolatingNodeTaints
          - RemovePodsViolatingInterPodAntiAffinity
      balance:
        enabled:
          - RemovePodsViolatingTopologySpreadConstraint
resettle:
  # Without this, no pod of a mesh, or with a /tmp of its own, would ever move.
  disposableVolumes:
    scratch: true
    annotated: true
