"""Which nodes are drained, how many at once, and what takes their place."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple, Self

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.drills.losses import nodes_with
from podspread.policies.errors import InputError
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.model.spec import CORDON


class Replace(StrEnum):
    SURGE = "surge"  # A node like it joins first. It is drained, then removed.
    IN_PLACE = "in-place"  # It is drained, then comes back.
    NONE = "none"  # All are cordoned first, and none comes back.


class Roll(NamedTuple):
    nodes: NodeSet
    replace: Replace
    at_once: int

    @classmethod
    def of(cls, cluster: NodeSet, *, labels: Sequence[str], replace: str, at_once: int) -> Self:
        """The nodes that have any of the labels, each KEY=VALUE, or else all. Raises InputError."""
        if not cluster:
            raise InputError("the cluster has no nodes to drain")
        if replace not in list(Replace):
            raise InputError(f"replace is {replace!r}; give one of {', '.join(Replace)}")
        if not isinstance(at_once, int) or at_once < 1:
            raise InputError(f"at_once is {at_once!r}; give a number from 1")
        nodes = nodes_with(labels, cluster, option="--nodes") if labels else cluster
        return cls(nodes, Replace(replace), min(at_once, len(nodes)))

    def as_replacements_find_them(self) -> list[Node]:
        """The nodes that differ from now. Under `surge`, a node stands for the one that joins for it."""
        closed = self.replace is Replace.NONE
        return [cordoned(node, closed) for node in self.nodes if node.cordoned != closed]


def cordoned(node: Node, closed: bool = True) -> Node:
    taints = tuple(each for each in node.taints if each != CORDON)
    return replace(node, cordoned=closed, taints=(*taints, CORDON) if closed else taints)


def is_evicted(pod: Pod) -> bool:
    """Whether a drain asks for the pod's eviction."""
    return not (pod.terminating or is_left_in_place(pod))


def is_left_in_place(pod: Pod) -> bool:
    return belongs_to_daemon_set(pod) or names.MIRROR in pod.annotations


def belongs_to_daemon_set(pod: Pod) -> bool:
    return pod.controller is not None and pod.controller.kind == "DaemonSet.apps"


def may_land_on_a_cordoned_node(pod: Pod) -> bool:
    return any(each.tolerates(CORDON) for each in pod.spec.tolerations)
