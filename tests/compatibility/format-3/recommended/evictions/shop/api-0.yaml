# +argocd:skip-file-rendering
# Delete this file to veto the eviction.
apiVersion: policy/v1
kind: Eviction
metadata:
  name: api-0
  namespace: shop
  annotations:
    resettle.io/rule: RemovePodsViolatingNodeTaints
    resettle.io/reason: "does not tolerate retiring:NoSchedule on node a1"
    resettle.io/workload: Deployment/api
    resettle.io/from-node: a1
    resettle.io/predicted-node: b1
    resettle.io/replacement: scheduled
    resettle.io/certainty: certain
deleteOptions:
  preconditions:
    uid: "4553de07-973b-5b0a-8c4e-e2b619aa1b74"
