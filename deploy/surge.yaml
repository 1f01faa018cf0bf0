# Optional: lets the applier of rbac.yaml surge. Needs Kubernetes 1.30 or later.
# `patch` on pods could also change an image, so the policy that narrows it comes first.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: resettle-surge
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  matchConditions:
    - name: by-the-applier
      expression: request.userInfo.username == 'system:serviceaccount:resettle:resettle-applier'
  variables:
    - name: labels
      expression: "[oldObject, object].map(pod, pod.metadata.?labels.orValue({}))"
    - name: annotations
      expression: "[oldObject, object].map(pod, pod.metadata.?annotations.orValue({}))"
    # All but the reference that keeps a released pod with its Deployment.
    - name: owners
      expression: >-
        [oldObject, object].map(pod, pod.metadata.?ownerReferences.orValue([]).filter(owner,
          owner.kind != 'Deployment' || owner.?controller.orValue(false)))
    # While a pod is released, its hash is kept in an annotation.
    - name: hashes
      expression: >-
        [0, 1].map(i, 'resettle.io/released' in variables.labels[i]
          ? variables.annotations[i][?'resettle.io/pod-template-hash'].orValue('')
          : variables.labels[i][?'pod-template-hash'].orValue(''))
  validations:
    - message: resettle may not change a pod's spec or finalizers
      expression: >-
        object.spec == oldObject.spec
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?generateName == oldObject.metadata.?generateName
    - message: resettle may change no label but pod-template-hash and resettle.io/released
      expression: >-
        variables.labels.all(side, side.all(key,
          key in ['pod-template-hash', 'resettle.io/released']
          || variables.labels[0][?key] == variables.labels[1][?key]))
    - message: resettle may change no annotation but its own marks and the deletion cost
      expression: >-
        variables.annotations.all(side, side.all(key,
          key in ['resettle.io/pod-template-hash', 'resettle.io/plan', 'resettle.io/released-at',
                  'controller.kubernetes.io/pod-deletion-cost']
          || variables.annotations[0][?key] == variables.annotations[1][?key]))
    - message: resettle may only take a pod's own pod-template-hash off, marked, and put it back
      expression: >-
        variables.hashes[0] != '' && variables.hashes[0] == variables.hashes[1]
        && variables.labels[1][?'pod-template-hash'].orValue(variables.hashes[0]) == variables.hashes[0]
    - message: resettle may change no owner reference but a released pod's to its Deployment
      expression: >-
        variables.owners[0] == variables.owners[1]
        && (variables.labels.exists(side, 'resettle.io/released' in side)
          || object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: resettle-surge
spec:
  policyName: resettle-surge
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resettle-surge
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resettle-surge
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: resettle-surge
subjects:
  - {kind: ServiceAccount, name: resettle-applier, namespace: resettle}
