# Objects in the states that fresh ones never have, by collection. A status is patched in after the
# object is created, and an object with a finalizer is then deleted. Keys under `shared` are anchors.
shared:
- &one {containers: [{name: a, image: i}]}
- &two {containers: [{name: a, image: i}, {name: b, image: j}], nodeName: worker}
- &init
  initContainers: [{name: first, image: i}, {name: side, image: i, restartPolicy: Always}, {name: last, image: i}]
  containers: [{name: a, image: i}]
- &hold [example.com/hold]
- &running {running: {startedAt: '2020-01-01T00:00:00Z'}}
- &done {terminated: {exitCode: 0, reason: Completed}}
- &crashed {terminated: {exitCode: 1, finishedAt: '2021-03-04T05:06:07Z'}}
- &crashed-earlier {terminated: {exitCode: 1, finishedAt: '2019-03-04T05:06:07Z'}}
- &job {spec: {restartPolicy: Never, containers: [{name: a, image: i}]}}
- &request {accessModes: [ReadWriteMany, ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- &backend {service: {name: s, port: {number: 80}}}
collections:
- path: /api/v1/namespaces
  objects:
  - {metadata: {name: states}}
- path: /api/v1/namespaces/states/pods
  objects:
  - {metadata: {name: gated}, spec: {containers: [{name: a, image: i}], schedulingGates: [{name: g}]}}
  - {metadata: {name: evicted}, spec: *one, status: {phase: Failed, reason: Evicted}}
  - {metadata: {name: terminating, finalizers: *hold}, spec: *two, status: {phase: Running}}
  - {metadata: {name: lost, finalizers: *hold}, spec: *two, status: {phase: Running, reason: NodeLost}}
  - {metadata: {name: deleted-done, finalizers: *hold}, spec: *one, status: {phase: Succeeded, containerStatuses: [{name: a, state: *done}]}}
  - metadata: {name: ready}
    spec: {containers: [{name: a, image: i}], readinessGates: [{conditionType: example.com/a}, {conditionType: example.com/b}]}
    status:
      phase: Running
      podIPs: [{ip: 10.0.0.1}, {ip: 'fd00::1'}]
      conditions: [{type: Ready, status: 'True'}, {type: example.com/a, status: 'True'}]
      containerStatuses: [{name: a, ready: true, state: *running, restartCount: 2}]
  - metadata: {name: crashing}
    spec: *two
    status:
      phase: Running
      containerStatuses:
      - {name: a, state: {waiting: {reason: CrashLoopBackOff}}, restartCount: 5, lastState: *crashed-earlier}
      - {name: b, state: {waiting: {reason: ErrImagePull}}, restartCount: 1, lastState: *crashed}
  - {metadata: {name: signalled}, spec: *one, status: {phase: Running, containerStatuses: [{name: a, state: {terminated: {exitCode: 137, signal: 9}}}]}}
  - {metadata: {name: exited}, spec: *one, status: {phase: Failed, containerStatuses: [{name: a, state: *crashed}]}}
  - {metadata: {name: half-done}, spec: *two, status: {phase: Running, containerStatuses: [{name: a, state: *done}, {name: b, ready: true, state: *running}]}}
  - {metadata: {name: half-failed}, spec: *two, status: {phase: Failed, containerStatuses: [{name: a, state: *done}, {name: b, state: *crashed}]}}
  - metadata: {name: half-done-ready}
    spec: *two
    status: {phase: Running, conditions: [{type: Ready, status: 'True'}], containerStatuses: [{name: a, state: *done}, {name: b, ready: true, state: *running}]}
  - {metadata: {name: init-waiting}, spec: *init, status: {initContainerStatuses: [{name: first, state: {waiting: {reason: PodInitializing}}}]}}
  - {metadata: {name: init-failed}, spec: *init, status: {initContainerStatuses: [{name: first, state: *crashed, restartCount: 3, lastState: *crashed}]}}
  - metadata: {name: init-sidecar-crashing}
    spec: *init
    status: {initContainerStatuses: [{name: first, state: *done, restartCount: 1}, {name: side, state: {waiting: {reason: CrashLoopBackOff}}, restartCount: 2}]}
  - metadata: {name: init-last}
    spec: *init
    status:
      initContainerStatuses: [{name: first, state: *done}, {name: side, started: true, ready: true, state: *running}, {name: last, state: *running}]
      containerStatuses: [{name: a, state: {waiting: {reason: PodInitializing}}}]
  - metadata: {name: initialized}
    spec: *init
    status:
      phase: Running
      conditions: [{type: Initialized, status: 'True'}]
      initContainerStatuses:
      - {name: first, state: *done, restartCount: 7, lastState: *crashed}
      - {name: side, state: {waiting: {reason: CrashLoopBackOff}}, restartCount: 2, lastState: *crashed-earlier}
      containerStatuses: [{name: a, ready: true, state: *running, restartCount: 1}]
- path: /api/v1/nodes
  objects:
  - metadata: {name: worker, labels: {node-role.kubernetes.io/worker: '', node-role.kubernetes.io/edge: '', kubernetes.io/role: worker}}
    status:
      conditions: [{type: Ready, status: 'True'}]
      addresses: [{type: Hostname, address: w}, {type: InternalIP, address: 10.1.0.1}, {type: ExternalIP, address: 192.0.2.1}]
      nodeInfo: {kubeletVersion: v1.34.3, osImage: Linux, kernelVersion: '6.1', architecture: amd64, containerRuntimeVersion: 'containerd://2'}
  - {metadata: {name: silent}, spec: {unschedulable: true}, status: {conditions: [{type: Ready, status: Unknown}]}}
- path: /api/v1/namespaces/states/services
  objects:
  - {metadata: {name: pending}, spec: {type: LoadBalancer, ports: [{name: a, port: 80}, {name: b, port: 53, protocol: UDP}]}}
  - metadata: {name: balanced}
    spec: {type: LoadBalancer, ports: [{port: 80}], externalIPs: [192.0.2.9], selector: {b: '1', a: '2'}}
    status: {loadBalancer: {ingress: [{hostname: lb.example.com}, {ip: 192.0.2.2}]}}
- path: /api/v1/namespaces/states/endpoints
  objects:
  - {metadata: {name: many}, subsets: [{addresses: [{ip: 10.0.0.1}, {ip: 'fd00::2'}], ports: [{name: a, port: 1}, {name: b, port: 2}]}, {addresses: [{ip: 10.0.0.3}]}]}
  - {metadata: {name: unready}, subsets: [{notReadyAddresses: [{ip: 10.0.0.1}], ports: [{port: 1}]}]}
- path: /apis/discovery.k8s.io/v1/namespaces/states/endpointslices
  objects:
  - {metadata: {name: many}, addressType: IPv4, ports: [{name: a}, {name: b, port: 2}, {name: c, port: 3}, {name: d}], endpoints: [{addresses: [10.0.0.1, 10.0.0.2]}, {addresses: [10.0.0.3, 10.0.0.4]}]}
- path: /apis/networking.k8s.io/v1/namespaces/states/ingresses
  objects:
  - metadata: {name: many}
    spec: {defaultBackend: *backend, tls: [{secretName: s}], rules: [{host: a.test}, {}, {host: b.test}, {host: c.test}, {host: d.test}]}
    status: {loadBalancer: {ingress: [{hostname: a-long-name.example.com}, {ip: 192.0.2.2}]}}
- path: /apis/networking.k8s.io/v1/ingressclasses
  objects:
  - metadata: {name: usual, annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}}
    spec: {controller: example.com/c, parameters: {apiGroup: example.com, kind: Gadget, name: g}}
- path: /apis/networking.k8s.io/v1/namespaces/states/networkpolicies
  objects:
  - metadata: {name: picky}
    spec:
      podSelector:
        matchLabels: {m: '1'}
        matchExpressions: [{key: z, operator: In, values: [b, a]}, {key: a, operator: NotIn, values: [c]}, {key: e, operator: Exists}, {key: d, operator: DoesNotExist}]
- path: /api/v1/namespaces/states/events
  objects:
  - {metadata: {name: old}, involvedObject: {kind: Pod, namespace: states, name: ready, fieldPath: 'spec.containers{a}'}, message: " padded\n", count: 4,
     source: {component: kubelet, host: worker}, firstTimestamp: '2019-01-01T00:00:00Z', lastTimestamp: '2020-01-01T00:00:00Z'}
  - {metadata: {name: series}, involvedObject: {kind: Pod, namespace: states}, type: Warning, reason: R, action: A, reportingComponent: example.com/c, reportingInstance: i,
     eventTime: '2019-01-01T00:00:00.000000Z', series: {count: 9, lastObservedTime: '2021-01-01T00:00:00.000000Z'}}
- path: /api/v1/namespaces/states/resourcequotas
  objects:
  - {metadata: {name: used}, status: {hard: {limits.cpu: '2', limits.memory: 1Gi, requests.cpu: '1', services: '50'}, used: {limits.cpu: 500m}}}
- path: /api/v1/persistentvolumes
  objects:
  - metadata: {name: going, finalizers: *hold, annotations: {volume.beta.kubernetes.io/storage-class: old}}
    spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteMany, ReadOnlyMany], hostPath: {path: /x}, claimRef: {namespace: states, name: bound}}
    status: {phase: Failed, reason: Gone}
