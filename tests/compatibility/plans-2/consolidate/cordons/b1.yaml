# +argocd:skip-file-rendering
# Delete this file to leave the node open, and to veto every move from it.
apiVersion: resettle.io/v1
kind: Cordon
metadata:
  name: b1
spec:
  nodeUID: bf7039e5-8460-5560-bb48-5bac43270747
  purpose: consolidate
