# A priority level in kube-apiserver for the sidecar's reviews. Without it they share
# `global-default` with every person's kubectl, and either can crowd out the other.
# The Helm chart installs these too, for its service account.
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: watchcache
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 50
    limitResponse:
      type: Queue
      # A replica sends at most 64 at once, and has already put them in a fair order.
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 512}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: watchcache
spec:
  priorityLevelConfiguration: {name: watchcache}
  matchingPrecedence: 700
  rules:
    - subjects:
        - {kind: User, user: {name: watchcache}}
      resourceRules:
        - apiGroups: [authentication.k8s.io, authorization.k8s.io]
          resources: [tokenreviews, subjectaccessreviews]
          verbs: [create]
          clusterScope: true
      nonResourceRules:
        - nonResourceURLs: [/version, /metrics]
          verbs: [get]
