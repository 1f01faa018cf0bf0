# +argocd:skip-file-rendering
# Delete this file to veto the eviction.
apiVersion: policy/v1
kind: Eviction
metadata:
  name: db-0
  namespace: shop
  annotations:
    resettle.io/rule: DrainNodes
    resettle.io/reason: "node a1 is drained"
    resettle.io/workload: StatefulSet/db
    resettle.io/from-node: a1
    resettle.io/predicted-node: b1
    resettle.io/replacement: scheduled
    resettle.io/certainty: certain
deleteOptions:
  preconditions:
    uid: "402ac38c-c0af-5194-9235-d5248910c15a"
