"""Where a pod that finds no room could get it by preempting others."""

from collections.abc import Hashable

from podspread.policies.model import Node, Pod
from podspread.policies.model.nodes.node_set import NodeSet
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


class Preemptor:
    """Use one only while pods are being added: it remembers the nodes that had too little to give."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._exhausted: dict[Hashable, NodeSet] = {}

    def node_for(self, pod: Pod, nodes: NodeSet) -> Node | None:
        """The first node where the pod would fit without the pods of lower priority."""
        key = pod.spec.priority, *pod.spec.requests.items()
        exhausted = self._exhausted.setdefault(key, nodes.none())
        for node in nodes - exhausted:
            if not (lower := self._lower(pod, node)) or not self._frees_enough(lower, pod, node):
                self._exhausted[key] |= nodes.named([node.name])
                continue
            with self._snapshot.fork() as trial:
                for each in lower:
                    trial.remove(each)
                if self._fits(pod, node):
                    return node
        return None

    def place(self, pod: Pod, nodes: NodeSet) -> bool:
        """Removes pods, lowest priority first, until it fits. The scheduler may choose other victims."""
        if (node := self.node_for(pod, nodes)) is None:
            return False
        for each in sorted(self._lower(pod, node), key=lambda it: it.spec.priority):
            self._snapshot.remove(each)
            if self._fits(pod, node):
                break
        self._snapshot.place(pod, node.name)
        return True

    def _lower(self, pod: Pod, node: Node) -> list[Pod]:
        return [each for each in self._snapshot.pods.on(node.name) if each.spec.priority < pod.spec.priority]

    def _frees_enough(self, victims: list[Pod], pod: Pod, node: Node) -> bool:
        resources = self._snapshot.filter(Resources)
        return all(
            amount <= resources.free(name, node) + sum(each.spec.held.get(name, 0) for each in victims)
            for name, amount in pod.spec.requests.items()
            if name in node.allocatable
        )

    def _fits(self, pod: Pod, node: Node) -> bool:
        return bool(self._snapshot.fit(pod, self._snapshot.nodes.named([node.name])).nodes)
