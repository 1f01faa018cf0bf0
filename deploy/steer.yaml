# Optional: lets the applier of rbac.yaml say where a replacement should land.
# Needs Kubernetes 1.36 or later. On 1.34 and 1.35, turn on the feature gate
# MutatingAdmissionPolicy and the API admissionregistration.k8s.io/v1beta1, and give the policy and
# its binding that apiVersion.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: steerings.resettle.io
spec:
  group: resettle.io
  scope: Namespaced
  names: {kind: Steering, plural: steerings, singular: steering}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Pod, type: string, jsonPath: .metadata.annotations.resettle\.io/pod}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      # An invalid term would stop the owner from making any pod, whatever the failure policy.
      # So this schema is at least as strict as the API server is with a pod.
      schema:
        openAPIV3Schema:
          description: The nodes that a controller's next pods prefer. Its name is that controller's UID.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [matchExpressions]
              properties:
                matchExpressions:
                  type: array
                  maxItems: 10
                  items:
                    type: object
                    required: [key, operator, values]
                    properties:
                      key:
                        type: string
                        allOf:
                          - pattern: ^([^/]{1,253}/)?[^/]{1,63}$
                          - pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      operator:
                        type: string
                        enum: [In, NotIn]
                      values:
                        type: array
                        minItems: 1
                        maxItems: 500
                        items:
                          type: string
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: resettle-steer
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  # Parameters of a built-in kind, such as a ConfigMap, can freeze once a binding is made anew.
  paramKind: {apiVersion: resettle.io/v1alpha1, kind: Steering}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
      - apiGroups: [resettle.io]
        apiVersions: [v1alpha1]
        operations: [UPDATE]
        resources: [steerings]
  matchConditions:
    - name: a-pod-of-the-entry-or-a-dry-run-on-it
      expression: >-
        request.kind.kind == 'Pod'
        ? object.metadata.?ownerReferences.orValue([]).exists(owner,
            owner.?controller.orValue(false) && owner.uid == params.metadata.name)
        : request.dryRun && object.metadata.name == params.metadata.name
  variables:
    - name: preferred
      expression: "'/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution'"
    # No node has the label resettle.io/steered. It only marks the term as ours.
    - name: term
      expression: >-
        {
          'weight': dyn(100),
          'preference': dyn({'matchExpressions':
            params.spec.matchExpressions.map(each, dyn({
              'key': dyn(each.key),
              'operator': dyn(each.operator),
              'values': dyn(each.values.map(value, string(value)))}))
            + [dyn({'key': 'resettle.io/steered', 'operator': 'DoesNotExist'})]})
        }
  mutations:
    # The list of terms is atomic, so only a JSON patch can add to it.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          request.kind.kind != 'Pod' ? [] :
          (has(object.spec.affinity) ? []
            : [JSONPatch{op: 'add', path: '/spec/affinity', value: {}}])
          + (object.spec.?affinity.nodeAffinity.hasValue() ? []
            : [JSONPatch{op: 'add', path: '/spec/affinity/nodeAffinity', value: {}}])
          + (object.spec.?affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution.hasValue() ? []
            : [JSONPatch{op: 'add', path: variables.preferred, value: []}])
          + [JSONPatch{op: 'add', path: variables.preferred + '/-', value: variables.term}]
    # The answer to a dry run tells the applier which version of its entry this policy has seen.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          request.kind.kind == 'Pod' ? [] :
          [JSONPatch{op: 'add', path: '/metadata/annotations',
                     value: {'resettle.io/seen': params.metadata.resourceVersion}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: resettle-steer
spec:
  policyName: resettle-steer
  # The entries in the pod's own namespace. Where there is none, nothing is evaluated.
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: resettle-steer
rules:
  - apiGroups: [resettle.io]
    resources: [steerings]
    verbs: [list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: resettle-steer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: resettle-steer
subjects:
  - {kind: ServiceAccount, name: resettle-applier, namespace: resettle}
