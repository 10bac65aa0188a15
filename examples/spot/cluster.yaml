# Three zones, each with an on-demand node and a spot node. values.yaml has the commands.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: a1
      labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a, karpenter.sh/capacity-type: on-demand}
    status: &node-status
      allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
      conditions: &ready [{type: Ready, status: "True", lastTransitionTime: "2024-01-01T00:00:00Z"}]
  - apiVersion: v1
    kind: Node
    metadata:
      name: a2
      labels: {kubernetes.io/hostname: a2, topology.kubernetes.io/zone: a, karpenter.sh/capacity-type: spot}
    status: *node-status
  - apiVersion: v1
    kind: Node
    metadata:
      name: b1
      labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b, karpenter.sh/capacity-type: on-demand}
    status: *node-status
  - apiVersion: v1
    kind: Node
    metadata:
      name: b2
      labels: {kubernetes.io/hostname: b2, topology.kubernetes.io/zone: b, karpenter.sh/capacity-type: spot}
    status: *node-status
  - apiVersion: v1
    kind: Node
    metadata:
      name: c1
      labels: {kubernetes.io/hostname: c1, topology.kubernetes.io/zone: c, karpenter.sh/capacity-type: on-demand}
    status: *node-status
  - apiVersion: v1
    kind: Node
    metadata:
      name: c2
      labels: {kubernetes.io/hostname: c2, topology.kubernetes.io/zone: c, karpenter.sh/capacity-type: spot}
    status: *node-status
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {podspread.dev/policy: default}}}

  # ---- One replica in each zone, and all of them on spot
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
        spec: &spec {containers: [{name: main, resources: {requests: {cpu: 500m}}}]}
  - &pod
    apiVersion: v1
    kind: Pod
    status: {phase: Running, conditions: *ready}
    metadata: &web
      name: web-6f7b9c-b4x7k
      namespace: shop
      labels: *web-labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-6f7b9c, controller: true}]
    spec: {<<: *spec, nodeName: a2}
  - {<<: *pod, metadata: {<<: *web, name: web-6f7b9c-f9q2m}, spec: {<<: *spec, nodeName: b2}}
  - {<<: *pod, metadata: {<<: *web, name: web-6f7b9c-k2w8d}, spec: {<<: *spec, nodeName: c2}}

  # ---- It asks for half of its replicas off spot, and has one of four
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: checkout, namespace: shop, annotations: {podspread.dev/min-on-demand: 50%}}
    spec: {replicas: 4, selector: {matchLabels: {app: checkout}}, strategy: {type: RollingUpdate}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: checkout-6f7b9c
      namespace: shop
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: checkout, controller: true}]
    spec:
      replicas: 4
      selector: {matchLabels: &checkout-labels {app: checkout, pod-template-hash: 6f7b9c}}
      template:
        metadata: {labels: *checkout-labels}
        spec: *spec
  - <<: *pod
    metadata: &checkout
      name: checkout-6f7b9c-b4x7k
      namespace: shop
      labels: *checkout-labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-6f7b9c, controller: true}]
    spec: {<<: *spec, nodeName: a1}
  - {<<: *pod, metadata: {<<: *checkout, name: checkout-6f7b9c-f9q2m}, spec: {<<: *spec, nodeName: a2}}
  - {<<: *pod, metadata: {<<: *checkout, name: checkout-6f7b9c-k2w8d}, spec: {<<: *spec, nodeName: b2}}
  - {<<: *pod, metadata: {<<: *checkout, name: checkout-6f7b9c-t6n5r}, spec: {<<: *spec, nodeName: c2}}

  # ---- It has its replica off spot already
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: cart, namespace: shop}
    spec: {replicas: 2, selector: {matchLabels: {app: cart}}, strategy: {type: RollingUpdate}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: cart-6f7b9c
      namespace: shop
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: cart, controller: true}]
    spec:
      replicas: 2
      selector: {matchLabels: &cart-labels {app: cart, pod-template-hash: 6f7b9c}}
      template:
        metadata: {labels: *cart-labels}
        spec: *spec
  - <<: *pod
    metadata: &cart
      name: cart-6f7b9c-b4x7k
      namespace: shop
      labels: *cart-labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cart-6f7b9c, controller: true}]
    spec: {<<: *spec, nodeName: a2}
  - {<<: *pod, metadata: {<<: *cart, name: cart-6f7b9c-f9q2m}, spec: {<<: *spec, nodeName: b1}}
