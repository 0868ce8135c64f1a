apiVersion: v2
name: watchcache
description: A caching sidecar for etcd that answers Kubernetes list and watch requests
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
keywords: [kubernetes, etcd, cache, watch]
