"""Pending pods that lack only resources. They are first in line for the room that a move frees."""

from bisect import bisect_right, insort
from collections import deque
from collections.abc import Hashable, Iterator
from heapq import merge
from itertools import count
from typing import NamedTuple

from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.scheduler.filters.resources import Resources, needs_of


class _Queue(NamedTuple):
    """Pods with the same requests and the same usable nodes."""

    needs: dict[str, int]
    groups: deque[tuple[int, deque[Pod]]]  # Equivalent pods, with their position among all that wait.


class WaitingPods:
    """Queues are sorted by a resource that they lack, so a move looks only at those that may now fit."""

    def __init__(self, resources: Resources) -> None:
        self._resources, self._positions = resources, count()
        self._queues: dict[Hashable, _Queue] = {}
        self._by_lack: dict[tuple[NodeSet, str], list[_Queue]] = {}

    def add(self, pods: deque[Pod], usable: NodeSet) -> None:
        """Takes equivalent pods, in the scheduler's order, if none of their nodes has the resources."""
        needs = needs_of(pods[0])
        if (key := (usable, *needs.items())) not in self._queues:
            if not usable or self._resources.narrow(pods[0], usable):
                return
            lacking, _ = self._resources.nearest(pods[0], usable)
            queue = self._queues[key] = _Queue(needs, deque())
            insort(self._by_lack.setdefault((usable, lacking), []), queue, key=lambda it: it.needs[lacking])
        self._queues[key].groups.append((next(self._positions), pods))

    def fitting(self, node: Node) -> Iterator[deque[Pod]]:
        """The groups whose requests fit the node, in order. The caller takes out the pods that it places."""
        queues = []
        for (usable, lacking), by_amount in self._by_lack.items():
            if node.name in usable:
                free = self._resources.free(lacking, node)
                queues += by_amount[: bisect_right(by_amount, free, key=lambda it: it.needs[lacking])]
        return (pods for _, pods in merge(*(self._while_fitting(queue, node) for queue in queues)))

    def _while_fitting(self, queue: _Queue, node: Node) -> Iterator[tuple[int, deque[Pod]]]:
        while queue.groups and not queue.groups[0][1]:
            queue.groups.popleft()
        for group in queue.groups:
            if any(amount > self._resources.free(name, node) for name, amount in queue.needs.items()):
                return
            if group[1]:
                yield group
