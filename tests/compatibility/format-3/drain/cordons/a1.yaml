# +argocd:skip-file-rendering
# Delete this file to leave the node open, and to veto every move from it.
apiVersion: resettle.io/v1
kind: Cordon
metadata:
  name: a1
spec:
  nodeUID: d3684c01-e4be-52a9-bc72-52c6c88ea38e
  purpose: drain
