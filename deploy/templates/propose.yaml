{{- define "resettle.plan" }}
resettle export --cluster "$CLUSTER" --policy "$POLICY" --out ../snapshot
resettle gitops records --forge "$FORGE" ${API_URL:+--api-url "$API_URL"} --cluster "$CLUSTER" --policy "$POLICY" --out ../records
resettle plan ../snapshot --policy "$POLICY" ${SCHEDULER_CONFIG:+--scheduler-config "$SCHEDULER_CONFIG"} --records ../records ${NODES:+--drain="$NODES" --until-empty} --out ../plan
resettle propose ../plan --forge "$FORGE" ${API_URL:+--api-url "$API_URL"} "$@"
{{- end }}

{{- define "resettle.propose" }}
{{- include "resettle.plan" . }}
{{- if or .url .volume }}
resettle store add "$STORE" ../snapshot --policy "$POLICY"
{{- if .keep }}
resettle store prune "$STORE" --cluster "$CLUSTER" --older-than "$KEEP"
{{- end }}
{{- end }}
{{- end }}

{{- if .Values.propose.enabled }}
{{- $store := .Values.store }}
{{- if and $store.url $store.volume }}{{ fail "give store.url or store.volume, not both" }}{{ end }}
{{- include "resettle.cronjob" (dict
  "root" .
  "name" "propose"
  "job" .Values.propose
  "account" "resettle-exporter"
  "script" (include "resettle.propose" $store)
  "env" (dict
    "SCHEDULER_CONFIG" .Values.schedulerConfig
    "NODES" ""
    "STORE" ($store.url | default "/data/store")
    "KEEP" $store.keep)
  "data" $store.volume) }}
{{- end }}

{{- /* Suspended, so that only `kubectl create job` runs it, and no upgrade proposes a drain again. */}}
{{- with (.Values.drain).nodes }}
---
{{- include "resettle.cronjob" (dict
  "root" $
  "name" "drain"
  "job" $.Values.propose
  "isSuspended" true
  "account" "resettle-exporter"
  "script" (include "resettle.plan" .)
  "env" (dict "SCHEDULER_CONFIG" $.Values.schedulerConfig "NODES" .)) }}
{{- end }}
