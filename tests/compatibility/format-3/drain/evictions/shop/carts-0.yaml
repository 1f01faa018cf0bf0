# +argocd:skip-file-rendering
# Delete this file to veto the eviction.
apiVersion: policy/v1
kind: Eviction
metadata:
  name: carts-0
  namespace: shop
  annotations:
    resettle.io/rule: DrainNodes
    resettle.io/reason: "node a1 is drained"
    resettle.io/workload: Deployment/carts
    resettle.io/from-node: a1
    resettle.io/predicted-node: b1
    resettle.io/replacement: scheduled
    resettle.io/certainty: certain
deleteOptions:
  preconditions:
    uid: "2e09c23d-8f8c-54bb-adb7-df94b3e915c3"
