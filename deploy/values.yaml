image:
  # Required: where you pushed the image of the Dockerfile.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullSecrets: []

# Required: the cluster's name in plans and records.
cluster: ""

repository:
  # Required: the HTTPS URL of the repository that takes the plans.
  url: ""
  # github, gitlab, gitea or none.
  forge: github
  # The forge's API, where it cannot be told from the URL.
  apiUrl: ""
  # A Secret of yours, with the forge's token under the key RESETTLE_TOKEN.
  secret: resettle
  # The policy's path on the default branch, or a ready one's name. Without a policy.yaml: recommended.
  policy: policy.yaml
  # Apply a plan outside the auto-merge path only if a person approved its pull request.
  requireApproval: false

# A policy's text, to use in place of the repository's: --set-file policy=policy.yaml
policy: ""

# A ready name, or a path in the repository. Prefer resettle.schedulerConfig in the policy, since
# plans are held to that one, and no move merges by itself under another.
schedulerConfig: ""

rbac:
  # Each adds a right to patch, and an admission policy that narrows it. Kubernetes 1.30 or later.
  surge: false
  cordon: false
  # What surge needs besides on OpenShift: the right to delete pods, and a policy that denies its use.
  surgeOnOpenShift: false
  # For `steer: true` in the policy. Kubernetes 1.36 or later; 1.34 and 1.35 need the feature gate
  # MutatingAdmissionPolicy and the API admissionregistration.k8s.io/v1beta1 turned on.
  steer: false
  # The Role for the Lease in kube-system. GKE Autopilot refuses it.
  kubeSystem: true

propose:
  enabled: true
  schedule: "17 * * * *"
  deadlineSeconds: 1800
  # More flags for `resettle propose`, such as --split.
  args: []
  # For its service account, such as the cloud role that may write to the store.
  accountAnnotations: {}
  resources:
    requests: {cpu: 500m, memory: 1Gi}

apply:
  enabled: true
  # Soon after propose. Karpenter consolidates a node only once no pod has started or ended there
  # for its consolidateAfter, so run it more often only where that is shorter than the period.
  schedule: "27 * * * *"
  deadlineSeconds: 14400
  # More flags for `resettle gitops apply`, such as --rate=0.5.
  args: []
  accountAnnotations: {}
  resources:
    requests: {cpu: 500m, memory: 1Gi}

drain:
  # A node's name or a label selector. It adds the CronJob resettle-drain, which is never scheduled.
  # A Job made from it proposes to empty these nodes, with the values of `propose`.
  nodes: ""

# Keeps each snapshot. Give a url or a volume.
store:
  # s3://BUCKET/PREFIX
  url: ""
  # A volume source, such as {persistentVolumeClaim: {claimName: resettle-store}}.
  volume: {}
  # Older snapshots are pruned. Empty keeps all.
  keep: 90d

metrics:
  # A volume source. Each apply writes its outcome to resettle.prom there.
  volume: {}

# The rest is for the pods of every job.
env: []
envFrom: []
volumes: []
volumeMounts: []
nodeSelector: {}
tolerations: []
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
