# +argocd:skip-file-rendering
# Delete this file to veto the eviction.
apiVersion: policy/v1
kind: Eviction
metadata:
  name: lone-0
  namespace: shop
  annotations:
    resettle.io/rule: RemovePodsViolatingNodeTaints
    resettle.io/reason: "does not tolerate retiring:NoSchedule on node a1"
    resettle.io/workload: Deployment/lone
    resettle.io/from-node: a1
    resettle.io/predicted-node: b1
    resettle.io/replacement: scheduled
    resettle.io/certainty: certain
deleteOptions:
  preconditions:
    uid: "46643075-be60-5d65-9069-39f69fb4fe85"
