"""Which nodes are spot: their provider may take them all away at once, in every zone."""

from collections.abc import Sequence

from podspread.policies.model import Node, Requirement, Selector

# The default of the key `spotNodes`. Several providers put no label on their other nodes.
PROVIDERS_SPOT_NODES = tuple(
    Selector((Requirement(key, "In", values),))
    for key, values in {
        "karpenter.sh/capacity-type": ("spot",),
        "eks.amazonaws.com/capacityType": ("SPOT",),
        "cloud.google.com/gke-spot": ("true",),
        "cloud.google.com/gke-preemptible": ("true",),
        "cloud.google.com/gke-provisioning": ("spot", "preemptible"),
        "kubernetes.azure.com/priority": ("spot",),
        "kubernetes.azure.com/scalesetpriority": ("spot",),
    }.items()
)


def is_spot(node: Node, spot_nodes: Sequence[Selector] = PROVIDERS_SPOT_NODES) -> bool:
    return any(selector.matches(node.labels) for selector in spot_nodes)
