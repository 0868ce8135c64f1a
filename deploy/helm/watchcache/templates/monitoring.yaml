{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "watchcache.metadata" (list . "" .Values.serviceMonitor.labels) }}
spec:
  # The alerts and the dashboard expect the job `watchcache`.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "watchcache.selector" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: 15s
      # Prometheus's own token. With the right to get /metrics, it sees custom resources too.
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        serverName: {{ include "watchcache.host" . }}
        ca:
          secret: {name: {{ include "watchcache.secretName" . | quote }}, key: ca.crt}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "watchcache.metadata" (list . "" .Values.alerts.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "watchcache.metadata" (list . "-dashboard" .Values.dashboard.labels) }}
data:
  watchcache.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
