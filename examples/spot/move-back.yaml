# Helm values: keep 30% of each workload's replicas on demand, and the others on spot whenever that has room.
policies:
  default:
    spot:
      minOnDemand: 30%
      moveBack: true
    rebalance:
      requestRoom: true  # Ask the autoscaler for an on-demand node if the floor needs one.
