"""Pods that are scheduled as a group."""

from podspread.policies.errors import CannotPredict
from podspread.policies.model import NodeSet, Pod
from podspread.policies.scheduler.plugin import Filter


class PodGroups(Filter):
    """A group may need several of its pods to fit at once, and may hold them all to one domain."""

    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        if (group := pod.spec.pod_group) is not None:
            raise CannotPredict(f"the pod belongs to the pod group {group}, and groups are not simulated")
        return nodes
