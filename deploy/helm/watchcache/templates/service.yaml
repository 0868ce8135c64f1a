apiVersion: v1
kind: Service
{{ include "watchcache.metadata" (list . "" nil) }}
spec:
  selector: {{- include "watchcache.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.ports.https }}, targetPort: https}
    - {name: grpc, port: {{ .Values.ports.grpc }}, targetPort: grpc}
