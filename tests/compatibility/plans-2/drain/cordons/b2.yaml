# +argocd:skip-file-rendering
# Delete this file to leave the node open, and to veto every move from it.
apiVersion: resettle.io/v1
kind: Cordon
metadata:
  name: b2
spec:
  nodeUID: e2f2848d-25dc-5712-8096-68bd487ba07a
  purpose: drain
