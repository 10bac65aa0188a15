# Three workloads that only a surge can help. values.yaml has the command.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: a1, labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a}}
    status: &node-status
      allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
      conditions: &ready [{type: Ready, status: "True", lastTransitionTime: "2024-01-01T00:00:00Z"}]
  - apiVersion: v1
    kind: Node
    metadata: {name: b1, labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b}}
    status: *node-status
  - apiVersion: v1
    kind: Node
    metadata: {name: b2, labels: {kubernetes.io/hostname: b2, topology.kubernetes.io/zone: b}}
    spec: {unschedulable: true}
    status: *node-status
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {podspread.dev/policy: default}}}

  # ---- A pair on one node, whose budget allows no disruption
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: api, namespace: shop}
    spec: {replicas: 2, selector: {matchLabels: {app: api}}, strategy: {type: RollingUpdate}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: api-6f7b9c
      namespace: shop
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: api, controller: true}]
    spec:
      replicas: 2
      selector: {matchLabels: &api-labels {app: api, pod-template-hash: 6f7b9c}}
      template:
        metadata: {labels: *api-labels}
        spec: &spec {containers: [{name: main, resources: {requests: {cpu: 500m}}}]}
  - &pod
    apiVersion: v1
    kind: Pod
    status: {phase: Running, conditions: *ready}
    metadata: &api
      name: api-6f7b9c-b4x7k
      namespace: shop
      labels: *api-labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-6f7b9c, controller: true}]
    spec: {<<: *spec, nodeName: a1}
  - {<<: *pod, metadata: {<<: *api, name: api-6f7b9c-f9q2m}, spec: {<<: *spec, nodeName: a1}}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: api, namespace: shop}
    spec: {maxUnavailable: 0, selector: {matchLabels: {app: api}}}
    status: {disruptionsAllowed: 0, currentHealthy: 2, desiredHealthy: 2, expectedPods: 2}

  # ---- Missing from zone c, which has no node
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec: {replicas: 3, selector: {matchLabels: {app: web}}, strategy: {type: RollingUpdate}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: web-6f7b9c
      namespace: shop
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]
    spec:
      replicas: 3
      selector: {matchLabels: &web-labels {app: web, pod-template-hash: 6f7b9c}}
      template:
        metadata: {labels: *web-labels}
        spec: *spec
  - <<: *pod
    metadata: &web
      name: web-6f7b9c-b4x7k
      namespace: shop
      labels: *web-labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-6f7b9c, controller: true}]
    spec: {<<: *spec, nodeName: a1}
  - {<<: *pod, metadata: {<<: *web, name: web-6f7b9c-f9q2m}, spec: {<<: *spec, nodeName: a1}}
  - {<<: *pod, metadata: {<<: *web, name: web-6f7b9c-k2z5n}, spec: {<<: *spec, nodeName: b1}}

  # ---- A lone replica on the cordoned node
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: admin, namespace: shop}
    spec: {replicas: 1, selector: {matchLabels: {app: admin}}, strategy: {type: RollingUpdate}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: admin-6f7b9c
      namespace: shop
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: admin, controller: true}]
    spec:
      replicas: 1
      selector: {matchLabels: &admin-labels {app: admin, pod-template-hash: 6f7b9c}}
      template:
        metadata: {labels: *admin-labels}
        spec: *spec
  - <<: *pod
    metadata:
      name: admin-6f7b9c-b4x7k
      namespace: shop
      labels: *admin-labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: admin-6f7b9c, controller: true}]
    spec: {<<: *spec, nodeName: b2}
