# Helm values: move pods with no replica down, ask an autoscaler for room, and empty cordoned nodes.
#
#   podspread plan --cluster examples/surge/cluster.yaml --values examples/surge/values.yaml
policies:
  default:
    spread:
      zone: {domains: [a, b, c]}  # These count even while they have no node.
    rebalance:
      method: surge  # Also under a PodDisruptionBudget that allows nothing.
      requestRoom: true
      evacuate: true
