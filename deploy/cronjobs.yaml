# The loop from inside a cluster that CI cannot reach. Apply rbac.yaml first, and give the settings:
#
#   kubectl -n resettle create configmap resettle --from-literal=CLUSTER=production \
#     --from-literal=FORGE=github --from-literal=REPOSITORY=https://git.example.com/YOUR-ORG/plans.git \
#     --from-literal=RESETTLE_SOURCE=https://git.example.com/YOUR-ORG/resettle.git@v0.1.0
#   kubectl -n resettle create secret generic resettle --from-file=RESETTLE_TOKEN=token.txt
#
# With an image that already holds git and resettle, drop the `pip install` lines.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: resettle-propose
  namespace: resettle
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 1800
      template:
        spec:
          serviceAccountName: resettle-exporter
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: propose
              image: python:3.13
              workingDir: /tmp
              command: [sh, -ec]
              args:
                - |
                  pip install --user --quiet "git+$RESETTLE_SOURCE"
                  git -c credential.helper='!echo username=resettle; echo "password=$RESETTLE_TOKEN"; :' clone --quiet "$REPOSITORY" repo
                  resettle export --cluster "$CLUSTER" --policy repo/policy.yaml --out snapshot
                  resettle gitops records --repo repo --forge "$FORGE" --cluster "$CLUSTER" --policy repo/policy.yaml --out records
                  resettle plan snapshot --policy repo/policy.yaml --records records --out plan
                  resettle propose plan --repo repo --forge "$FORGE"
              env:
                - {name: HOME, value: /tmp}
                - {name: PATH, value: "/tmp/.local/bin:/usr/local/bin:/usr/bin:/bin"}
              envFrom:
                - configMapRef: {name: resettle}
                - secretRef: {name: resettle}
              resources:
                requests: {cpu: 500m, memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: tmp, emptyDir: {}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: resettle-apply
  namespace: resettle
spec:
  schedule: "*/10 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 14400
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
            karpenter.sh/do-not-disrupt: "true"
        spec:
          serviceAccountName: resettle-applier
          restartPolicy: Never
          terminationGracePeriodSeconds: 120 # time to push the receipt
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: apply
              image: python:3.13
              workingDir: /tmp
              command: [sh, -ec]
              args:
                - |
                  pip install --user --quiet "git+$RESETTLE_SOURCE"
                  git init --quiet --bare repo
                  git -C repo remote add origin "$REPOSITORY"
                  exec resettle gitops apply --repo repo --forge "$FORGE" --cluster "$CLUSTER"
              env:
                - {name: HOME, value: /tmp}
                - {name: PATH, value: "/tmp/.local/bin:/usr/local/bin:/usr/bin:/bin"}
              envFrom:
                - configMapRef: {name: resettle}
                - secretRef: {name: resettle}
              resources:
                requests: {cpu: 500m, memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: tmp, emptyDir: {}}
