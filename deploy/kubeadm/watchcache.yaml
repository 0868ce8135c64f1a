# A static pod beside kubeadm's etcd: copy it to /etc/kubernetes/manifests on each control-plane node.
# Nothing that happens to this pod can restart etcd or make etcd's pod unready.
apiVersion: v1
kind: Pod
metadata:
  name: watchcache
  namespace: kube-system
  labels: {component: watchcache, tier: control-plane}
spec:
  # No priority class: system-node-critical would shield it from the OOM killer as much as etcd.
  hostNetwork: true
  automountServiceAccountToken: false
  containers:
    - name: watchcache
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
      env:
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
      ports:
        - {name: metrics, containerPort: 9381}
      livenessProbe:
        httpGet: {path: /livez, port: metrics}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: metrics}
        periodSeconds: 5
        timeoutSeconds: 5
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
  volumes:
    - name: watchcache-ca
      hostPath: {path: /etc/kubernetes/pki/etcd/ca.crt, type: File}
    - name: watchcache-cert
      hostPath: {path: /etc/kubernetes/pki/etcd/healthcheck-client.crt, type: File}
    - name: watchcache-key
      hostPath: {path: /etc/kubernetes/pki/etcd/healthcheck-client.key, type: File}
    - name: watchcache-sockets
      hostPath: {path: /run/watchcache, type: DirectoryOrCreate}
