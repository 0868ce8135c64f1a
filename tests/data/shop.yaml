# A namespace to delete and bring back, with what it needs outside itself.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: offers.shop.example}
spec:
  group: shop.example
  scope: Namespaced
  names: {plural: offers, kind: Offer}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: shop-data}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Retain
  hostPath: {path: /srv/shop}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {team: sales}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: shop}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
data: {answer: "no", port: "0x1F", script: "a:\n\tb é \e[0m \u202e\n"}
binaryData: {blob: AP8=}
---
apiVersion: v1
kind: Secret
metadata: {name: database, namespace: shop}
stringData: {password: hunter2}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: web, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: web, namespace: shop}]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  type: NodePort
  selector: {app: web}
  ports: [{name: chosen, port: 80, nodePort: 30080}, {name: allocated, port: 443}]
---
apiVersion: v1
kind: Service
metadata: {name: fixed, namespace: shop}
spec: {clusterIP: 10.96.0.53, ports: [{port: 53}]}
---
apiVersion: v1
kind: Endpoints
metadata: {name: fixed, namespace: shop}
subsets: [{addresses: [{ip: 192.0.2.53}], ports: [{port: 53}]}]
---
apiVersion: v1
kind: Service
metadata: {name: headless, namespace: shop}
spec: {clusterIP: None, selector: {app: web}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: registry.example/web:1}]}
---
apiVersion: v1
kind: Pod
metadata: {name: bare, namespace: shop}
spec: {containers: [{name: main, image: registry.example/log4j:2.14}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: running, namespace: shop}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: registry.example/job}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: finished, namespace: shop}
spec:
  completions: 0
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: registry.example/job}]}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: lowered, namespace: shop}
spec: {hard: {secrets: "0"}}
