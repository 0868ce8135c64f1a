{{- if .Values.redirect.enabled -}}
{{- if not .Values.tls.secretName -}}
{{- fail "redirect.enabled needs tls.secretName: pods trust only the cluster's authority. deploy/serving-certificate makes such a Secret" -}}
{{- end -}}
{{- $version := "" -}}
{{- range list "v1alpha1" "v1beta1" "v1" -}}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}{{ $version = . }}{{ end -}}
{{- end -}}
{{- if not $version -}}
{{- fail "redirect.enabled needs MutatingAdmissionPolicy, which this cluster does not serve. Turn on its feature gate and its API version in kube-apiserver, or move each workload with kubectl set env" -}}
{{- end -}}
{{- $name := include "watchcache.clusterName" . -}}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "watchcache.labels" . | nindent 4 }}
spec:
  # A pod that cannot be changed stays with kube-apiserver.
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchLabels: {watchcache: enabled}
      matchExpressions:
        # The way to the Service depends on DNS and kube-proxy, which run there.
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    objectSelector:
      matchExpressions:
        - {key: watchcache, operator: NotIn, values: [disabled]}
        # The sidecar would forward to itself.
        - {key: app.kubernetes.io/name, operator: NotIn, values: [watchcache]}
  matchConditions:
    - name: uses-cluster-dns
      expression: >-
        object.spec.dnsPolicy == "ClusterFirstWithHostNet" ||
        (object.spec.dnsPolicy == "ClusterFirst" && !object.spec.?hostNetwork.orValue(false))
  # JSON patches, since an ApplyConfiguration fails on a pod that repeats a variable or a port.
  # A container that names a server itself keeps it.
  mutations:
    {{- /* These two are not CEL variables, which 1.32 and 1.33 refuse in a mutation. */}}
    {{- range $list := list "containers" "initContainers" }}
    {{- $targets := printf `object.spec.?%s.orValue([]).filter(c, !c.?env.orValue([]).exists(e, e.name in ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"]))` $list }}
    {{- $path := printf `"/spec/%s/" + string(object.spec.%s.map(o, o.name).indexOf(c.name)) + "/env"` $list $list }}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          {{ $targets }}
            .filter(c, size(c.?env.orValue([])) == 0)
            .map(c, JSONPatch{op: "add", path: {{ $path }}, value: []})
          {{- range $suffix, $value := dict "HOST" (include "watchcache.host" $) "PORT" $.Values.ports.https }}
          + {{ $targets }}
            .map(c, JSONPatch{op: "add", path: {{ $path }} + "/-",
              value: {"name": "KUBERNETES_SERVICE_{{ $suffix }}", "value": {{ quote $value }}}})
          {{- end }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "watchcache.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
