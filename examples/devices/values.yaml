# Helm values: under the default policy, pods that have resource claims may move too.
policies:
  default:
    rebalance:
      method: evict   # These are bare ReplicaSets, which cannot be surged.
      protect: {devices: false}
