{{- define "watchcache.name" -}}
{{- $name := contains "watchcache" .Release.Name | ternary .Release.Name (print .Release.Name "-watchcache") -}}
{{- $name | replace "." "-" | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{/* For objects with no namespace. It differs from the plain manifests' names, so both can be installed. */}}
{{- define "watchcache.clusterName" -}}
{{ .Release.Namespace }}-{{ include "watchcache.name" . }}
{{- end }}

{{- define "watchcache.host" -}}
{{ include "watchcache.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "watchcache.secretName" -}}
{{ .Values.tls.secretName | default (print (include "watchcache.name" .) "-tls") }}
{{- end }}

{{- define "watchcache.selector" -}}
app.kubernetes.io/name: watchcache
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "watchcache.labels" -}}
{{ include "watchcache.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes a list: the chart's context, a suffix for the name, and further labels. */}}
{{- define "watchcache.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "watchcache.name" $root }}{{ index . 1 }}
  namespace: {{ quote $root.Release.Namespace }}
  labels: {{- merge (include "watchcache.labels" $root | fromYaml) (index . 2 | default dict) | toYaml | nindent 4 }}
{{- end }}
