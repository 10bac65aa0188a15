"""Which nodes are spot: their provider may take them all away at once, in every zone."""

from collections.abc import Sequence

from podspread.policies.model import Node, Requirement, Selector, Spec
from podspread.policies.model.selectors import NodeTerm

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
PROVIDERS_SPOT_KEYS = frozenset(each.requirements[0].key for each in PROVIDERS_SPOT_NODES)


def is_spot(node: Node, spot_nodes: Sequence[Selector] = PROVIDERS_SPOT_NODES) -> bool:
    return any(selector.matches(node.labels) for selector in spot_nodes)


def requires_spot(spec: Spec, spot_nodes: Sequence[Selector]) -> bool:
    """Whether the pod's node selector and required node affinity allow only what `spot_nodes` select."""
    terms = (term.match_expressions for term in spec.node_terms or [NodeTerm()])
    return all(
        any(_implies((*spec.node_selector.requirements, *term), selector) for selector in spot_nodes)
        for term in terms
    )


def _implies(required: Sequence[Requirement], selector: Selector) -> bool:
    def is_met(wanted: Requirement) -> bool:
        return any(is_as_strict(it, wanted) for it in required if it.key == wanted.key)

    def is_as_strict(rule: Requirement, wanted: Requirement) -> bool:
        if rule.operator == wanted.operator == "NotIn":
            return set(wanted.values) <= set(rule.values)
        return rule == wanted or (rule.operator == "In" and all(map(wanted.accepts, rule.values)))

    return all(map(is_met, selector.requirements))
