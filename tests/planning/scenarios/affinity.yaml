affinity-label-removed:
  about: The node lost the label, and two others have it.
  plugins: &required
    RemovePodsViolatingNodeAffinity:
      nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]
  nodes: {a1: {}, b1: &ssd {labels: {disk: ssd}}, c1: *ssd}
  workloads: &three-need-ssd
    web: {pods: {a1: 3}, cpu: 1, require: {disk: [ssd]}}
  expect: {evictions: 3}

affinity-no-node-matches:
  about: By default a running pod is better than a Pending one.
  plugins: *required
  nodes: &ab {a1: {}, b1: {}}
  workloads: *three-need-ssd
  expect: {evictions: 0, violations: 3, blocked: no-place}

affinity-full-eviction:
  about: On request all go Pending, to signal that this cluster no longer suits the workload.
  plugins:
    RemovePodsViolatingNodeAffinity:
      nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]
      enableFullEviction: true
  nodes: *ab
  workloads: *three-need-ssd
  expect: {evictions: 3, pending: 3}

affinity-one-slot-three-pods:
  about: The one free slot can be promised once.
  plugins: *required
  nodes: {a1: {}, b1: {<<: *ssd, cpu: 1500m}}
  workloads: *three-need-ssd
  expect: {evictions: 1, violations: 2, blocked: no-place}

affinity-node-selector-only:
  about: A nodeSelector is as binding as required node affinity.
  plugins: *required
  nodes: &regions {a1: {labels: {region: infra}}, b1: {labels: {region: primary}}}
  workloads:
    router: {pods: {b1: 1}, spec: {nodeSelector: {region: infra}}}
  expect: {evictions: 1}

affinity-selector-lost-from-template:
  about: The owner's template asks for a region, and the pod was made without it.
  plugins: {RemovePodsDriftedFromTemplate: {}}
  nodes: *regions
  workloads:
    router: {pods: {b1: 1}, templateOnly: {nodeSelector: {region: infra}}}
  expect: {evictions: 1}

affinity-preferred-node-has-room:
  about: The preferred node is back.
  plugins: &preferred
    RemovePodsViolatingNodeAffinity:
      nodeAffinityType: [preferredDuringSchedulingIgnoredDuringExecution]
  nodes: {a1: {}, a2: {}, b1: *ssd}
  workloads: &prefers-ssd
    web:
      pods: {a1: 1}
      spec:
        affinity:
          nodeAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
              - weight: 50
                preference: {matchExpressions: [{key: disk, operator: In, values: [ssd]}]}
  expect: {evictions: 1}

affinity-preferred-node-is-full:
  about: The pod would hop between nodes that it likes no better.
  plugins: *preferred
  nodes: {a1: {}, a2: {}, b1: {<<: *ssd, cpu: 50m}}
  workloads: *prefers-ssd
  expect: {evictions: 0}

affinity-apart-by-zone:
  about: One of the two leaves for zone b.
  plugins: &apart {RemovePodsViolatingInterPodAntiAffinity: {}}
  nodes: {a1: {}, a2: {}, a3: {}, b1: {}}
  workloads: &two-in-a-zone
    db: {pods: {a1: 1, a2: 1}, avoid: [{topologyKey: zone}]}
  expect: {evictions: 1}

affinity-apart-with-one-zone:
  about: The empty node is in the same zone, so it is no way out.
  plugins: *apart
  nodes: {a1: {}, a2: {}, a3: {}}
  workloads: *two-in-a-zone
  expect: {evictions: 0, violations: 2}

affinity-apart-across-namespaces:
  about: An empty namespaceSelector means every namespace.
  plugins: *apart
  nodes: *ab
  workloads:
    api: {pods: {a1: 1}, avoid: [{topologyKey: host, app: noisy, namespaceSelector: {}}]}
    noisy: {namespace: lab, pods: {a1: 1}}
  expect: {evictions: 1}

affinity-apart-move-the-hub:
  about: Three pods shun one. Moving that one is enough.
  plugins: *apart
  nodes: *ab
  workloads:
    api: {pods: {a1: 3}, avoid: [{topologyKey: host, app: noisy}]}
    noisy: {pods: {a1: 1}}
  expect: {evictions: 1, spare: [api]}

affinity-partner-moved-away:
  about: The pod must share a zone with the cache, which is now in zone b.
  plugins: {RemovePodsViolatingInterPodAffinity: {}}
  nodes: *ab
  workloads:
    api: {pods: {a1: 1}, follow: [{topologyKey: zone, app: cache}]}
    cache: {pods: {b1: 1}}
  expect: {evictions: 1, spare: [cache]}
