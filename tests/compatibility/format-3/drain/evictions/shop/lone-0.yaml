# +argocd:skip-file-rendering
# A surge: the replacement starts first, and this pod is evicted only once that is Ready.
# Delete this file to veto the move.
apiVersion: policy/v1
kind: Eviction
metadata:
  name: lone-0
  namespace: shop
  annotations:
    resettle.io/action: surge
    resettle.io/rule: DrainNodes
    resettle.io/reason: "node a1 is drained"
    resettle.io/workload: Deployment/lone
    resettle.io/from-node: a1
    resettle.io/predicted-node: b1
    resettle.io/replacement: scheduled
    resettle.io/certainty: certain
deleteOptions:
  preconditions:
    uid: "46643075-be60-5d65-9069-39f69fb4fe85"
