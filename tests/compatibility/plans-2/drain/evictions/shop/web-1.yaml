# +argocd:skip-file-rendering
# Delete this file to veto the eviction.
apiVersion: policy/v1
kind: Eviction
metadata:
  name: web-1
  namespace: shop
  annotations:
    resettle.io/rule: DrainNodes
    resettle.io/reason: "node b2 is drained"
    resettle.io/workload: Deployment/web
    resettle.io/from-node: b2
    resettle.io/predicted-node: b1
    resettle.io/replacement: scheduled
    resettle.io/certainty: certain
deleteOptions:
  preconditions:
    uid: "4e579576-361e-5237-8f5a-ab071af0cb04"
