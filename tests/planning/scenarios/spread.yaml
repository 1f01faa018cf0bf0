spread-five-one-three:
  about: Two moves give 3/3/3. Trimming each zone to the minimum would take four.
  plugins: &hard {RemovePodsViolatingTopologySpreadConstraint: {}}
  nodes: &abc {a1: {}, b1: {}, c1: {}}
  workloads:
    web: {pods: {a1: 5, b1: 1, c1: 3}, spread: &zone [{topologyKey: zone}]}
  expect: {evictions: 2, zones: {web: [3, 3, 3]}}

spread-four-in-one-zone:
  about: 2/1/1 is within maxSkew, so a third eviction is waste.
  plugins: *hard
  nodes: *abc
  workloads:
    web: {pods: {a1: 4}, spread: *zone}
  expect: {evictions: 2}

spread-two-constraints-one-move:
  about: One pod from a1 to b2 mends the zone skew and the host skew.
  plugins: *hard
  nodes: {a1: {}, a2: {}, b1: {}, b2: {}}
  workloads:
    web: {pods: {a1: 2, a2: 1, b1: 1}, spread: [{topologyKey: zone}, {topologyKey: host}]}
  expect: {evictions: 1}

spread-two-constraints-at-odds:
  about: The hard zone rule would send the pod straight back to b1.
  plugins: &soft
    RemovePodsViolatingTopologySpreadConstraint: {constraints: [DoNotSchedule, ScheduleAnyway]}
  nodes: {a1: {}, a2: {}, a3: {}, b1: {}}
  workloads:
    web:
      pods: {a1: 1, a2: 1, b1: 2}
      spread: [{topologyKey: zone}, {topologyKey: host, whenUnsatisfiable: ScheduleAnyway}]
  expect: {evictions: 0}

spread-one-free-slot:
  about: Zone b takes one pod. A second replacement could go nowhere.
  plugins: *hard
  nodes: {a1: {}, b1: {cpu: 1500m}}
  workloads:
    web: {pods: {a1: 6}, cpu: 1, spread: *zone}
  expect: {evictions: 1, violations: 1}

spread-emptiest-zone-full:
  about: The minimum stays 0, so the room in zone b is of no use.
  plugins: *hard
  nodes: {a1: {cpu: 50m}, b1: {}, c1: {}}
  workloads:
    web: {pods: {b1: 2, c1: 7}, spread: *zone}
  expect: {evictions: 0, violations: 1}

spread-zone-outage:
  about: The scheduler still counts the dead zone as 0, so no replacement can be placed.
  plugins: *hard
  nodes: {a1: {}, b1: {}, c1: {ready: false, taints: [node.kubernetes.io/not-ready]}}
  workloads:
    web: {pods: {a1: 3, b1: 1}, spread: *zone}
  expect: {evictions: 0, violations: 1}

spread-other-pools-are-no-domains:
  about: Nodes outside the pod's node affinity do not count.
  plugins: *hard
  nodes: {a1: {labels: {pool: app}}, a2: {labels: {pool: app}}, a3: {}, a4: {}}
  workloads:
    web: {pods: {a1: 2, a2: 2}, require: {pool: [app]}, spread: [{topologyKey: host}]}
  expect: {evictions: 0}

spread-protected-pods-count:
  about: The true count is 3/1, and the one movable pod mends it.
  plugins: *hard
  nodes: &ab {a1: {}, b1: {}}
  workloads:
    web: {pods: {a1: 1}, spread: *zone}
    cached: &cached
      pods: {a1: 2, b1: 1}
      labels: {app: web}
      spread: [{topologyKey: zone, app: web}]
      spec: {volumes: [{name: scratch, emptyDir: {}}]}
  expect: {evictions: 1, spare: [cached]}

spread-protected-pods-balance:
  about: 2/2 is even, though zone b's pods may not be evicted.
  plugins: *hard
  nodes: *ab
  workloads:
    web: {pods: {a1: 2}, spread: *zone}
    cached: {<<: *cached, pods: {b1: 2}}
  expect: {evictions: 0}

spread-bystanders-stay:
  about: The batch pods count towards the skew, but nothing would steer their replacements.
  plugins: *hard
  nodes: *ab
  workloads:
    web: {pods: {a1: 1, b1: 1}, spread: *zone}
    batch: {kind: Job, pods: {a1: 3}, labels: {app: web}}
  expect: {evictions: 1, spare: [batch]}

spread-min-domains:
  about: With too few zones the minimum is 0, and neither zone accepts a replacement.
  plugins: *hard
  nodes: *ab
  workloads:
    web: {pods: {a1: 3, b1: 1}, spread: [{topologyKey: zone, minDomains: 3}]}
  expect: {evictions: 0, violations: 1}

spread-match-label-keys:
  about: Each revision is 2/0 on its own.
  plugins: *hard
  nodes: *ab
  workloads:
    old:
      pods: {a1: 2}
      labels: {app: web, revision: one}
      spread: &by-revision [{topologyKey: zone, app: web, matchLabelKeys: [revision]}]
    new: {pods: {b1: 2}, labels: {app: web, revision: two}, spread: *by-revision}
  expect: {evictions: 2}

spread-zonal-disks:
  about: Each pod's volume holds it in its zone.
  plugins: *hard
  nodes: *ab
  workloads:
    db: {kind: StatefulSet, zonalDisk: true, pods: {a1: 3, b1: 1}, spread: *zone}
  expect: {evictions: 0, violations: 1}

spread-budget-one-at-a-time:
  about: Three moves in one apply, each waiting for the last replacement to be Ready.
  plugins: *hard
  nodes: *ab
  workloads:
    web: {pods: {a1: 6}, spread: *zone, budget: {maxUnavailable: 1}}
  expect: {evictions: 3}

spread-budget-of-zero:
  about: The budget never allows an eviction, so none is planned.
  plugins: *hard
  nodes: *ab
  workloads:
    web: {pods: {a1: 3}, spread: *zone, budget: {maxUnavailable: 0}}
  expect: {evictions: 0, violations: 1, blocked: budget}

spread-lowest-priority-moves:
  about: Either pod would do. The less important one goes.
  plugins: *hard
  nodes: *ab
  objects: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]
  workloads:
    web: {pods: {a1: 1}, spread: *zone}
    checkout:
      pods: {a1: 1}
      labels: {app: web}
      spread: [{topologyKey: zone, app: web}]
      spec: {priorityClassName: high}
  expect: {evictions: 1, spare: [checkout]}

spread-soft-room-for-one:
  about: A second replacement would come back to a1.
  plugins: *soft
  nodes: {a1: {}, b1: {cpu: 1500m}}
  workloads:
    web: {pods: {a1: 4}, cpu: 1, spread: [{topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]}
  expect: {evictions: 1, zones: {web: [1, 3]}}

spread-rule-from-the-policy:
  about: The pods carry no constraint. The policy gives one for their namespace alone.
  policy:
    apiVersion: descheduler/v1alpha1
    kind: DeschedulerPolicy
    strategies:
      TopologySpreadConstraint:
        enabled: true
        params:
          namespacedtopologyspreadconstraints:
            - namespace: shop
              topologyspreadconstraints:
                - maxSkew: 1
                  topologyKey: topology.kubernetes.io/zone
                  labelSelector: {matchLabels: {app: web}}
  nodes: *abc
  workloads:
    web: {pods: {a1: 5, b1: 1, c1: 3}}
    elsewhere: {namespace: lab, pods: {c1: 2}, labels: {app: web}, cpu: 10m}
  expect: {evictions: 2, zones: {web: [3, 3, 3]}, spare: [elsewhere]}
