# Two identities. The exporter only reads. The applier also evicts, but cannot delete a pod.
apiVersion: v1
kind: Namespace
metadata:
  name: resettle
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: resettle-exporter
  namespace: resettle
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: resettle-applier
  namespace: resettle
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resettle-exporter
rules:
  - apiGroups: [""]
    resources:
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - resourcequotas
      - services
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, storageclasses, volumeattachments]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodepools]
    verbs: [list]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resettle-exporter
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: resettle-exporter
subjects:
  - {kind: ServiceAccount, name: resettle-exporter, namespace: resettle}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resettle-applier
rules:
  - apiGroups: [""]
    resources:
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - resourcequotas
      - services
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list, watch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodepools]
    verbs: [list, watch]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  # A pod's UID is compared just before its eviction.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  # It waits for another applier even where it may not take that Lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [resettle-apply]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resettle-applier
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: resettle-applier
subjects:
  - {kind: ServiceAccount, name: resettle-applier, namespace: resettle}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: resettle-applier
  namespace: resettle
rules:
  # RBAC cannot limit `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [resettle-apply]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: resettle-applier
  namespace: resettle
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: resettle-applier
subjects:
  - {kind: ServiceAccount, name: resettle-applier, namespace: resettle}
---
# Appliers of different namespaces meet at the Lease in kube-system, so each holds that one too where it
# may. GKE Autopilot refuses these last two objects, and the applier does without them.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: resettle-applier
  namespace: kube-system
rules:
  # RBAC cannot limit `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [resettle-apply]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: resettle-applier
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: resettle-applier
subjects:
  - {kind: ServiceAccount, name: resettle-applier, namespace: resettle}
