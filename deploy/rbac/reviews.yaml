# All that the user in --apiserver-kubeconfig needs: to ask who is calling, whether they may,
# which release the cluster runs, and where it keeps its objects. It can read and write no object.
# The Helm chart installs these too, for its service account.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: watchcache:reviews
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - nonResourceURLs: [/version, /readyz, /metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: watchcache:reviews
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "watchcache:reviews"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: watchcache}
