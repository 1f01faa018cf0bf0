{{- /*
What the CronJobs share. Takes: root, name, job (its values), account, script, env (a dict), and
optionally isSuspended and data (a volume source to mount at /data). Values reach the script as
variables, and never as its text.
*/}}
{{- define "resettle.cronjob" }}
{{- $values := .root.Values }}
{{- $job := .job }}
{{- $env := merge .env (dict
  "HOME" "/tmp"
  "CLUSTER" $values.cluster
  "REPOSITORY" $values.repository.url
  "FORGE" $values.repository.forge
  "API_URL" $values.repository.apiUrl
  "POLICY" (ternary $values.repository.policy "/etc/resettle/policy.yaml" (empty $values.policy))) }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: resettle-{{ .name }}
  namespace: {{ quote .root.Release.Namespace }}
spec:
  schedule: {{ quote $job.schedule }}
  {{- if .isSuspended }}
  suspend: true
  {{- end }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: {{ int $job.deadlineSeconds }}
      template:
        metadata:
          labels:
            app.kubernetes.io/name: resettle
            app.kubernetes.io/component: {{ .name }}
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
            karpenter.sh/do-not-disrupt: "true"
        spec:
          serviceAccountName: {{ .account }}
          restartPolicy: Never
          terminationGracePeriodSeconds: 120 # time to push a receipt
          securityContext: {{ toJson $values.podSecurityContext }}
          imagePullSecrets: {{ toJson $values.image.pullSecrets }}
          nodeSelector: {{ toJson $values.nodeSelector }}
          # Each pod that starts or ends on a node of Karpenter's puts off that node's consolidation.
          affinity:
            nodeAffinity:
              preferredDuringSchedulingIgnoredDuringExecution:
                - weight: 100
                  preference:
                    matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]
          tolerations: {{ toJson $values.tolerations }}
          priorityClassName: {{ quote $values.priorityClassName }}
          containers:
            - name: {{ .name }}
              image: {{ print $values.image.repository ":" ($values.image.tag | default .root.Chart.AppVersion) | quote }}
              workingDir: /tmp
              command:
                - sh
                - -ec
                - |
                  # Linux drops a signal that PID 1 does not handle, so this shell only passes it on.
                  trap 'kill $!; wait $!; exit' TERM
                  (
                    git -c credential.helper='!echo username=resettle; echo "password=$RESETTLE_TOKEN"; :' clone --quiet --single-branch -- "$REPOSITORY" repo
                    cd repo
                    if [ "$POLICY" = policy.yaml ] && [ ! -e policy.yaml ]; then POLICY=recommended; fi
                    {{- .script | trim | nindent 20 }}
                  ) &
                  wait $!
                - {{ .name }}
              args: {{ toJson $job.args }}
              env:
                - name: RESETTLE_TOKEN
                  valueFrom:
                    secretKeyRef: {name: {{ quote $values.repository.secret }}, key: RESETTLE_TOKEN}
                {{- range $name, $value := $env }}
                - {name: {{ $name }}, value: {{ quote $value }}}
                {{- end }}
                {{- range $values.env }}
                - {{ toJson . }}
                {{- end }}
              envFrom: {{ toJson $values.envFrom }}
              resources: {{ toJson $job.resources }}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                {{- if $values.policy }}
                - {name: policy, mountPath: /etc/resettle, readOnly: true}
                {{- end }}
                {{- if .data }}
                - {name: data, mountPath: /data}
                {{- end }}
                {{- range $values.volumeMounts }}
                - {{ toJson . }}
                {{- end }}
          volumes:
            - {name: tmp, emptyDir: {}}
            {{- if $values.policy }}
            - {name: policy, configMap: {name: resettle-policy}}
            {{- end }}
            {{- with .data }}
            - {{ merge (dict "name" "data") . | toJson }}
            {{- end }}
            {{- range $values.volumes }}
            - {{ toJson . }}
            {{- end }}
{{- end }}
