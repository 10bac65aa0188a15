"""Which nodes take replicas, and which are on their way out."""

from podspread.policies.model import Node, Taint

_SCALE_DOWN_TAINT = "ToBeDeletedByClusterAutoscaler"
_DRAIN_TAINTS = frozenset({_SCALE_DOWN_TAINT, "karpenter.sh/disrupted", "karpenter.sh/disruption"})
_AILING_TAINTS = frozenset(
    {
        "node.kubernetes.io/memory-pressure",
        "node.kubernetes.io/disk-pressure",
        "node.kubernetes.io/pid-pressure",
        "node.kubernetes.io/network-unavailable",
        "node.kubernetes.io/out-of-service",
    }
)
_NOTICE_TAINTS = frozenset(
    {
        "node.cloudprovider.kubernetes.io/shutdown",
        "cloud.google.com/impending-node-termination",
        "remediator.kubernetes.azure.com/unschedulable",
    }
)
_TERMINATION_NOTICE = "aws-node-termination-handler/"
_ZONAL_SHIFT_TAINT = "eks-arc-zonal-shift/impaired-zone"
_REMOVAL_CANDIDATE = "DeletionCandidateOfClusterAutoscaler"


def is_draining(node: Node) -> bool:
    """Whether the node is cordoned or being removed. A mere candidate for removal is not."""
    return node.cordoned or is_being_removed(node)


def is_being_removed(node: Node) -> bool:
    return node.terminating or any(taint.key in _DRAIN_TAINTS for taint in node.taints)


def is_ailing(node: Node) -> bool:
    """Whether a pod is unlikely to last there. The scheduler still sends one that tolerates every taint."""
    return has_notice(node) or any(taint.key in _AILING_TAINTS for taint in node.taints)


def has_notice(node: Node) -> bool:
    """Whether its provider has said that it will shut the node down, or is likely to."""
    return any(it.key in _NOTICE_TAINTS or it.key.startswith(_TERMINATION_NOTICE) for it in node.taints)


def is_scaled_down(node: Node) -> bool:
    """Karpenter's taint does not tell: it is the same for a consolidation and for an interruption."""
    return any(taint.key == _SCALE_DOWN_TAINT for taint in node.taints)


def is_shifted_away(node: Node) -> bool:
    """Whether an EKS zonal shift has taken the node's zone out of service. The node stays Ready."""
    return any(taint.key == _ZONAL_SHIFT_TAINT for taint in node.taints)


def takes_moves(node: Node) -> bool:
    leaving = is_draining(node) or any(taint.key == _REMOVAL_CANDIDATE for taint in node.taints)
    return not (node.excluded or leaving)


def is_passing(taint: Taint) -> bool:
    """Whether the taint tells of the node's state, and not of whom the node is for."""
    known = taint.key in {*_DRAIN_TAINTS, *_AILING_TAINTS, *_NOTICE_TAINTS, _ZONAL_SHIFT_TAINT}
    return known or taint.key.startswith(("node.kubernetes.io/", _TERMINATION_NOTICE))
