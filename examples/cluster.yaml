# A small cluster to try things on:
#
#   podspread plan --cluster examples/cluster.yaml
#
# Zone c has just been added. `podspread dump` writes such a file of your own cluster.
apiVersion: v1
kind: List
items:
  # ---- Nodes
  - apiVersion: v1
    kind: Node
    metadata: {name: a1, labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a}}
    status: &node-status
      allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
      conditions: &ready [{type: Ready, status: "True", lastTransitionTime: "2024-01-01T00:00:00Z"}]
  - apiVersion: v1
    kind: Node
    metadata: {name: a2, labels: {kubernetes.io/hostname: a2, topology.kubernetes.io/zone: a}}
    status: *node-status
  - apiVersion: v1
    kind: Node
    metadata: {name: b1, labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b}}
    status: *node-status
  - apiVersion: v1
    kind: Node
    metadata: {name: b2, labels: {kubernetes.io/hostname: b2, topology.kubernetes.io/zone: b}}
    status: *node-status
  - apiVersion: v1
    kind: Node
    metadata: {name: c1, labels: {kubernetes.io/hostname: c1, topology.kubernetes.io/zone: c}}
    status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}, conditions: *ready}

  # ---- Namespaces. Only shop has opted in; `--policy default` shows what would happen in blog.
  - {apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {podspread.dev/policy: default}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: blog}}

  # ---- Cluster DNS, with both replicas on one node
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: coredns, namespace: kube-system}
    spec: {replicas: 2, strategy: {type: RollingUpdate}, selector: {matchLabels: {k8s-app: kube-dns}}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: coredns-5d78c9869d
      namespace: kube-system
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: coredns, controller: true}]
    spec:
      replicas: 2
      selector: {matchLabels: &coredns-labels {k8s-app: kube-dns, pod-template-hash: 5d78c9869d}}
      template:
        metadata: {labels: *coredns-labels}
        spec: &coredns-spec {containers: [{name: main, resources: {requests: {cpu: 100m}}}]}
  - &pod
    apiVersion: v1
    kind: Pod
    status: {phase: Running, conditions: *ready}
    metadata: &coredns
      name: coredns-5d78c9869d-b4x7k
      namespace: kube-system
      labels: *coredns-labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: coredns-5d78c9869d, controller: true}]
    spec: {<<: *coredns-spec, nodeName: a1}
  - {<<: *pod, metadata: {<<: *coredns, name: coredns-5d78c9869d-f9q2m}, spec: {<<: *coredns-spec, nodeName: a1}}

  # ---- Made before zone c was there
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec: {replicas: 6, strategy: {type: RollingUpdate}, selector: {matchLabels: {app: web}}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: web-7d9c5b6f4d
      namespace: shop
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]
    spec:
      replicas: 6
      selector: {matchLabels: &web-labels {app: web, pod-template-hash: 7d9c5b6f4d}}
      template:
        metadata: {labels: *web-labels}
        spec: &web-spec {containers: [{name: main, resources: {requests: {cpu: 500m}}}]}
  - <<: *pod
    metadata: &web
      name: web-7d9c5b6f4d-b4x7k
      namespace: shop
      labels: *web-labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-7d9c5b6f4d, controller: true}]
    spec: {<<: *web-spec, nodeName: a1}
  - {<<: *pod, metadata: {<<: *web, name: web-7d9c5b6f4d-f9q2m}, spec: {<<: *web-spec, nodeName: a1}}
  - {<<: *pod, metadata: {<<: *web, name: web-7d9c5b6f4d-h6t8w}, spec: {<<: *web-spec, nodeName: a2}}
  - {<<: *pod, metadata: {<<: *web, name: web-7d9c5b6f4d-k2z5n}, spec: {<<: *web-spec, nodeName: b1}}
  - {<<: *pod, metadata: {<<: *web, name: web-7d9c5b6f4d-p7c4v}, spec: {<<: *web-spec, nodeName: b1}}
  - {<<: *pod, metadata: {<<: *web, name: web-7d9c5b6f4d-x8d3r}, spec: {<<: *web-spec, nodeName: b2}}

  # ---- Too large for zone c's node
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: search, namespace: shop}
    spec: {replicas: 4, strategy: {type: RollingUpdate}, selector: {matchLabels: {app: search}}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: search-6f8b7c5d94
      namespace: shop
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: search, controller: true}]
    spec:
      replicas: 4
      selector: {matchLabels: &search-labels {app: search, pod-template-hash: 6f8b7c5d94}}
      template:
        metadata: {labels: *search-labels}
        spec: &search-spec {containers: [{name: main, resources: {requests: {cpu: 4500m}}}]}
  - <<: *pod
    metadata: &search
      name: search-6f8b7c5d94-b4x7k
      namespace: shop
      labels: *search-labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: search-6f8b7c5d94, controller: true}]
    spec: {<<: *search-spec, nodeName: a1}
  - {<<: *pod, metadata: {<<: *search, name: search-6f8b7c5d94-f9q2m}, spec: {<<: *search-spec, nodeName: a2}}
  - {<<: *pod, metadata: {<<: *search, name: search-6f8b7c5d94-h6t8w}, spec: {<<: *search-spec, nodeName: b1}}
  - {<<: *pod, metadata: {<<: *search, name: search-6f8b7c5d94-k2z5n}, spec: {<<: *search-spec, nodeName: b2}}

  # ---- In one zone, and its disruption budget allows no eviction
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: checkout, namespace: shop}
    spec: {replicas: 2, strategy: {type: RollingUpdate}, selector: {matchLabels: {app: checkout}}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: checkout-84c6d7f5b9
      namespace: shop
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: checkout, controller: true}]
    spec:
      replicas: 2
      selector: {matchLabels: &checkout-labels {app: checkout, pod-template-hash: 84c6d7f5b9}}
      template:
        metadata: {labels: *checkout-labels}
        spec: &checkout-spec {containers: [{name: main, resources: {requests: {cpu: 250m}}}]}
  - <<: *pod
    metadata: &checkout
      name: checkout-84c6d7f5b9-b4x7k
      namespace: shop
      labels: *checkout-labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-84c6d7f5b9, controller: true}]
    spec: {<<: *checkout-spec, nodeName: b1}
  - {<<: *pod, metadata: {<<: *checkout, name: checkout-84c6d7f5b9-f9q2m}, spec: {<<: *checkout-spec, nodeName: b2}}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: checkout, namespace: shop}
    spec: {minAvailable: 2, selector: {matchLabels: {app: checkout}}}
    status: {disruptionsAllowed: 0}

  # ---- Even already
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: cart, namespace: shop}
    spec: {replicas: 3, strategy: {type: RollingUpdate}, selector: {matchLabels: {app: cart}}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: cart-59f4b8c6d7
      namespace: shop
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: cart, controller: true}]
    spec:
      replicas: 3
      selector: {matchLabels: &cart-labels {app: cart, pod-template-hash: 59f4b8c6d7}}
      template:
        metadata: {labels: *cart-labels}
        spec: &cart-spec {containers: [{name: main, resources: {requests: {cpu: 250m}}}]}
  - <<: *pod
    metadata: &cart
      name: cart-59f4b8c6d7-b4x7k
      namespace: shop
      labels: *cart-labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cart-59f4b8c6d7, controller: true}]
    spec: {<<: *cart-spec, nodeName: a2}
  - {<<: *pod, metadata: {<<: *cart, name: cart-59f4b8c6d7-f9q2m}, spec: {<<: *cart-spec, nodeName: b2}}
  - {<<: *pod, metadata: {<<: *cart, name: cart-59f4b8c6d7-h6t8w}, spec: {<<: *cart-spec, nodeName: c1}}

  # ---- In one zone, in a namespace that has not opted in
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: posts, namespace: blog}
    spec: {replicas: 2, strategy: {type: RollingUpdate}, selector: {matchLabels: {app: posts}}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: posts-c5b9d8f76
      namespace: blog
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: posts, controller: true}]
    spec:
      replicas: 2
      selector: {matchLabels: &posts-labels {app: posts, pod-template-hash: c5b9d8f76}}
      template:
        metadata: {labels: *posts-labels}
        spec: &posts-spec {containers: [{name: main, resources: {requests: {cpu: 100m}}}]}
  - <<: *pod
    metadata: &posts
      name: posts-c5b9d8f76-b4x7k
      namespace: blog
      labels: *posts-labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: posts-c5b9d8f76, controller: true}]
    spec: {<<: *posts-spec, nodeName: a1}
  - {<<: *pod, metadata: {<<: *posts, name: posts-c5b9d8f76-f9q2m}, spec: {<<: *posts-spec, nodeName: a2}}

  # ---- Neither selects by pod-template-hash, which would rule a surge out
  - apiVersion: v1
    kind: Service
    metadata: {name: kube-dns, namespace: kube-system}
    spec: {selector: {k8s-app: kube-dns}}
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: deny-ingress, namespace: blog}
    spec: {podSelector: {}}

  # ---- The quota has room for a surge's extra pod, and an autoscaler on CPU does not keep it
  - apiVersion: v1
    kind: ResourceQuota
    metadata: {name: team, namespace: shop}
    status: {hard: {pods: "50"}, used: {pods: "20"}}
  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: {name: web, namespace: shop}
    spec:
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
      maxReplicas: 12
      metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
