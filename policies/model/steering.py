"""What admission must know of a move to send the replacement to its target."""

import msgspec

from podspread.policies import names
from podspread.policies.model.objects import Pod
from podspread.policies.model.selectors import Requirement, Selector
from podspread.policies.model.spec import Constraint


class Places(msgspec.Struct, frozen=True, omit_defaults=True):
    """Equally good target nodes: by their hostname label, or by name if they have none."""

    hostnames: tuple[str, ...] = ()
    names: tuple[str, ...] = ()


class Pin(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """Required rules that keep a replacement off spot, or Pending until an autoscaler adds a node for it."""

    requirements: tuple[Requirement, ...] = ()  # On the node's labels. Never the hostname.
    own_node: bool = False  # It gets the `own_node_rule` too.
    min_domains: int = 2  # For that rule: one more than the nodes that meet the requirements.


class Steering(msgspec.Struct, frozen=True, kw_only=True):
    move: str  # The move's id.
    places: Places
    nominee: str = ""  # The node to nominate, if the scheduler's sample of nodes could miss the targets.
    pin: Pin | None = None


def own_node_rule(pod: Pod, pin: Pin) -> Constraint | None:
    """Keeps the pod off the nodes that have a sibling. None if the pod cannot take the rule.

    Karpenter adds no node for a pod that names hostnames, and required anti-affinity would keep every
    later sibling off the new node. A spread constraint binds only the pod that has it.
    """
    taken = any(each.required and each.topology_key == names.HOSTNAME for each in pod.spec.constraints)
    if taken or not (revision := pod.labels.get(names.TEMPLATE_HASH)):  # Two such constraints are invalid.
        return None
    return Constraint(
        topology_key=names.HOSTNAME,
        required=True,
        max_skew=1,
        selector=Selector.of({names.TEMPLATE_HASH: revision}),
        min_domains=pin.min_domains,
        honors_taints=True,
    )
