"""Pods that are some client's last endpoint of a Service. These checks raise CannotPredict."""

from collections.abc import Iterable, Iterator

from podspread.policies import names
from podspread.policies.model import Pod
from podspread.policies.model.decoding.decode import read_template
from podspread.policies.reasons import Block, Reason
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.services import Service, services_of


def lost_for_good(pod: Pod, snapshot: Snapshot) -> Block | None:
    """The endpoint that no replacement on another node would bring back, if the pod is one."""
    for service in _served_by(pod, snapshot):
        if (policy := _keeps_to_the_node(service)) and not _has_another(
            service, pod, snapshot.pods.on(pod.node)
        ):
            message = (
                f"pod {pod.name} is the last endpoint on node {pod.node} of Service {service.name}, "
                f"whose {policy} is Local"
            )
            return Block(
                Reason.PROTECTED, message, f"If no client needs one on that node, set {policy}: Cluster."
            )
        if not _selects_replacement(service, pod, snapshot) and _is_the_only(service, pod, snapshot):
            message = (
                f"pod {pod.name} is the only endpoint of Service {service.name}, "
                "by a label that its replacement would lack"
            )
            return Block(Reason.PROTECTED, message, "Hand its role to another replica, and move it yourself.")
    return None


def lost_meanwhile(pod: Pod, snapshot: Snapshot) -> Block | None:
    """The Service that would have no endpoint between the pod's eviction and its replacement's start."""
    for service in _served_by(pod, snapshot):
        if _is_the_only(service, pod, snapshot):
            message = f"pod {pod.name} is the only Ready endpoint of Service {service.name}"
            return Block(Reason.PROTECTED, message, "Add a replica, or let the workload be surged.")
    return None


def _served_by(pod: Pod, snapshot: Snapshot) -> Iterator[Service]:
    for service in services_of(pod, snapshot):
        assert service.selector
        is_endpoint = pod.ready_since is not None or (pod.node and service.publish_not_ready_addresses)
        if is_endpoint and names.STATEFUL_ORDINALS.isdisjoint(
            each.key for each in service.selector.requirements
        ):
            yield service


def _keeps_to_the_node(service: Service) -> str | None:
    """The policy under which a node with no endpoint drops traffic. A load balancer would avoid that node."""
    if service.internal_traffic_policy == "Local":
        return "internalTrafficPolicy"
    if service.external_traffic_policy == "Local" and service.type != "LoadBalancer":
        return "externalTrafficPolicy"
    return None


def _selects_replacement(service: Service, pod: Pod, snapshot: Snapshot) -> bool:
    """Not if it selects by a label that was added to the running pod, as to a database's primary."""
    owner = snapshot.owner(pod.controller) if pod.controller else None
    assert service.selector
    return not (owner and owner.template) or service.selector.matches(read_template(owner.template).labels)


def _is_the_only(service: Service, pod: Pod, snapshot: Snapshot) -> bool:
    siblings = snapshot.pods.controlled_by(pod.controller) if pod.controller else ()
    return not (
        _has_another(service, pod, siblings)
        or any(_stays(each, pod) for each in snapshot.pods.matching(pod.namespace, service.selector))
    )


def _has_another(service: Service, pod: Pod, among: Iterable[Pod]) -> bool:
    """Only a sibling is sure to stay: another workload's pod may be moved at the same time."""
    assert service.selector
    return any(
        each.controller == pod.controller and _stays(each, pod) and service.selector.matches(each.labels)
        for each in among
    )


def _stays(other: Pod, pod: Pod) -> bool:
    leaves = other.name == pod.name or other.terminating or names.LEAVING in other.annotations
    return other.ready_since is not None and not leaves
