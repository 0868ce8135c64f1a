# Only for --forward-by-impersonation. The sidecar's user gains every right of the users and groups
# named here, so name just those whose client certificates it must forward.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: watchcache:impersonation
rules:
  - apiGroups: [""]
    resources: [users]
    resourceNames: ["system:kube-controller-manager", "system:kube-scheduler"]
    verbs: [impersonate]
  - apiGroups: [""]
    resources: [groups]
    resourceNames: ["system:authenticated"]
    verbs: [impersonate]
  # The certificate's fingerprint, for the audit log. A certificate with a uid needs `uids` too.
  - apiGroups: [authentication.k8s.io]
    resources: [userextras/authentication.kubernetes.io/credential-id]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: watchcache:impersonation
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "watchcache:impersonation"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: watchcache}
