fit-host-port-taken:
  about: The only other node already serves that port.
  plugins: &taints {RemovePodsViolatingNodeTaints: {}}
  nodes: &retiring {a1: {taints: [retiring]}, b1: {}}
  workloads:
    edge: {pods: {a1: 1, b1: 1}, container: {ports: [{containerPort: 80, hostPort: 80}]}}
  expect: {evictions: 0, violations: 1, blocked: no-place}

fit-resident-objects:
  about: Anti-affinity binds in both directions.
  plugins: *taints
  nodes: *retiring
  workloads:
    web: {pods: {a1: 1}}
    loner: {pods: {b1: 1}, avoid: [{topologyKey: host, app: web}]}
  expect: {evictions: 0, violations: 1}

fit-sidecar-adds-up:
  about: 600m and a 500m sidecar do not fit in one CPU.
  plugins: *taints
  nodes: {a1: {taints: [retiring]}, b1: {cpu: 1}}
  workloads:
    web:
      pods: {a1: 1}
      cpu: 600m
      spec:
        initContainers:
          - {name: proxy, image: example.test/proxy:1, restartPolicy: Always, resources: {requests: {cpu: 500m}}}
  expect: {evictions: 0, violations: 1}

fit-replacement-comes-from-the-template:
  about: The pod would fit on b1, but its replacement will ask for a label that no node has.
  plugins: *taints
  nodes: *retiring
  workloads:
    web: {pods: {a1: 1}, templateOnly: {nodeSelector: {disk: nvme}}}
  expect: {evictions: 0, violations: 1}

fit-order-matters:
  about: Evicted first, the easy pod would take the only node that suits the picky one.
  plugins: *taints
  nodes: {a1: {taints: [retiring]}, b1: {cpu: 4, labels: {disk: ssd}}, c1: {cpu: 16}}
  workloads:
    easy: {pods: {a1: 1}, cpu: 2}
    picky: {pods: {a1: 1}, cpu: 3, require: {disk: [ssd]}}
    resident: {pods: {c1: 1}, cpu: 13, memory: 56Gi}
  expect: {evictions: 2}

fit-protected-pods-stay:
  about: Daemon, critical, ownerless and local-storage pods are reported and left.
  plugins: *taints
  nodes: *retiring
  workloads:
    web: {pods: {a1: 1}}
    agent: {kind: DaemonSet, pods: {a1: 1, b1: 1}}
    dns: {pods: {a1: 1}, spec: {priorityClassName: system-cluster-critical}}
    debug: {kind: Pod, pods: {a1: 1}}
    cached: {pods: {a1: 1}, spec: {volumes: [{name: scratch, emptyDir: {}}]}}
  expect: {evictions: 1, violations: 4, blocked: protected, spare: [agent, dns, debug, cached]}

fit-room-for-a-critical-daemon:
  about: The daemon pod pinned to full a1 cannot preempt. One low-priority pod makes room.
  plugins: {MakeRoomForCriticalPods: {}}
  nodes: {a1: {cpu: 4}, b1: {}}
  objects: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]
  workloads:
    filler: {pods: {a1: 2}, cpu: 1}
    checkout: {pods: {a1: 2}, cpu: 1, spec: {priorityClassName: high}}
    network:
      kind: DaemonSet
      namespace: kube-system
      pods: {b1: 1}
      cpu: 1
      annotations: {scheduler.alpha.kubernetes.io/critical-pod: ""}
  expect: {evictions: 1, spare: [checkout]}
