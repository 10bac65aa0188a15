"""Which of a node's labels name a real failure domain. The scheduler takes them all at their word."""

from podspread.policies.model import Node
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.names import ZONE

NO_ZONE = "no zone"  # What a report calls the place of a node without a zone label.
_VIRTUAL_LABELS = {"type": "virtual-kubelet", "eks.amazonaws.com/compute-type": "fargate"}
_VIRTUAL_TAINT = "virtual-kubelet.io/provider"
_AKS_LABEL = "kubernetes.azure.com/cluster"


def is_virtual(node: Node) -> bool:
    """Whether the node stands for a container service, and not for a machine that could take a replica."""
    labelled = not node.labels.items().isdisjoint(_VIRTUAL_LABELS.items())
    return labelled or _VIRTUAL_TAINT in [taint.key for taint in node.taints]


def has_placeholder_zone(node: Node) -> bool:
    """AKS gives a node that is in no zone a bare number. Its real zones have names such as westus2-1."""
    return _AKS_LABEL in node.labels and node.labels.get(ZONE, "").isdecimal()


def has_false_domain(node: Node) -> bool:
    return is_virtual(node) or has_placeholder_zone(node)


def failure_domain(node: Node, key: str) -> str | None:
    """None if the node lacks the label, or the label names no failure domain."""
    if is_virtual(node) or (key == ZONE and has_placeholder_zone(node)):
        return None
    return node.labels.get(key)


def in_domains(nodes: NodeSet, key: str) -> NodeSet:
    """The nodes that are in a failure domain of this key."""
    return nodes.labelled(key) - nodes.having(has_false_domain if key == ZONE else is_virtual)
