# Every setting of `watchcache serve --config FILE`. Remove the # before a key to set it.
# The value shown is the default, or an example where the comment says so.
# A flag wins over a WATCHCACHE_* variable, which wins over this file.

# ---- etcd

# The members to read from, the nearest first.
#etcd-endpoints: [http://127.0.0.1:2379]
# Example: resources that another etcd holds, as on kube-apiserver.
#etcd-servers-overrides: ["/events#http://127.0.0.1:4002"]
# The keys to mirror: kube-apiserver's --etcd-prefix.
#etcd-prefix: /registry
# Examples: the authority that signed etcd's certificate, and the client certificate to show to etcd.
#etcd-cafile: /etc/watchcache/etcd/ca.crt
#etcd-certfile: /etc/watchcache/etcd/client.crt
#etcd-keyfile: /etc/watchcache/etcd/client.key
# Example: a login for etcd's own authentication.
#etcd-user: "watchcache:password"

# ---- A backup in place of etcd: see docs/backups.md

# Example: serve this etcd backup, or a stopped member's member/snap/db.
#snapshot: /var/backups/etcd.db

# ---- Listeners: HOST:PORT, unix:PATH or off

# Kubernetes' HTTP API, the probes and the metrics.
#http-listen: 127.0.0.1:9379
# The gRPC API.
#grpc-listen: 127.0.0.1:9380
# /metrics, /livez and /readyz alone, without TLS, for Prometheus and the kubelet.
#metrics-listen: off

# ---- Access to HTTP and gRPC: see docs/security.md

# Examples: the certificate to serve TLS with.
#tls-cert-file: /etc/watchcache/tls.crt
#tls-private-key-file: /etc/watchcache/tls.key
# Examples: the authority that signs clients' certificates, and the common names that may read.
#client-ca-file: /etc/watchcache/client-ca.crt
#client-allowed-names: [dashboard, inventory]
# Let anyone who can connect read everything but Secrets.
#insecure-no-auth: false
# Serve Secrets to whoever may read anything.
#insecure-serve-secrets: false
# Log each request: user, verb, resource, route, status, bytes and time.
#access-log: false

# ---- kube-apiserver: see docs/security.md

# Example: use this cluster's authentication and RBAC, and forward to it what the mirror cannot answer.
#apiserver-kubeconfig: /etc/watchcache/kubeconfig
# Example: the same in a pod, as the service account whose token and ca.crt are in this folder.
#apiserver-service-account: /var/run/secrets/kubernetes.io/serviceaccount
# Forward callers who have a client certificate, by impersonating them.
#forward-by-impersonation: false
# How long the review of a token, a permission and a refusal are remembered.
#authentication-token-webhook-cache-ttl: 10s
#authorization-webhook-cache-authorized-ttl: 10s
#authorization-webhook-cache-unauthorized-ttl: 10s
# With [RBAC, Webhook], what the mirror's roles allow needs no review. Set it only if no authorizer
# ahead of RBAC in kube-apiserver denies.
#authorization-mode: [Webhook]
# Examples: kube-apiserver's own values, to verify service account tokens here.
#service-account-key-file: [/etc/kubernetes/pki/sa.pub]
#service-account-issuer: [https://kubernetes.default.svc.cluster.local]
#api-audiences: [https://kubernetes.default.svc.cluster.local]

# ---- Audit: see docs/audit.md

# Examples: which requests to log, and where. Give both or neither; the path - is standard output.
#audit-policy-file: /etc/kubernetes/audit-policy.yaml
#audit-log-path: /var/log/watchcache/audit.log
# The megabytes at which the file is rotated.
#audit-log-maxsize: 100
# How many rotated files to keep, and for how many days; 0 is no limit.
#audit-log-maxbackup: 0
#audit-log-maxage: 0
# Compress rotated files with gzip.
#audit-log-compress: false

# ---- The etcd port: see docs/etcd-port.md

# etcd's own API, writes included.
#etcd-listen: off
# Examples: the certificate to serve TLS with on that port.
#etcd-listen-cert-file: /etc/watchcache/etcd-port.crt
#etcd-listen-key-file: /etc/watchcache/etcd-port.key
# Examples: the authority that signs clients' certificates, and the common names to accept.
#etcd-listen-client-ca-file: /etc/kubernetes/pki/etcd/ca.crt
#etcd-listen-allowed-names: [kube-apiserver-etcd-client]
# Let anyone who can connect reach etcd, to read and to write.
#etcd-listen-insecure-no-auth: false
# Example: what the member list gives in place of every member's client URLs.
#etcd-advertise-client-urls: [https://127.0.0.1:9381]
# How often a quiet watch with progress_notify is told its revision.
#watch-progress-notify-interval: 5s

# ---- Behaviour

# Example: the cluster's release, which decides the built-in resources. Without it, kube-apiserver's or 1.34.
#kubernetes-version: 1.34
# Example: API versions to turn on or off, as on kube-apiserver.
#runtime-config: {resource.k8s.io/v1beta2: true}
# Example: resources to neither hold nor serve.
#exclude-resources: [events]
# Example: kube-apiserver's own value. docs/configuration.md lists the gates that matter.
#feature-gates: {WatchList: false}
# Example: kube-apiserver's own value. Only the family of the first range matters.
#service-cluster-ip-range: [10.96.0.0/16]
# How often the mirror's digests are compared with etcd's.
#check-period: 5m
# How often a watch that allows bookmarks gets one.
#bookmark-period: 1m
# /readyz fails when the mirror has not been known to be current for this long.
#max-staleness: 30s
# After SIGTERM, how long to keep serving while /readyz fails.
#shutdown-delay-duration: 0s
# After that, how long open requests have to end.
#shutdown-timeout: 10s
# Example: the process's oom_score_adj on Linux. When the machine runs out of memory, the highest is killed first.
#oom-score-adj: 1000

# ---- Limits: docs/operations.md says what happens past each

# The memory for the mirror.
#max-mirror-size: 4GiB
# The memory for past changes, and how long they are kept.
#history-size: 128MiB
#history-age: 1h
# The memory for rendered JSON and compressed lists. With auto, 256MiB, or as much as the mirror takes if that is more.
#render-cache-size: auto
# The memory for replies that clients have not read yet, and for the old values that they hold.
#max-reply-memory: 128MiB
# Open connections on each listener.
#max-connections: 20000
# Open watches.
#max-watchers: 100000
# Lists in progress, which priority levels share, and those of them that etcd answers.
#max-lists: 1000
#max-forwarded-lists: 16
# Watches that etcd answers while the mirror is past its ceiling.
#max-forwarded-watches: 500
# Watches of the etcd port that etcd must catch up itself, at once.
#max-catch-ups: 64
# A request's line and headers, or a gRPC request's message.
#max-request-size: 64KiB
# A label or field selector.
#max-selector-length: 16KiB
# Levels of JSON, or of protobuf messages, in a stored value.
#max-nesting: 128
# How long a client may leave a reply unread.
#stall-timeout: 1m
# How long a client may take over a list, or over a watch's initial events.
#request-timeout: 10m

# ---- Logs, on standard error

# Either text or json.
#log-format: text
# The least severe lines to log. At debug, each request has one.
#log-level: info
