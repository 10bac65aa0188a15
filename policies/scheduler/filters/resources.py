"""Whether a node has room for a pod's requests, and for one more pod."""

from functools import partial

from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.model.quantity import format_units
from podspread.policies.scheduler.filters.devices.api import CLASS
from podspread.policies.scheduler.filters.devices.extended import ExtendedResources
from podspread.policies.scheduler.filters.gauge import Gauge
from podspread.policies.scheduler.plugin import LastingFilter
from podspread.policies.scheduler.view import ClusterView

_PODS = "pods"
_ABOVE_ANY_PRIORITY = 1 << 31
_WHOLE = 1 << 16  # What an empty node's share of one resource counts as.


class Resources(LastingFilter):
    """It never raises CannotPredict."""

    kinds = (CLASS,)
    reads_status = False

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self._extended = ExtendedResources(snapshot)
        self._held: dict[str, dict[str, int]] = {}  # By node and resource, summed when first needed.
        self._free: dict[str, Gauge] = {}
        self._idle = Gauge(self._idle_share)
        self._lowest = Gauge(self._lowest_priority)

    def placed(self, pod: Pod) -> None:
        self._record(pod, 1)

    def removed(self, pod: Pod) -> None:
        self._record(pod, -1)

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        self._extended.node_changed(old, new)
        if new:
            self._expire(new.name)

    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        for resource, amount in needs_of(pod).items():
            if not (nodes := self._with_room(pod, resource, amount, nodes)):
                break
        return nodes

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        resource, node = self.nearest(pod, nodes)
        if resource == _PODS:
            return "runs as many pods as its kubelets allow"
        lacking = pod.spec.requests[resource] - self.free(resource, node)
        return f"needs {format_units(resource, lacking)} more {resource} for another replica"

    def nearest(self, pod: Pod, nodes: NodeSet) -> tuple[str, Node]:
        """The resource that rules out the last of the nodes, and of those the one that has most of it."""
        for resource, amount in needs_of(pod).items():
            if not (enough := self._with_room(pod, resource, amount, nodes)):
                break
            nodes = enough
        return resource, self._gauge(resource).highest(nodes)

    def roomiest(self, pod: Pod, nodes: NodeSet) -> Node:
        """Of nodes that the pod fits, the least allocated in cpu and memory; the first by name in a tie."""
        return self._idle.highest(nodes)

    def with_pods_below(self, priority: int, nodes: NodeSet) -> NodeSet:
        """The nodes that have a pod of a lower priority."""
        return self._lowest.at_least(_ABOVE_ANY_PRIORITY - priority + 1, nodes)

    def free(self, resource: str, node: Node) -> int:
        """Negative on an overcommitted node. Terminating pods still hold their share."""
        if resource == _PODS:
            return node.allocatable.get(_PODS, 0) - len(self.snapshot.pods.on(node.name))
        held = self._held.setdefault(node.name, {})
        if resource not in held:
            held[resource] = sum([pod.spec.held.get(resource, 0) for pod in self.snapshot.pods.on(node.name)])
        return node.allocatable.get(resource, 0) - held[resource]

    def _record(self, pod: Pod, step: int) -> None:
        for resource in (held := self._held.get(pod.node, {})):
            held[resource] += step * pod.spec.held.get(resource, 0)
        self._expire(pod.node)

    def _expire(self, name: str) -> None:
        for gauge in (self._idle, self._lowest, *self._free.values()):
            gauge.expire(name)

    def _with_room(self, pod: Pod, resource: str, amount: int, nodes: NodeSet) -> NodeSet:
        enough = self._gauge(resource).at_least(amount, nodes)
        if "/" in resource:  # The Devices filter judges the nodes where a DeviceClass provides it.
            enough |= self._extended.from_devices(pod, resource, nodes)
        return enough

    def _gauge(self, resource: str) -> Gauge:
        if resource not in self._free:
            self._free[resource] = Gauge(partial(self.free, resource))
        return self._free[resource]

    def _lowest_priority(self, node: Node) -> int:
        """Counted downwards, as a gauge holds no negative number."""
        pods = self.snapshot.pods.on(node.name)
        return max([_ABOVE_ANY_PRIORITY - pod.spec.priority for pod in pods], default=0)

    def _idle_share(self, node: Node) -> int:
        share = 0
        for resource in ("cpu", "memory"):
            if allocatable := node.allocatable.get(resource):
                share += max(0, self.free(resource, node)) * _WHOLE // allocatable
        return share


def needs_of(pod: Pod) -> dict[str, int]:
    return {**pod.spec.requests, _PODS: 1}
