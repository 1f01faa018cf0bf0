# +argocd:skip-file-rendering
# Delete this file to veto the eviction.
apiVersion: policy/v1
kind: Eviction
metadata:
  name: web-0
  namespace: shop
  annotations:
    resettle.io/rule: ConsolidateNodes
    resettle.io/reason: "node b1 can be spared"
    resettle.io/workload: Deployment/web
    resettle.io/from-node: b1
    resettle.io/predicted-node: b2
    resettle.io/replacement: scheduled
    resettle.io/certainty: certain
deleteOptions:
  preconditions:
    uid: "0e0e98fb-6467-5c13-971a-194eed764a19"
