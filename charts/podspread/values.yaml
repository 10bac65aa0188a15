# `null` removes a default. An unknown key or a wrong value is an error.

# ---- What podspread does. These keys are also the program's configuration.

# The most that any policy may do: observe (report only), mutate (add rules too), enforce (move pods too).
mode: enforce

policies:
  # For namespaces and pods labelled podspread.dev/policy=default.
  default:
    spread:
      zone: {topologyKey: topology.kubernetes.io/zone, extraSkew: 10%}
      host: {topologyKey: kubernetes.io/hostname, extraSkew: 25%}
    # rebalance:
    #   # auto starts a Deployment's replacement before it evicts the old pod. Where it cannot, it evicts first only
    #   # if a PodDisruptionBudget allows that. docs/reference/moves.md compares it with surge, surgeOnly and evict.
    #   method: auto
    #   # Leave a replacement Pending for up to roomTimeout, so that an autoscaler adds a node where one is needed.
    #   requestRoom: true
    #   roomTimeout: 15m
    #   # Surge pods off nodes that are cordoned or being removed, lone replicas too.
    #   evacuate: true
    # spot:
    #   # Replicas of each workload to keep off spot nodes: a number, or a share such as 30%, rounded up.
    #   minOnDemand: 1
    #   # Move the other replicas to spot nodes when those have room.
    #   moveBack: true
  # For cluster DNS, with no label anywhere.
  dns:
    match:
      - namespace: kube-system
        podSelector:
          matchExpressions: [{key: k8s-app, operator: In, values: [kube-dns, coredns]}]
    spread:
      zone: {topologyKey: topology.kubernetes.io/zone}
      host: {topologyKey: kubernetes.io/hostname, method: antiAffinity, inject: always}
    rebalance:
      protect: {critical: false, hostPath: false, emptyDir: false}

# On more nodes than this, preferred antiAffinity entries are added as topologySpread.
antiAffinityNodeLimit: 300

# A node that matches any of these is spot. Only spot.moveBack moves a replica there from another node.
spotNodes:
  - matchLabels: {karpenter.sh/capacity-type: spot}
  - matchLabels: {eks.amazonaws.com/capacityType: SPOT}
  - matchLabels: {cloud.google.com/gke-spot: "true"}
  - matchLabels: {cloud.google.com/gke-preemptible: "true"}
  - matchExpressions: [{key: cloud.google.com/gke-provisioning, operator: In, values: [spot, preemptible]}]
  - matchLabels: {kubernetes.azure.com/priority: spot}
  - matchLabels: {kubernetes.azure.com/scalesetpriority: spot}

# Pods to mark as daemon pods for Cluster Autoscaler, in every namespace.
daemons:
  # Kind.group of the pod's controller, in any version.
  ownerKinds: [ExtendedDaemonSetReplicaSet.datadoghq.com, DaemonSet.apps.kruise.io]
  # As in a policy, for daemon pods that their owner's kind does not give away.
  match: []

reconciler:
  enabled: true
  # How long a workload must be whole, and a node Ready, before a move involves it.
  settle: 1m
  # For the replacement to become available, on top of the old pod's grace period.
  moveTimeout: 5m
  # No move for this long after most of a zone's nodes turn NotReady, or come back.
  outageHold: 15m
  maxConcurrentMoves: 10
  maxMovesPerHour: 120
  # Moves that ask an autoscaler for a node, under a policy's rebalance.requestRoom.
  maxRoomRequestsPerHour: 10
  # The schedulers whose filters podspread can predict.
  schedulerNames: [default-scheduler, gke.io/optimize-utilization-scheduler]
  # Surge pods until each zone's share of the chosen pods is within so many points of its share of the room.
  zoneBalance:
    enabled: false
    tolerance: 10%
  # The leader simulates each loss for every workload, in every mode, and exports what is at risk.
  drill:
    enabled: true
    interval: 5m
    # `spot` is passed over where no node is spot.
    lose: [zone, node, spot]
    # Write a report in each namespace that has findings, if OpenReports or PolicyReport is served.
    reports: true

  # ---- How it runs. From here on, only the chart reads the keys.

  # One replica leads; any other stands by with a full cache, to finish or undo the leader's moves.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

webhook:
  replicas: 2
  # A private GKE control plane reaches only 443 and 10250. With hostNetwork, 10250 is the kubelet's: pick another.
  port: 10250
  metricsPort: 8080
  # For a control plane that cannot reach pod addresses, as on EKS with another CNI.
  hostNetwork: false
  # With Fail, chosen pods cannot be created while the webhook is down. Under `observe` it is always Ignore.
  failurePolicy: Ignore
  timeoutSeconds: 3
  # How long a stopping replica keeps answering, while the API server learns that it is going.
  drainSeconds: 5
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 256Mi}

service:
  port: 443

certs:
  # selfManaged, certManager or existingSecret.
  mode: selfManaged
  # Of the serving certificate, at least 10s; and of its authority, which must be longer.
  lifetime: 2160h
  caLifetime: 43800h
  # Needed for existingSecret: a Secret with tls.crt, tls.key and ca.crt. Otherwise FULLNAME-tls.
  secretName: ""
  # For certManager: your own issuer, as {name, kind, group}. Empty makes a CA for this release.
  issuerRef: {}

# No image is published: build the Dockerfile and push it to a registry of yours.
image:
  repository: podspread
  # Empty means the chart's appVersion. A digest wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent

# For every pod of the chart.
imagePullSecrets: []
tolerations: []
nodeSelector: {}
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  # On OpenShift, which assigns its own, set both to null.
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

# For the webhook's replicas. minAvailable, if you set it, replaces maxUnavailable.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# From Kubernetes 1.30: ValidatingAdmissionPolicies that hold podspread's accounts to the fields they need.
admissionPolicy:
  enabled: true

# What an API server with OwnerReferencesPermissionEnforcement asks for before a surge: see docs/reference/security.md.
# auto grants it where OpenShift's APIs are served. Otherwise true or false.
ownerReferenceRights: auto

# The Job that takes back what would outlive `helm uninstall`.
cleanup:
  enabled: true
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 256Mi}

# Each list holds NetworkPolicy peers.
networkPolicy:
  enabled: false
  # Who may call the webhook. Empty means anyone, as only you know the API server's addresses.
  webhookFrom: []
  # Who may read metrics, besides the reconciler.
  metricsFrom: [{namespaceSelector: {}}]
  # Where the API server is. Empty allows all egress.
  apiServerTo: []

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
  # Names of alerts to leave out.
  disabled: []
  # Where your people read docs/reference/runbooks.md, such as its address in your clone. Each alert's runbook_url is
  # this and an anchor. If it is empty, runbook_url is the page's path in the source.
  runbookUrl: ""

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

nameOverride: ""
fullnameOverride: ""
