# Every kind of rule, so that each decides some request of the audit tests.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [Panic]
rules:
  - level: None
    users: [system:apiserver, watchcache]
  - level: None
    users: [robot]
    verbs: [watch]
  - level: Metadata
    userGroups: [quiet]
    omitStages: [RequestReceived]
  - level: None
    resources:
      - group: ""
        resources: [configmaps]
        resourceNames: [leader]
  - level: RequestResponse
    resources:
      - group: ""
        resources: [secrets]
  - level: Metadata
    omitStages: [ResponseComplete]
    resources:
      - group: ""
        resources: ["*/status"]
  - level: Metadata
    omitStages: [ResponseStarted]
    resources:
      - group: ""
        resources: [nodes/*, pods]
  - level: None
    namespaces: [kube-public]
  - level: None
    namespaces: [""]
    resources:
      - group: apps
  - level: None
    resources:
      - group: batch
        resources: ["*"]
  - level: None
    nonResourceURLs: [/readyz, /metrics, /apis/b*]
  - level: Request
    verbs: [get, list, watch, create, update, patch, deletecollection, proxy]
