# A static pod beside kubeadm's etcd, under the cluster's RBAC, for clients on other machines.
# The Helm chart takes its variables, probes and security context from here.
# Apply reviews.yaml first. /etc/kubernetes/watchcache on each control-plane node must hold:
#
#   kubeconfig        for the user `watchcache`: kubeadm kubeconfig user --client-name watchcache
#   tls.crt, tls.key  a server certificate for the address that clients will use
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
        - --apiserver-kubeconfig=/etc/kubernetes/watchcache/kubeconfig
        - --tls-cert-file=/etc/kubernetes/watchcache/tls.crt
        - --tls-private-key-file=/etc/kubernetes/watchcache/tls.key
        - --client-ca-file=/etc/kubernetes/pki/ca.crt
        - --access-log=true
        - --http-listen=[$(POD_IP)]:9379
        - --grpc-listen=[$(POD_IP)]:9380
        # For the kubelet. Prometheus scrapes port 9379, with the right to get /metrics.
        - --metrics-listen=127.0.0.1:9381
        - --max-mirror-size=1GiB
      env:
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
      ports:
        - {name: https, containerPort: 9379}
        - {name: grpc, containerPort: 9380}
        - {name: metrics, containerPort: 9381}
      livenessProbe:
        httpGet: {host: 127.0.0.1, path: /livez, port: metrics}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {host: 127.0.0.1, path: /readyz, port: metrics}
        periodSeconds: 5
        timeoutSeconds: 5
      resources:
        requests: {cpu: 100m, memory: 512Mi}
        limits: {memory: 3Gi}
      securityContext:
        # kubeadm's keys are for root alone. This root has no capabilities, and sees no authority's key.
        runAsUser: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: watchcache-ca, mountPath: /etc/kubernetes/pki/etcd/ca.crt, readOnly: true}
        - {name: watchcache-cert, mountPath: /etc/kubernetes/pki/etcd/healthcheck-client.crt, readOnly: true}
        - {name: watchcache-key, mountPath: /etc/kubernetes/pki/etcd/healthcheck-client.key, readOnly: true}
        - {name: cluster-ca, mountPath: /etc/kubernetes/pki/ca.crt, readOnly: true}
        - {name: watchcache, mountPath: /etc/kubernetes/watchcache, readOnly: true}
  # File by file, since the folder also holds the authority's key.
  volumes:
    - name: watchcache-ca
      hostPath: {path: /etc/kubernetes/pki/etcd/ca.crt, type: File}
    - name: watchcache-cert
      hostPath: {path: /etc/kubernetes/pki/etcd/healthcheck-client.crt, type: File}
    - name: watchcache-key
      hostPath: {path: /etc/kubernetes/pki/etcd/healthcheck-client.key, type: File}
    - name: cluster-ca
      hostPath: {path: /etc/kubernetes/pki/ca.crt, type: File}
    - name: watchcache
      hostPath: {path: /etc/kubernetes/watchcache, type: Directory}
