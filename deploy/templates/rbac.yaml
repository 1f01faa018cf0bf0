{{- /* The plain manifests beside Chart.yaml, moved to the release's namespace. */}}
{{- $files := list "rbac.yaml" }}
{{- range list "surge" "cordon" "steer" }}
{{- if index $.Values.rbac . }}{{ $files = append $files (print . ".yaml") }}{{ end }}
{{- end }}
{{- if and .Values.rbac.surge .Values.rbac.surgeOnOpenShift }}
{{- $files = append $files "surge-openshift.yaml" }}
{{- end }}
{{- $version := .Capabilities.KubeVersion.Version }}
{{- $jobs := dict "resettle-exporter" .Values.propose "resettle-applier" .Values.apply }}
{{- range $files }}
{{- $text := $.Files.Get .
  | replace "namespace: resettle" (print "namespace: " (quote $.Release.Namespace))
  | replace "serviceaccount:resettle:" (print "serviceaccount:" $.Release.Namespace ":") }}
{{- range regexSplit "(?m)^---\\s*$" $text -1 }}
{{- $object := fromYaml . }}
{{- if eq $object.kind "ServiceAccount" }}
{{- $_ := set $object.metadata "annotations" (index $jobs $object.metadata.name).accountAnnotations }}
{{- end }}
{{- if and (hasPrefix "MutatingAdmissionPolicy" $object.kind) (semverCompare "<1.36-0" $version) }}
{{- if semverCompare "<1.34-0" $version }}{{ fail (print "rbac.steer needs Kubernetes 1.34 or later, not " $version) }}{{ end }}
{{- $_ := set $object "apiVersion" "admissionregistration.k8s.io/v1beta1" }}
{{- end }}
{{- $isInKubeSystem := eq ($object.metadata.namespace | default "") "kube-system" }}
{{- if and (ne $object.kind "Namespace") (or $.Values.rbac.kubeSystem (not $isInKubeSystem)) }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