- path: /api/v1/namespaces/states/persistentvolumeclaims
  objects:
  - {metadata: {name: going, finalizers: *hold}, spec: *request}
  - metadata: {name: bound}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: going, volumeAttributesClassName: fast}
    status: {phase: Bound, accessModes: [ReadWriteOnce], capacity: {storage: 2Gi}}
- path: /apis/storage.k8s.io/v1/storageclasses
  objects:
  - {metadata: {name: usual, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}, provisioner: example.com/p, allowVolumeExpansion: true}
- path: /apis/storage.k8s.io/v1/csidrivers
  objects:
  - {metadata: {name: tokens.example.com}, spec: {attachRequired: false, requiresRepublish: true, tokenRequests: [{audience: a}, {audience: b}]}}
- path: /apis/apps/v1/namespaces/states/deployments
  objects:
  - metadata: {name: rolling}
    spec: {replicas: 5, selector: {matchExpressions: [{key: a, operator: Exists}]}, template: {metadata: {labels: {a: b}}, spec: *two}}
    status: {replicas: 6, updatedReplicas: 2, readyReplicas: 4, availableReplicas: 3}
- path: /apis/apps/v1/namespaces/states/daemonsets
  objects:
  - metadata: {name: rolling}
    spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {disk: ssd}, containers: [{name: a, image: i}]}}}
    status: {desiredNumberScheduled: 6, currentNumberScheduled: 5, numberReady: 4, updatedNumberScheduled: 2, numberAvailable: 3}
