# yaml-language-server: $schema=policy.schema.json
# `recommended`, and then empty the nodes that the cluster can spare even if it loses a zone.
# Add `resettle.prices` in a policy that extends this one to free the most money.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
# A node is emptied whole or not at all, so a low cap would keep full nodes open for good.
maxNoOfPodsToEvictPerNode: 250
maxNoOfPodsToEvictPerNamespace: 1000
maxNoOfPodsToEvictTotal: 1000
profiles:
  - name: default
    pluginConfig:
      - name: ConsolidateNodes
        args:
          survive: [zone]
          minNodeAge: 30m
          leaveRunningJobs: true
    plugins:
      deschedule:
        enabled:
          - ConsolidateNodes
resettle:
  extends: recommended
