"""Which nodes take replicas, and which are on their way out."""

from podspread.policies.model import Node

_DRAIN_TAINTS = frozenset(
    {"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"}
)
_ZONAL_SHIFT_TAINT = "eks-arc-zonal-shift/impaired-zone"


def is_draining(node: Node) -> bool:
    """Whether the node is cordoned or being removed. A mere candidate for removal is not."""
    return node.cordoned or is_being_removed(node)


def is_being_removed(node: Node) -> bool:
    return node.terminating or any(taint.key in _DRAIN_TAINTS for taint in node.taints)


def is_shifted_away(node: Node) -> bool:
    """Whether an EKS zonal shift has taken the node's zone out of service. The node stays Ready."""
    return any(taint.key == _ZONAL_SHIFT_TAINT for taint in node.taints)
