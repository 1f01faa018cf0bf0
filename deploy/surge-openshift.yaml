# Optional: needed beside surge.yaml on OpenShift, and on any other cluster that runs the admission
# plugin OwnerReferencesPermissionEnforcement. That plugin lets only those who may delete a pod
# change its owner references. The applier never deletes one, and this policy denies it if it tries.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: resettle-surge-openshift
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [pods]
  matchConditions:
    - name: by-the-applier
      expression: request.userInfo.username == 'system:serviceaccount:resettle:resettle-applier'
  validations:
    - message: resettle may not delete a pod
      expression: "false"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: resettle-surge-openshift
spec:
  policyName: resettle-surge-openshift
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resettle-surge-openshift
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resettle-surge-openshift
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: resettle-surge-openshift
subjects:
  - {kind: ServiceAccount, name: resettle-applier, namespace: resettle}
