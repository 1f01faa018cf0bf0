{{- /* With exec, the kubelet's SIGTERM reaches resettle, which then records what it has done. */}}
{{- define "resettle.apply" }}
exec resettle gitops apply --forge "$FORGE" ${API_URL:+--api-url "$API_URL"} --cluster "$CLUSTER" --policy "$POLICY" --lease-namespace "$NAMESPACE" --grace-period 20 ${REQUIRE_APPROVAL:+--require-approval} ${METRICS_FILE:+--metrics-file "$METRICS_FILE"} "$@"
{{- end }}

{{- if .Values.apply.enabled }}
{{- include "resettle.cronjob" (dict
  "root" .
  "name" "apply"
  "job" .Values.apply
  "account" "resettle-applier"
  "script" (include "resettle.apply" .)
  "env" (dict
    "NAMESPACE" .Release.Namespace
    "REQUIRE_APPROVAL" (ternary "" "yes" (empty .Values.repository.requireApproval))
    "METRICS_FILE" (ternary "" "/data/resettle.prom" (empty .Values.metrics.volume)))
  "data" .Values.metrics.volume) }}
{{- end }}
