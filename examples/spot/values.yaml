# Helm values: keep a replica of each workload off spot. The drills show the cluster without it, and with it.
#
#   podspread drill --cluster examples/spot/cluster.yaml --lose spot
#   podspread plan --cluster examples/spot/cluster.yaml --values examples/spot/values.yaml
#   podspread drill --cluster examples/spot/cluster.yaml --values examples/spot/values.yaml --lose spot --after-plan
policies:
  default:
    spot:
      minOnDemand: 1
