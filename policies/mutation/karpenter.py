"""Whether Karpenter would start the nodes for a pod."""

from podspread.policies import names
from podspread.policies.model import Node, NodeSet, Spec

# Karpenter's own labels, and its providers': karpenter.sh/, karpenter.k8s.aws/, karpenter.azure.com/.
_LABEL_PREFIX = "karpenter."


def provisions_for(spec: Spec, usable: NodeSet | None) -> bool:
    """True if the pod can run on one of Karpenter's nodes, or asks for one that does not exist yet."""
    if usable and usable.having(is_karpenter_node):
        return True
    asked = spec.node_requirements()
    return any(each.key.startswith(_LABEL_PREFIX) and not each.accepts(None) for each in asked)


def is_karpenter_node(node: Node) -> bool:
    return any(key in node.labels for key in names.KARPENTER_POOLS)
