# +argocd:skip-file-rendering
# Written by `resettle plan`. Do not edit: to veto an eviction, delete its manifest.
formatVersion: 1
cluster: {"name": "prod", "uid": "54d8c2e0-eb25-58b4-bc4b-1d4ef000a67f"}
snapshotDigest: "sha256:f899905987e5228a0f500ac6e485cccbb95601b123e16b2c0e47612b45948ae4"
takenAt: "2026-01-02T00:00:00Z"
expiresAt: "2026-01-03T00:00:00Z"
baseline: {"nodes": 2, "notReadyNodes": 0, "pendingPods": 0}
findings: {"RemovePodsViolatingNodeTaints": 4}
unverified: ["No PodDisruptionBudget objects were captured: budgets are not checked until apply.", "No ResourceQuota objects were captured: quotas are not checked.", "No Service objects were captured: the default spreading of Services is left out of predictions.", "No LimitRange objects were captured: a replacement that one would refuse or enlarge goes unnoticed."]
schedulerConfig: {"profiles": [{"name": "default-scheduler"}]}
gains: [{"what": "workloads with every replica on one node", "before": 0, "after": 1}, {"what": "workloads with every replica in one zone", "before": 0, "after": 1}, {"what": "broken hard rules", "before": 4, "after": 2}]
policy:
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
        podProtections:
          extraEnabled:
          - PodsWithPVC
          - PodsWithResourceClaims
        noEvictionPolicy: Mandatory
        nodeFit: true
    - name: RemovePodsViolatingNodeAffinity
      args:
        nodeAffinityType:
        - requiredDuringSchedulingIgnoredDuringExecution
    - name: RemovePodsViolatingNodeTaints
      args:
        excludedTaints:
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
        - ToBeDeletedByClusterAutoscaler
        - DeletionCandidateOfClusterAutoscaler
        - karpenter.sh/disrupted
        - karpenter.sh/disruption
        - karpenter.sh/unregistered
    - name: RemovePodsViolatingInterPodAntiAffinity
    - name: RemovePodsViolatingTopologySpreadConstraint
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
    disposableVolumes:
      memoryBacked: true
      annotated: true
      names:
      - istio-envoy
      - istio-data
      - istio-certs
      - workload-socket
      - workload-certs
      - credential-socket
      - linkerd-identity-end-entity
      - linkerd-proxy-init-xtables-lock
      - consul-connect-inject-data
      - kuma-sidecar-tmp
      - kuma-init-tmp
moves:
- namespace: shop
  pod: db-0
  uid: "402ac38c-c0af-5194-9235-d5248910c15a"
  workload: StatefulSet/db
  ownerUid: eb2f83b7-1a0f-5499-bbcc-98d2f72909ec
  node: a1
  wave: 1
  replacement: scheduled
  certainty: certain
  predictedNode: b1
  mends: [{"rule": "RemovePodsViolatingNodeTaints", "message": "does not tolerate retiring:NoSchedule on node a1"}]
  landing: {"nodes": 1, "spotNodes": 1, "names": ["b1"], "zones": ["b"]}
  risks: ["no-budget"]
  cautions: ["to-spot"]
- namespace: shop
  pod: lone-0
  uid: "46643075-be60-5d65-9069-39f69fb4fe85"
  workload: Deployment/lone
  ownerUid: "35039108-7e27-5de9-91b6-8580bfed673b"
  node: a1
  wave: 1
  replacement: scheduled
  certainty: certain
  predictedNode: b1
  mends: [{"rule": "RemovePodsViolatingNodeTaints", "message": "does not tolerate retiring:NoSchedule on node a1"}]
  landing: {"nodes": 1, "spotNodes": 1, "names": ["b1"], "zones": ["b"]}
  risks: ["only-replica", "no-budget"]
  cautions: ["to-spot"]
blocked:
- rule: RemovePodsViolatingNodeTaints
  namespace: shop
  workload: Deployment/api
  pod: api-0
  node: a1
  finding: "does not tolerate retiring:NoSchedule on node a1"
  reason: protected
  message: "it has local storage: files"
  remedy: "add PodsWithLocalStorage to podProtections.defaultDisabled, or name the volume under resettle.disposableVolumes"
- rule: RemovePodsViolatingNodeTaints
  namespace: shop
  workload: Deployment/carts
  pod: carts-0
  node: a1
  finding: "does not tolerate retiring:NoSchedule on node a1"
  reason: protected
  message: "it has local storage: files"
  remedy: "add PodsWithLocalStorage to podProtections.defaultDisabled, or name the volume under resettle.disposableVolumes"
