{{- $static := first (.Files.Get "files/static-pod.yaml" | fromYaml).spec.containers -}}
{{- $hostFiles := dict -}}
{{- range $name, $path := .Values.hostFiles -}}
{{- if has (base $path) (list "ca.key" "front-proxy-ca.key" "sa.key" "apiserver.key") -}}
{{- fail (printf "hostFiles.%s is %s, a private key of the cluster that the sidecar must never hold" $name $path) -}}
{{- end -}}
{{- if $path }}{{ $_ := set $hostFiles $name $path }}{{ end -}}
{{- end -}}
{{- $audit := .Values.audit -}}
apiVersion: apps/v1
kind: DaemonSet
{{ include "watchcache.metadata" (list . "" nil) }}
spec:
  selector:
    matchLabels: {{- include "watchcache.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "watchcache.labels" . | nindent 8 }}
      annotations:
        # The policy is read only at the start.
        checksum/audit-policy: {{ $audit.policy | default "" | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # No priority class: system-node-critical would shield it from the OOM killer as much as etcd.
      hostNetwork: true
      serviceAccountName: {{ include "watchcache.name" . }}
      # Those of its own Service would begin with WATCHCACHE_, as its settings do.
      enableServiceLinks: false
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - name: watchcache
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "watchcache.args" . | nindent 12 }}
          ports:
            {{- range $name, $port := .Values.ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          {{- pick $static "env" "livenessProbe" "readinessProbe" "securityContext" | toYaml | nindent 10 }}
          resources:
            requests: {{ toJson .Values.requests }}
            limits: {memory: {{ include "watchcache.memoryLimit" . }}}
          volumeMounts:
            - {name: tls, mountPath: /etc/watchcache/tls, readOnly: true}
            {{- range $name, $_ := $hostFiles }}
            - {name: {{ kebabcase $name }}, mountPath: /etc/watchcache/host/{{ $name }}, readOnly: true}
            {{- end }}
            {{- if $audit.policy }}
            - {name: audit-policy, mountPath: /etc/watchcache/audit, readOnly: true}
            {{- if $audit.hostDirectory }}
            - {name: audit-log, mountPath: /var/log/watchcache}
            {{- end }}
            {{- end }}
      volumes:
        - name: tls
          secret: {secretName: {{ include "watchcache.secretName" . | quote }}, defaultMode: 256}
        # File by file, since their folders also hold the authorities' keys.
        {{- range $name, $path := $hostFiles }}
        - name: {{ kebabcase $name }}
          hostPath: {path: {{ quote $path }}, type: File}
        {{- end }}
        {{- if $audit.policy }}
        - name: audit-policy
          configMap: {name: {{ include "watchcache.name" . }}-audit}
        {{- with $audit.hostDirectory }}
        - name: audit-log
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
        {{- end }}