- path: /apis/apps/v1/namespaces/states/controllerrevisions
  objects:
  - {metadata: {name: owned, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: rolling, uid: u, controller: true}]}, revision: 3, data: {a: b}}
- path: /apis/batch/v1/namespaces/states/jobs
  objects:
  - {metadata: {name: parallel}, spec: {parallelism: 3, template: *job}, status: {startTime: '2020-01-01T00:00:00Z', succeeded: 1}}
  - {metadata: {name: going, finalizers: *hold}, spec: {template: *job}}
  - {metadata: {name: paused}, spec: {suspend: true, template: *job}, status: {conditions: [{type: Suspended, status: 'True'}]}}
  - metadata: {name: complete}
    spec: {completions: 2, template: *job}
    status:
      {startTime: '2020-01-01T00:00:00Z', completionTime: '2020-01-01T04:05:06Z', succeeded: 2,
       conditions: [{type: SuccessCriteriaMet, status: 'True'}, {type: Complete, status: 'True'}]}
- path: /apis/batch/v1/namespaces/states/cronjobs
  objects:
  - metadata: {name: paused}
    spec: {schedule: '@daily', timeZone: Etc/UTC, suspend: true, jobTemplate: {spec: {template: *job}}}
    status: {lastScheduleTime: '2020-01-01T00:00:00Z', active: [{name: j}]}
