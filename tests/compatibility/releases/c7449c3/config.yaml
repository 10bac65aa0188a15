antiAffinityNodeLimit: 300
daemons:
  match: []
  ownerKinds:
  - ExtendedDaemonSetReplicaSet.datadoghq.com
  - DaemonSet.apps.kruise.io
mode: enforce
policies:
  default:
    rebalance:
      manageDeletionCost: true
      method: surge
    spread:
      host:
        extraSkew: 25%
        topologyKey: kubernetes.io/hostname
      zone:
        extraSkew: 10%
        topologyKey: topology.kubernetes.io/zone
  dns:
    match:
    - namespace: kube-system
      podSelector:
        matchExpressions:
        - key: k8s-app
          operator: In
          values:
          - kube-dns
          - coredns
    rebalance:
      protect:
        critical: false
        hostPath: false
    spread:
      host:
        inject: always
        method: antiAffinity
        topologyKey: kubernetes.io/hostname
      zone:
        topologyKey: topology.kubernetes.io/zone
reconciler:
  enabled: true
  maxConcurrentMoves: 10
  maxMovesPerHour: 120
  maxRoomRequestsPerHour: 10
  moveTimeout: 5m
  outageHold: 15m
  schedulerNames:
  - default-scheduler
  - gke.io/optimize-utilization-scheduler
  settle: 1s
