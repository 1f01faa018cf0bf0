# Optional: lets the applier of rbac.yaml cordon nodes. Needs Kubernetes 1.30 or later.
# `patch` on nodes could also change taints and labels, so the policy that narrows it comes first.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: resettle-cordon
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: by-the-applier
      expression: request.userInfo.username == 'system:serviceaccount:resettle:resettle-applier'
  variables:
    - name: specs
      expression: "[oldObject, object].map(node, dyn(node.spec))"
    - name: labels
      expression: "[oldObject, object].map(node, node.metadata.?labels.orValue({}))"
    - name: annotations
      expression: "[oldObject, object].map(node, node.metadata.?annotations.orValue({}))"
    - name: closed
      expression: "[oldObject, object].map(node, node.spec.?unschedulable.orValue(false))"
    - name: marks
      expression: "variables.labels.map(side, side[?'resettle.io/cordoned'].orValue(''))"
  validations:
    - message: resettle may change nothing in a node's spec but unschedulable
      expression: >-
        variables.specs.all(side, side.all(key,
          key == 'unschedulable' || variables.specs[0][?key] == variables.specs[1][?key]))
    - message: resettle may change nothing in a node's metadata but its own marks
      expression: >-
        variables.labels.all(side, side.all(key,
          key in ['resettle.io/cordoned', 'resettle.io/empty']
          || variables.labels[0][?key] == variables.labels[1][?key]))
        && variables.annotations.all(side, side.all(key,
          key in ['resettle.io/plan', 'resettle.io/cordoned-at', 'resettle.io/called-off']
          || variables.annotations[0][?key] == variables.annotations[1][?key]))
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
    - message: resettle must mark the cordons that it sets
      expression: variables.closed[0] || !variables.closed[1] || variables.marks[1] != ''
    - message: resettle may lift only the cordon of a drain or of an unfinished consolidation
      expression: >-
        !variables.closed[0] || variables.closed[1] || variables.marks[0] in ['drain', 'emptying']
    - message: resettle may mark a node as cordoned only as it cordons it
      expression: >-
        variables.marks[1] in ['', variables.marks[0]]
        || (variables.closed[1] && (!variables.closed[0] || variables.marks[0] == 'emptying'))
    - message: resettle may mark only a cordoned node as empty
      expression: >-
        variables.closed[1] || !('resettle.io/empty' in variables.labels[1])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: resettle-cordon
spec:
  policyName: resettle-cordon
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resettle-cordon
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resettle-cordon
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: resettle-cordon
subjects:
  - {kind: ServiceAccount, name: resettle-applier, namespace: resettle}
