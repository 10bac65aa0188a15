"""What a pod owes to the kind of node that it is on, and so must have on its next node too."""

from collections.abc import Iterator
from typing import NamedTuple

from podspread.policies.model import Node, NodeSet, Pod, Requirement, Selector
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.services import services_of

_OUTSIDE_LOAD_BALANCERS = tuple(
    Selector((Requirement(key, "Exists"),))
    for key in (
        "node.kubernetes.io/exclude-from-external-load-balancers",
        "alpha.service-controller.kubernetes.io/exclude-balancer",
    )
)


class Safety(NamedTuple):
    """The pod's node matches none of the `unsafe` selectors, and no move may take it to one that does."""

    unsafe: tuple[Selector, ...]
    such_a_node: str  # In words.
    loss: str  # What a move there would do.

    def holds_on(self, node: Node) -> bool:
        return not any(selector.matches(node.labels) for selector in self.unsafe)

    def lost_on(self, nodes: NodeSet) -> NodeSet:
        return nodes.selected_by_any(self.unsafe)

    def for_new_node(self, like: Node | None, cluster: NodeSet) -> Iterator[Requirement]:
        """Keeps a node that is yet to come safe, for the same reasons as the safe node `like` is.

        A label that no node has is left out, since a provider may refuse a pod that names another's labels.
        It stays if lacking it is what makes a node unsafe.
        """
        for selector in self.unsafe:
            all_unmet = (
                it for it in selector.requirements if not (like and it.accepts(like.labels.get(it.key)))
            )
            if (unmet := next(all_unmet, None)) and (unmet.accepts(None) or cluster.labelled(unmet.key)):
                yield unmet.negated()


def safeties_of(pod: Pod, scope: Scope, *, may_go_to_spot: bool = False) -> list[Safety]:
    """Raises CannotPredict."""
    if not (node := scope.snapshot.node(pod.node)):
        return []
    possible = (*([] if may_go_to_spot else [off_spot(scope)]), *_for_load_balancers(pod, scope))
    return [safety for safety in possible if safety.holds_on(node)]


def off_spot(scope: Scope) -> Safety:
    return Safety(scope.config.spot_nodes, "a spot node", "leave one replica fewer off spot")


def _for_load_balancers(pod: Pod, scope: Scope) -> Iterator[Safety]:
    for service in _local_load_balancers(pod, scope):
        loss = f"take it out of reach of Service {service}, whose externalTrafficPolicy is Local"
        yield Safety(_OUTSIDE_LOAD_BALANCERS, "a node that is excluded from load balancers", loss)


def _local_load_balancers(pod: Pod, scope: Scope) -> Iterator[str]:
    for service in services_of(pod, scope.snapshot):
        if (service.type, service.external_traffic_policy) == ("LoadBalancer", "Local"):
            yield service.name
