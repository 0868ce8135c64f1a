{{- if not .Values.tls.secretName -}}
{{- /* An upgrade keeps the certificate. The authority's key is stored nowhere, so it signs nothing else. */ -}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (include "watchcache.secretName" .)).data -}}
{{- if not $data -}}
{{- $host := include "watchcache.host" . -}}
{{- $authority := genCA (print (include "watchcache.name" .) "-ca") 3650 -}}
{{- $serving := genSignedCert (include "watchcache.name" .) nil (list $host) 3650 $authority -}}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $serving.Cert) "tls.key" (b64enc $serving.Key) -}}
{{- end -}}
apiVersion: v1
kind: Secret
{{ include "watchcache.metadata" (list . "-tls" nil) }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
{{ include "watchcache.metadata" (list . "-ca" nil) }}
data:
  ca.crt: {{ get $data "ca.crt" | b64dec | toJson }}
{{- end }}
