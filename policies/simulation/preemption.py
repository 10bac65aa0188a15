"""Where a pod that finds no room could get it by preempting others, and whom it would preempt."""

from collections.abc import Hashable, Iterable

from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.scheduler.filters.affinity import InterPodAffinity
from podspread.policies.scheduler.filters.ports import HostPorts
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.filters.spread import TopologySpread
from podspread.policies.scheduler.filters.volumes import AttachLimits
from podspread.policies.scheduler.snapshot import Snapshot

_LIFTED_BY_PREEMPTION = (HostPorts, Resources, TopologySpread, InterPodAffinity, AttachLimits)


def candidates(pod: Pod, nodes: NodeSet, snapshot: Snapshot) -> NodeSet:
    """The nodes that refuse the pod for nothing but other pods, if at all."""
    return snapshot.fit(pod, nodes, skip=_LIFTED_BY_PREEMPTION).nodes


def fits_without(others: Iterable[Pod], pod: Pod, node: Node, snapshot: Snapshot) -> bool:
    """Whether the pod would fit on the node if those pods were gone."""
    with snapshot.fork() as trial:
        for each in list(others):
            trial.remove(each)
        return _fits(pod, node, trial)


def ordinary_victim(pod: Pod, nodes: NodeSet, snapshot: Snapshot) -> Pod | None:
    """A pod that this one would preempt on one of the nodes, if it fits on none of them.

    None if pods of negative priority would do: they exist to make way, and the scheduler takes them first.
    """
    preemptor, priority = Preemptor(snapshot), pod.spec.priority
    if not pod.spec.preempts or priority <= 0 or preemptor.node_for(pod, nodes, below=0):
        return None
    node = preemptor.node_for(pod, nodes, below=priority)
    victims = _below(priority, node, snapshot) if node else []
    return next((each for each in victims if each.spec.priority >= 0), None)


class Preemptor:
    """Use one only while pods are being added: it remembers the nodes that had too little to give."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._exhausted: dict[Hashable, NodeSet] = {}

    def node_for(self, pod: Pod, nodes: NodeSet, *, below: int) -> Node | None:
        """The first node where the pod would fit without the pods whose priority is below this one."""
        snapshot, key = self._snapshot, (below, *pod.spec.requests.items())
        exhausted = self._exhausted.setdefault(key, nodes.none())
        for node in snapshot.filter(Resources).with_pods_below(below, nodes - exhausted):
            victims = _below(below, node, snapshot)
            if not self._frees_enough(victims, pod, node):
                self._exhausted[key] |= nodes.named([node.name])
            elif fits_without(victims, pod, node, snapshot):
                return node
        return None

    def place(self, pod: Pod, nodes: NodeSet) -> bool:
        """Removes pods, lowest priority first, until it fits. The scheduler may choose other victims."""
        snapshot = self._snapshot
        if (node := self.node_for(pod, nodes, below=pod.spec.priority)) is None:
            return False
        for each in _below(pod.spec.priority, node, snapshot):
            snapshot.remove(each)
            if _fits(pod, node, snapshot):
                break
        snapshot.place(pod, node.name)
        return True

    def _frees_enough(self, victims: list[Pod], pod: Pod, node: Node) -> bool:
        resources = self._snapshot.filter(Resources)
        return all(
            amount <= resources.free(name, node) + sum(each.spec.held.get(name, 0) for each in victims)
            for name, amount in pod.spec.requests.items()
            if name in node.allocatable
        )


def _below(priority: int, node: Node, snapshot: Snapshot) -> list[Pod]:
    """The node's pods of a lower priority, lowest first."""
    lower = (each for each in snapshot.pods.on(node.name) if each.spec.priority < priority)
    return sorted(lower, key=lambda each: each.spec.priority)


def _fits(pod: Pod, node: Node, snapshot: Snapshot) -> bool:
    return bool(snapshot.fit(pod, snapshot.nodes.named([node.name])).nodes)
