# What a values file is merged over. Other defaults are in schema.py. A test compares both with values.yaml.
policies:
  default:
    spread:
      zone: {topologyKey: topology.kubernetes.io/zone, extraSkew: 10%}
      host: {topologyKey: kubernetes.io/hostname, extraSkew: 25%}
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

daemons:
  ownerKinds: [ExtendedDaemonSetReplicaSet.datadoghq.com, DaemonSet.apps.kruise.io]
  match: []
