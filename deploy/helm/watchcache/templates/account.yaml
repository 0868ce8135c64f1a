{{- /* The service account, and the plain manifests' rights and priority level made over to it. */ -}}
{{- $name := include "watchcache.clusterName" . -}}
{{- $account := dict "name" (include "watchcache.name" .) "namespace" .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
{{ include "watchcache.metadata" (list . "" nil) }}
{{- range list "files/reviews.yaml" "files/flowschema.yaml" }}
{{- range regexSplit "(?m)^---" ($.Files.Get .) -1 | rest }}
{{- $object := fromYaml . }}
{{- $_ := set $object "metadata" (dict "name" $name "labels" (include "watchcache.labels" $ | fromYaml)) }}
{{- if eq $object.kind "ClusterRoleBinding" }}
{{- $_ := set $object.roleRef "name" $name }}
{{- $_ := set $object "subjects" (list (merge (dict "kind" "ServiceAccount") $account)) }}
{{- else if eq $object.kind "FlowSchema" }}
{{- $_ := set $object.spec.priorityLevelConfiguration "name" $name }}
{{- range $object.spec.rules }}
{{- $_ := set . "subjects" (list (dict "kind" "ServiceAccount" "serviceAccount" $account)) }}
{{- end }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
