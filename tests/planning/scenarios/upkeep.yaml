upkeep-duplicates-separate:
  about: A second node has come back.
  plugins: &duplicates {RemoveDuplicates: {}}
  nodes: &ab {a1: {}, b1: {}}
  workloads:
    web: {pods: {a1: 2}}
  expect: {evictions: 1, zones: {web: [1, 1]}}

upkeep-duplicates-would-return:
  about: The only other node is barred by a resident's anti-affinity.
  plugins: *duplicates
  nodes: *ab
  workloads:
    web: {pods: {a1: 2}}
    loner: {pods: {b1: 1}, avoid: [{topologyKey: host, app: web}]}
  expect: {evictions: 0}

upkeep-busy-node-sheds-what-counts:
  about: Evicting pods that request no CPU frees none.
  plugins: &low {LowNodeUtilization: {thresholds: {cpu: 20}, targetThresholds: {cpu: 50}}}
  nodes: &small {a1: {cpu: 4}, b1: {cpu: 4}}
  workloads:
    web: {pods: {a1: 3}, cpu: 1}
    idle: {pods: {a1: 5}, container: {resources: {}}}
  expect: {evictions: 1, spare: [idle]}

upkeep-busy-node-has-one-big-pod:
  about: Wherever the pod lands, that node is over the target.
  plugins: *low
  nodes: *small
  workloads:
    web: {pods: {a1: 1}, cpu: 3}
  expect: {evictions: 0}

upkeep-quiet-node-would-refill:
  about: The default scheduler prefers the emptiest node, so the pod would come back.
  plugins: {HighNodeUtilization: {thresholds: {cpu: 20}}}
  nodes: *ab
  workloads:
    web: {pods: {a1: 1}, cpu: 500m}
    resident: {pods: {b1: 1}, cpu: 5}
  expect: {evictions: 0}

upkeep-too-many-restarts:
  about: The threshold is inclusive.
  plugins: {RemovePodsHavingTooManyRestarts: {podRestartThreshold: 10}}
  nodes: *ab
  workloads:
    flaky:
      pods: {a1: 1}
      status: {containerStatuses: [{name: app, image: example.test/app:1, imageID: "", ready: true, restartCount: 10}]}
    steady:
      pods: {a1: 1}
      status: {containerStatuses: [{name: app, image: example.test/app:1, imageID: "", ready: true, restartCount: 9}]}
  expect: {evictions: 1, spare: [steady]}

upkeep-rejected-by-the-kubelet:
  about: Pods that failed on a node selector mismatch are cleared, and other failures are kept.
  plugins: {RemoveFailedPods: {reasons: [NodeAffinity], minPodLifetimeSeconds: 0}}
  nodes: *ab
  workloads:
    rejected: {kind: Job, pods: {a1: 2}, status: {phase: Failed, reason: NodeAffinity}}
    crashed: {kind: Job, pods: {a1: 1}, status: {phase: Failed, reason: Evicted}}
  expect: {evictions: 2, spare: [crashed]}
