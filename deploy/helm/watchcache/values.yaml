# The defaults suit a cluster that kubeadm made, with etcd on its control-plane nodes.

image:
  # What `make image` builds. No image is published: load this one on the nodes, or name your own.
  repository: localhost/watchcache
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

etcd:
  # The nearest first. In an IPv6 cluster, kubeadm's etcd listens on the second.
  endpoints: ["https://127.0.0.1:2379", "https://[::1]:2379"]
  # kube-apiserver's --etcd-servers-overrides, such as "/events#https://127.0.0.1:4002".
  overrides: []

# The files of the node that the pod sees, each mounted alone and read-only.
hostFiles:
  etcdCa: /etc/kubernetes/pki/etcd/ca.crt
  etcdCert: /etc/kubernetes/pki/etcd/healthcheck-client.crt
  etcdKey: /etc/kubernetes/pki/etcd/healthcheck-client.key
  # kube-apiserver's --client-ca-file. If it is empty, callers need a token.
  clientCa: /etc/kubernetes/pki/ca.crt
  # The public key of service account tokens. If it is empty, kube-apiserver reviews every token.
  serviceAccountKey: /etc/kubernetes/pki/sa.pub

# Deciding access from the mirror saves reviews, and keeps reads going while kube-apiserver is down.
localDecisions:
  # kube-apiserver's --service-account-issuer and --api-audiences. If it has the second, you must set
  # audiences, or tokens that it refuses may be accepted here.
  issuers: [https://kubernetes.default.svc.cluster.local]
  audiences: []
  # Allow what RBAC allows, with no review. It is safe with kubeadm's Node,RBAC, and unsafe if an
  # authorizer ahead of RBAC denies requests.
  rbac: false

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for the Service's name. If this is empty, the chart
  # makes a certificate with an authority of its own, and publishes that authority in a ConfigMap.
  secretName: ""

# Points the new pods of namespaces with the label watchcache=enabled at the sidecar.
# It needs tls.secretName, signed by the cluster's authority, and MutatingAdmissionPolicy.
redirect:
  enabled: false

# The pod's memory limit follows from these budgets. Write whole numbers of Mi or Gi.
memory:
  mirror: 1Gi
  history: 128Mi
  renderCache: auto
  replies: 128Mi

# Set memory to the mirror's real size, plus the history and the render cache.
requests:
  cpu: 100m
  memory: 512Mi

audit:
  # The text of an audit Policy: --set-file audit.policy=FILE. If it is empty, nothing is audited.
  policy: ""
  # The node's folder for audit.log. If it is empty, events go to standard output.
  hostDirectory: /var/log/watchcache
  # How many rotated files of 100 MiB to keep. The disk may be etcd's too.
  maxBackups: 10

# The pod uses the node's network, so these must be free on the node. The first two are the Service's too.
ports:
  https: 9379
  grpc: 9380
  # On loopback, for the kubelet's probes.
  metrics: 9381

# These two need the Prometheus operator. Give each the labels that your Prometheus selects.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap, with the label that Grafana's dashboard sidecar looks for.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Further flags of `watchcache serve`, each written --name=value.
extraArgs: []

nodeSelector:
  node-role.kubernetes.io/control-plane: ""
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
podAnnotations: {}
