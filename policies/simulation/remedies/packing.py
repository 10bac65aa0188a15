"""Guesses which new nodes would hold the pods that are left over: first fit, the hardest pods first."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.model import Node, NodeSet
from podspread.policies.scheduler.filters.resources import needs_of
from podspread.policies.simulation.remedies.pools import Pools
from podspread.policies.simulation.scheduling.batches import Batch
from podspread.policies.simulation.scheduling.competitors import one_to_a_node


class _Pods(NamedTuple):
    needs: Mapping[str, int]
    number: int
    most_on_a_node: int
    nodes: NodeSet  # A node like any of these could take one.


class _NewNode(NamedTuple):
    model: Node
    room: dict[str, int]

    def take(self, pods: _Pods, most: int) -> int:
        taken = min(most, pods.most_on_a_node, _fitting(pods.needs, self.room))
        for name, amount in pods.needs.items() if taken else ():
            self.room[name] -= amount * taken
        return taken


def pack(batches: list[Batch], left: NodeSet, pools: Pools) -> Counter[str]:
    """How many to add like each of the nodes that are left. Pods that no such node holds are passed over."""
    kindred = cache(pools.kindred)
    wanted = sorted((_pods_of(each, left, kindred) for each in batches), key=_hardest_first)
    demand: Counter[NodeSet] = Counter()
    for pods in wanted:
        demand[pods.nodes] += pods.number
    welcome = cache(lambda name: sum(count for nodes, count in demand.items() if name in nodes))
    counts: Counter[str] = Counter()
    models: dict[Hashable, Node | None] = {}
    unfilled: list[_NewNode] = []
    smallest = {name: min(it.needs.get(name, 0) for it in wanted) for name in ("cpu", "memory", "pods")}
    for pods in wanted:
        remaining = pods.number
        for node in unfilled:
            if not remaining:
                break
            if node.room.get("cpu", 0) >= pods.needs.get("cpu", 0) and node.model.name in pods.nodes:
                remaining -= node.take(pods, remaining)
        if remaining and (size := (pods.nodes, *pods.needs.items())) not in models:
            models[size] = _best_model(pods, welcome, pools)
        if remaining and (model := models[size]):
            unfilled = [each for each in unfilled if _fitting(smallest, each.room)]
            while remaining:
                unfilled.append(node := _NewNode(model, dict(pools.room_on_a_new(model))))
                remaining -= node.take(pods, remaining)
                counts[model.name] += 1
    return counts


def _pods_of(batch: Batch, left: NodeSet, kindred: Callable[[NodeSet], NodeSet]) -> _Pods:
    pod, nodes = batch.queued.pod, batch.queued.usable & left
    if batch.short_of_room_on and (alike := kindred(batch.short_of_room_on)):
        nodes &= alike
    if any(it.key == names.HOSTNAME and it.operator == "In" for it in pod.spec.node_selector.requirements):
        nodes = nodes.none()
    return _Pods(needs_of(pod), batch.left_over, 1 if one_to_a_node(pod) else batch.left_over, nodes)


def _hardest_first(pods: _Pods) -> tuple[int, int, int]:
    return len(pods.nodes), -pods.needs.get("cpu", 0), -pods.needs.get("memory", 0)


def _best_model(pods: _Pods, welcome: Callable[[str], int], pools: Pools) -> Node | None:
    """The one that could take most of all the pods, were they of this size. Of equals, the smallest."""

    def merit(model: Node) -> tuple[int, int, int]:
        room, wanting = pools.room_on_a_new(model), welcome(model.name)
        return min(wanting, _fitting(pods.needs, room)), wanting, -room["cpu"]

    best = max(pools.models(pods.nodes), key=merit, default=None)
    return best if best and merit(best)[0] else None


def _fitting(needs: Mapping[str, int], room: Mapping[str, int]) -> int:
    return max(0, min([room.get(name, 0) // amount for name, amount in needs.items() if amount]))
