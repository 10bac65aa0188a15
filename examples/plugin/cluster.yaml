# Zone b is empty, but has one seat. Without the plugin two pods would move there; with it, one does.
#
#   pip install ./examples/plugin
#   podspread plan --cluster examples/plugin/cluster.yaml
apiVersion: v1
kind: List
items:
  - {apiVersion: example.com/v1, kind: Licence, metadata: {name: solver}, spec: {seatsByZone: {a: 4, b: 1}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: lab, labels: {podspread.dev/policy: default}}}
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
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata: {name: solver, namespace: lab}
    spec:
      replicas: 4
      selector: {matchLabels: &labels {app: solver, example.com/licence: solver}}
      template:
        metadata: {labels: *labels}
        spec: &spec {containers: [{name: main, resources: {requests: {cpu: "1"}}}]}
  - apiVersion: policy/v1   # It allows podspread to evict first, as a bare ReplicaSet cannot be surged.
    kind: PodDisruptionBudget
    metadata: {name: solver, namespace: lab}
    spec: {maxUnavailable: 1, selector: {matchLabels: *labels}}
    status: {disruptionsAllowed: 1}
  - &pod
    apiVersion: v1
    kind: Pod
    metadata: &metadata
      name: solver-1
      namespace: lab
      labels: *labels
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: solver, controller: true}]
    spec: {<<: *spec, nodeName: a1}
    status: {phase: Running, conditions: *ready}
  - {<<: *pod, metadata: {<<: *metadata, name: solver-2}}
  - {<<: *pod, metadata: {<<: *metadata, name: solver-3}}
  - {<<: *pod, metadata: {<<: *metadata, name: solver-4}}
