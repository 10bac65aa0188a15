"""Which of a node's labels name a real failure domain. The scheduler takes them all at their word."""

from podspread.policies.model import Node
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.names import ZONE

NO_ZONE = "no zone"  # What a report calls the place of a node without a zone label.
OLDER_ZONE = "failure-domain.beta.kubernetes.io/zone"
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


def zone_of(node: Node) -> str | None:
    """The zone that the node fails with. Unlike a spread rule, this also reads the older label."""
    if ZONE in node.labels:
        return failure_domain(node, ZONE)
    older = failure_domain(node, OLDER_ZONE)
    return None if _AKS_LABEL in node.labels and (older or "").isdecimal() else older


def by_zone(nodes: NodeSet) -> dict[str, NodeSet]:
    """The nodes of each zone, as `zone_of` has it, in the order of the zones' names."""
    current, older = in_domains(nodes, ZONE), (nodes - nodes.labelled(ZONE)).having(_has_zone)
    zones = sorted(current.domains(ZONE) | older.domains(OLDER_ZONE))
    return {zone: current.labelled(ZONE, [zone]) | older.labelled(OLDER_ZONE, [zone]) for zone in zones}


def _has_zone(node: Node) -> bool:
    return zone_of(node) is not None


def in_domains(nodes: NodeSet, key: str) -> NodeSet:
    """The nodes that are in a failure domain of this key."""
    return nodes.labelled(key) - nodes.having(has_false_domain if key == ZONE else is_virtual)
