{{/* The flags of `watchcache serve`, as a mapping from name to value. */}}
{{- define "watchcache.flags" -}}
{{- with .Values -}}
etcd-endpoints: {{ join "," .etcd.endpoints | quote }}
{{- with .etcd.overrides }}
etcd-servers-overrides: {{ join "," . | quote }}
{{- end }}
etcd-cafile: /etc/watchcache/host/etcdCa
etcd-certfile: /etc/watchcache/host/etcdCert
etcd-keyfile: /etc/watchcache/host/etcdKey
apiserver-service-account: /var/run/secrets/kubernetes.io/serviceaccount
http-listen: "[$(POD_IP)]:{{ .ports.https }}"
grpc-listen: "[$(POD_IP)]:{{ .ports.grpc }}"
metrics-listen: "127.0.0.1:{{ .ports.metrics }}"
tls-cert-file: /etc/watchcache/tls/tls.crt
tls-private-key-file: /etc/watchcache/tls/tls.key
{{- if .hostFiles.clientCa }}
client-ca-file: /etc/watchcache/host/clientCa
{{- end }}
{{- if .hostFiles.serviceAccountKey }}
service-account-key-file: /etc/watchcache/host/serviceAccountKey
service-account-issuer: {{ join "," .localDecisions.issuers | quote }}
{{- with .localDecisions.audiences }}
api-audiences: {{ join "," . | quote }}
{{- end }}
{{- end }}
authorization-mode: {{ if .localDecisions.rbac }}RBAC,{{ end }}Webhook
max-mirror-size: {{ .memory.mirror }}
history-size: {{ .memory.history }}
render-cache-size: {{ .memory.renderCache }}
max-reply-memory: {{ .memory.replies }}
{{- /* Time for the Service to stop sending new connections. */}}
shutdown-delay-duration: 5s
{{- if .audit.policy }}
audit-policy-file: /etc/watchcache/audit/policy.yaml
audit-log-path: {{ empty .audit.hostDirectory | ternary "-" "/var/log/watchcache/audit.log" | quote }}
audit-log-maxbackup: {{ int .audit.maxBackups | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- define "watchcache.args" -}}
{{- $flags := include "watchcache.flags" . | fromYaml -}}
- serve
{{- range $name, $value := $flags }}
- {{ printf "--%s=%s" $name $value | quote }}
{{- end }}
{{- range .Values.extraArgs }}
{{- $name := splitList "=" . | first | trimPrefix "--" }}
{{- if or (hasKey $flags $name) (eq $name "etcd-servers-overrides") }}
{{- fail (printf "extraArgs has --%s, which the chart sets itself: see values.yaml" $name) }}
{{- end }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- define "watchcache.mebibytes" -}}
{{ mul (regexFind "^[0-9]+" .) (hasSuffix "Gi" . | ternary 1024 1) }}
{{- end }}

{{/*
The sidecar must reach its own ceilings before the kernel's. Each etcd has a mirror, and a rebuild
holds two. An `auto` render cache shrinks to 256 MiB meanwhile. Connections and the rest get 512 MiB.
*/}}
{{- define "watchcache.memoryLimit" -}}
{{- $etcds := dict "main" true -}}
{{- range .Values.etcd.overrides }}{{ $_ := set $etcds (splitList "#" . | last) true }}{{ end -}}
{{- with .Values.memory -}}
{{- $total := mul 2 (len $etcds) (include "watchcache.mebibytes" .mirror) -}}
{{- range list .history .replies (replace "auto" "256Mi" .renderCache) "512Mi" -}}
{{- $total = add $total (include "watchcache.mebibytes" .) -}}
{{- end -}}
{{ $total }}Mi
{{- end -}}
{{- end }}
