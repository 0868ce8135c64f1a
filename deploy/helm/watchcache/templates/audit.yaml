{{- with .Values.audit.policy -}}
apiVersion: v1
kind: ConfigMap
{{ include "watchcache.metadata" (list $ "-audit" nil) }}
data:
  policy.yaml: {{ toJson . }}
{{- end }}