- path: /apis/autoscaling/v2/namespaces/states/horizontalpodautoscalers
  objects:
  - metadata: {name: resources}
    spec:
      scaleTargetRef: &target {apiVersion: apps/v1, kind: Deployment, name: rolling}
      maxReplicas: 9
      metrics:
      - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}
      - {type: ContainerResource, containerResource: {name: memory, container: a, target: {type: AverageValue, averageValue: 1Gi}}}
      - &per-pod {type: Pods, pods: {metric: {name: m}, target: {type: AverageValue, averageValue: 1k}}}
    status:
      currentReplicas: 4
      currentMetrics:
      - {type: Resource, resource: {name: cpu, current: {averageUtilization: 93}}}
      - {type: ContainerResource, containerResource: {name: memory, container: a, current: {averageValue: 2Gi}}}
  - metadata: {name: outside}
    spec:
      scaleTargetRef: *target
      maxReplicas: 9
      metrics:
      - {type: External, external: {metric: {name: m}, target: {type: AverageValue, averageValue: '30'}}}
      - {type: Object, object: {describedObject: *target, metric: {name: m}, target: {type: Value, value: '10'}}}
    status: {currentMetrics: [{type: External, external: {metric: {name: m}, current: {averageValue: '12'}}}]}
  - {metadata: {name: per-pod}, spec: {scaleTargetRef: *target, maxReplicas: 2, metrics: [*per-pod]}}
- path: /apis/policy/v1/namespaces/states/poddisruptionbudgets
  objects:
  - {metadata: {name: share}, spec: {maxUnavailable: 10%}, status: {disruptionsAllowed: 2}}
- path: /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings
  objects:
  - {metadata: {name: named}, spec: {policyName: absent, validationActions: [Audit], paramRef: {name: p, parameterNotFoundAction: Allow}}}
  - metadata: {name: selecting}
    spec:
      policyName: absent
      validationActions: [Audit]
      paramRef: {parameterNotFoundAction: Allow, selector: {matchLabels: {a: b}, matchExpressions: [{key: k, operator: In, values: [c, d]}]}}
- path: /apis/apiextensions.k8s.io/v1/customresourcedefinitions
  objects:
  - metadata: {name: probes.paths.example.com}
    spec:
      group: paths.example.com
      scope: Cluster
      names: {plural: probes, kind: Probe}
      versions:
      - name: v1
        served: true
        storage: true
        schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
        additionalPrinterColumns:
        - {name: Escaped, type: string, jsonPath: '.metadata.labels.example\.com/a'}
        - {name: Quoted, type: string, jsonPath: ".metadata.labels['example\\.com/a']"}
        - {name: Last, type: string, jsonPath: '.list[-1].name'}
        - {name: Beyond, type: string, jsonPath: '.list[7].name'}
        - {name: Any, type: integer, jsonPath: '.list[*].size'}
        - {name: Slice, type: string, jsonPath: '.list[1:].name'}
        - {name: Union, type: string, jsonPath: '.list[2,0].name'}
        - {name: Equal, type: integer, jsonPath: ".list[?(@.name == 'b')].size"}
        - {name: Greater, type: string, jsonPath: '.list[?(@.size>2)].name'}
        - {name: Unlike, type: string, jsonPath: '.list[?(@.size=="2")].name'}
        - {name: Flagged, type: string, jsonPath: '.list[?(@.flag==true)].name'}
        - {name: Exists, type: string, jsonPath: '.list[?(@.flag)].name'}
        - {name: Deep, type: boolean, jsonPath: '..flag'}
        - {name: Map, type: string, jsonPath: '.list[0]'}
        - {name: Nothing, type: string, jsonPath: .nothing}
        - {name: Float, type: string, jsonPath: .float}
        - {name: Cut, type: integer, jsonPath: .float}
        - {name: Mistyped, type: boolean, jsonPath: .float}
        - {name: Undated, type: date, jsonPath: '.list[0].name', description: Not a time.}
- path: /apis/paths.example.com/v1/probes
  objects:
  - {apiVersion: paths.example.com/v1, kind: Probe, metadata: {name: empty}}
  - {apiVersion: paths.example.com/v1, kind: Probe, metadata: {name: full, labels: {example.com/a: b}}, nothing: null, float: 2.5,
     list: [{name: <a>}, {name: b, size: 2}, {name: c, size: 3, flag: true}]}
