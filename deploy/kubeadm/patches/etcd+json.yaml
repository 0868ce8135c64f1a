# Puts the sidecar inside kubeadm's etcd pod: docs/deploy.md has the commands.
# Kubernetes then calls that pod unready while the sidecar's container is not running, and restarts
# etcd for any edit of the sidecar. ../watchcache.yaml has neither cost.
#
# It is appended, since kubeadm takes the first container for etcd.
- op: add
  path: /spec/containers/-
  value:
    name: watchcache
    image: localhost/watchcache:0.1.0
    args:
      - serve
      # In an IPv6 cluster, kubeadm's etcd listens on the second.
      - --etcd-endpoints=https://127.0.0.1:2379,https://[::1]:2379
      - --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
      - --etcd-certfile=/etc/kubernetes/pki/etcd/healthcheck-client.crt
      - --etcd-keyfile=/etc/kubernetes/pki/etcd/healthcheck-client.key
      - --http-listen=unix:/run/watchcache/http.sock
      - --grpc-listen=unix:/run/watchcache/grpc.sock
      - --metrics-listen=[$(POD_IP)]:9381
      - --max-mirror-size=1GiB
      # The pod is system-node-critical, so the kubelet gives this container etcd's score of -997.
      - --oom-score-adj=1000
    env:
      - name: POD_IP
        valueFrom: {fieldRef: {fieldPath: status.podIP}}
    ports:
      - {name: metrics, containerPort: 9381}
    livenessProbe:
      httpGet: {path: /livez, port: metrics}
      timeoutSeconds: 5
      failureThreshold: 6
    # No readiness probe: a lagging mirror must not make etcd's pod unready.
    resources:
      requests: {cpu: 100m, memory: 512Mi}
      limits: {memory: 3Gi}
    securityContext:
      # kubeadm's keys are for root alone. This root has no capabilities, and sees one key.
      runAsUser: 0
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
    volumeMounts:
      - {name: watchcache-ca, mountPath: /etc/kubernetes/pki/etcd/ca.crt, readOnly: true}
      - {name: watchcache-cert, mountPath: /etc/kubernetes/pki/etcd/healthcheck-client.crt, readOnly: true}
      - {name: watchcache-key, mountPath: /etc/kubernetes/pki/etcd/healthcheck-client.key, readOnly: true}
      - {name: watchcache-sockets, mountPath: /run/watchcache}
# File by file, since the folder also holds the authority's key.
- op: add
  path: /spec/volumes/-
  value:
    name: watchcache-ca
    hostPath: {path: /etc/kubernetes/pki/etcd/ca.crt, type: File}
- op: add
  path: /spec/volumes/-
  value:
    name: watchcache-cert
    hostPath: {path: /etc/kubernetes/pki/etcd/healthcheck-client.crt, type: File}
- op: add
  path: /spec/volumes/-
  value:
    name: watchcache-key
    hostPath: {path: /etc/kubernetes/pki/etcd/healthcheck-client.key, type: File}
- op: add
  path: /spec/volumes/-
  value:
    name: watchcache-sockets
    hostPath: {path: /run/watchcache, type: DirectoryOrCreate}
