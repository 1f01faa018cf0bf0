# +argocd:skip-file-rendering
# Written by `resettle plan`. Do not edit: to veto an eviction, delete its manifest.
formatVersion: 1
cluster: {"name": "prod", "uid": "54d8c2e0-eb25-58b4-bc4b-1d4ef000a67f"}
snapshotDigest: "sha256:99432c1fd7bc1407fea2306b95ffbd18f580464241091b33508f526d7bb2719e"
takenAt: "2026-01-02T00:00:00Z"
expiresAt: "2026-01-03T00:00:00Z"
baseline: {"nodes": 4, "notReadyNodes": 0, "pendingPods": 0}
findings: {"RemovePodsViolatingNodeTaints": 1}
unverified: []
schedulerConfig: {"profiles": [{"name": "default-scheduler"}]}
gains: [{"what": "broken hard rules", "before": 1, "after": 0}]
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
laterSettings:
  disposableVolumes:
    ofDeployments: true
  pace:
    rate: 0.5
moves:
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
  equalNodes: 1
  mends: [{"rule": "RemovePodsViolatingNodeTaints", "message": "does not tolerate retiring:NoSchedule on node a1"}]
  risks: ["only-replica", "no-budget"]
  landing: {"nodes": 3, "names": ["b1", "b2", "b3"], "zones": ["b"]}
blocked: []
