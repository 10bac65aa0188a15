"""The filters that look at the node alone, whatever runs on it."""

from collections.abc import Callable
from functools import cache

from podspread.policies.errors import CannotPredict
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.model.nodes.node_set import BLOCKING
from podspread.policies.scheduler.plugin import Filter


class Cordons(Filter):
    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        return nodes.open_to(pod.spec)

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        return "is cordoned"


class Taints(Filter):
    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        return nodes.tolerated_by(pod.spec)

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        taint = next(
            taint
            for node in nodes
            for taint in node.taints
            if taint.effect in BLOCKING and not any(each.tolerates(taint) for each in pod.spec.tolerations)
        )
        return f"has a taint that the pod does not tolerate, {taint.key}:{taint.effect}"


class NodeAffinity(Filter):
    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        return nodes.wanted_by(pod.spec)

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        if nodes.selected_by(pod.spec.node_selector):
            return "does not match the pod's required node affinity"
        return f"does not match the pod's node selector, {pod.spec.node_selector}"


class DeclaredFeatures(Filter):
    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        for feature in pod.spec.node_features:
            # Either the scheduler has this filter off, or it refuses every node until kubelets are upgraded.
            if not self.snapshot.nodes.having(_declares_any):
                raise CannotPredict(f"the pod needs the node feature {feature}, and no node declares any")
            nodes = nodes.having(_declares(feature))
        return nodes

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        feature = next(each for each in pod.spec.node_features if nodes - nodes.having(_declares(each)))
        return f"does not declare the node feature {feature}, which the pod needs"


def _declares_any(node: Node) -> bool:
    return bool(node.declared_features)


@cache  # `NodeSet.having` caches its result by the function's identity.
def _declares(feature: str) -> Callable[[Node], bool]:
    return lambda node: feature in node.declared_features
