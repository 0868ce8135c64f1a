# Three etcd members, each with a sidecar, and a Service over the sidecars.
# It needs three Secrets in its namespace, each with ca.crt, tls.crt and tls.key:
#
#   etcd-tls         etcd's server and peer certificate, for 127.0.0.1, *.etcd and
#                    *.etcd.NAMESPACE.svc.cluster.local, which peers check by reverse DNS
#   watchcache-etcd  the sidecar's client certificate, from etcd's authority
#   watchcache-tls   the sidecar's server certificate, for watchcache.NAMESPACE.svc. Its ca.crt signs
#                    the readers: make that another authority, or they could write to etcd too
---
apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  clusterIP: None
  # A pod's readiness is its sidecar's too, and must not hide etcd from its peers or its clients.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: etcd}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: v1
kind: Service
metadata:
  name: watchcache
spec:
  selector: {app.kubernetes.io/name: etcd}
  ports:
    - {name: https, port: 9379, targetPort: https}
    - {name: grpc, port: 9380, targetPort: grpc}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: etcd
  replicas: 3
  # No member is ready before there is a quorum.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: etcd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: etcd}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: etcd}
      containers:
        - name: etcd
          image: registry.k8s.io/etcd:3.5.16-0
          command:
            - etcd
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=https://$(POD_NAME).etcd:2379
            - --initial-advertise-peer-urls=https://$(POD_NAME).etcd:2380
            - --initial-cluster=etcd-0=https://etcd-0.etcd:2380,etcd-1=https://etcd-1.etcd:2380,etcd-2=https://etcd-2.etcd:2380
            - --client-cert-auth
            - --trusted-ca-file=/tls/ca.crt
            - --cert-file=/tls/tls.crt
            - --key-file=/tls/tls.key
            - --peer-client-cert-auth
            - --peer-trusted-ca-file=/tls/ca.crt
            - --peer-cert-file=/tls/tls.crt
            - --peer-key-file=/tls/tls.key
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          readinessProbe:
            httpGet: {path: /health, port: 2381}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: etcd-tls, mountPath: /tls, readOnly: true}
        - name: watchcache
          image: localhost/watchcache:0.1.0
          args:
            - serve
            - --etcd-endpoints=https://127.0.0.1:2379,https://etcd-0.etcd:2379,https://etcd-1.etcd:2379,https://etcd-2.etcd:2379
            - --etcd-cafile=/tls/etcd/ca.crt
            - --etcd-certfile=/tls/etcd/tls.crt
            - --etcd-keyfile=/tls/etcd/tls.key
            # Both IPv4 and IPv6. If the kernel has no IPv6, write :9379 and so on.
            - --http-listen=[::]:9379
            - --grpc-listen=[::]:9380
            - --metrics-listen=[::]:9381
            - --tls-cert-file=/tls/serving/tls.crt
            - --tls-private-key-file=/tls/serving/tls.key
            - --client-ca-file=/tls/serving/ca.crt
            - --client-allowed-names=watchcache-reader
            - --max-mirror-size=1GiB
            # Time for the Service to stop sending new connections.
            - --shutdown-delay-duration=5s
          ports:
            - {name: https, containerPort: 9379}
            - {name: grpc, containerPort: 9380}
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
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: watchcache-etcd, mountPath: /tls/etcd, readOnly: true}
            - {name: watchcache-tls, mountPath: /tls/serving, readOnly: true}
      volumes:
        - name: etcd-tls
          secret: {secretName: etcd-tls, defaultMode: 0440}
        - name: watchcache-etcd
          secret: {secretName: watchcache-etcd, defaultMode: 0440}
        - name: watchcache-tls
          secret: {secretName: watchcache-tls, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
