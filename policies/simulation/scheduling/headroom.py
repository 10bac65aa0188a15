"""How many nodes a set of pods could fill, were they placed as badly as possible."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import accumulate, repeat

from podspread.policies.model import Node, NodeSet
from podspread.policies.scheduler.filters.gauge import Gauge
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.snapshot import Snapshot

_MOST_IN_AN_ARRAY = 2**63 - 1


class Demand:
    """What some pods need: in all, and the least that any of them does."""

    def __init__(self) -> None:
        self.total = {"pods": 0}
        self.smallest: dict[str, int] = {}

    def add(self, needs: Mapping[str, int], count: int) -> None:
        """A negative count takes pods away again."""
        total, smallest = self.total, self.smallest
        for name, amount in needs.items():
            total[name] = total.get(name, 0) + amount * count
            if amount <= smallest.get(name, amount):
                smallest[name] = amount

    def include(self, other: "Demand") -> None:
        self.add(other.smallest, 0)
        for name, amount in other.total.items():
            self.total[name] = self.total.get(name, 0) + amount


class Headroom:
    """What `Resources` has free on each node before any loss. A loss changes none on the nodes that stay."""

    def __init__(self, snapshot: Snapshot) -> None:
        resources, nodes = snapshot.filter(Resources), list(snapshot.nodes)
        self._free = {
            name: {node.name: resources.free(name, node) for node in nodes if name in node.allocatable}
            for name in {name for node in nodes for name in node.allocatable}
        }
        self._gauges = {name: Gauge(partial(_free_on, free)) for name, free in self._free.items()}
        self._with_room = lru_cache(maxsize=256)(self._having)
        self._costs = lru_cache(maxsize=64)(self._cumulative_costs)

    def with_room(self, needs: Mapping[str, int], usable: NodeSet) -> NodeSet:
        """Those of the nodes that have what a pod requests."""
        return self._with_room(usable, *(each for each in needs.items() if each[0] != "pods"))

    def free(self, node: Node, resources: Iterable[str]) -> tuple[int, ...]:
        return tuple(self._free.get(name, {}).get(node.name, 0) for name in resources)

    def _having(self, usable: NodeSet, *requests: tuple[str, int]) -> NodeSet:
        for name, amount in requests:
            usable = self._gauges[name].at_least(amount, usable) if name in self._gauges else usable
        return usable

    def may_fill(
        self, count: int, nodes: NodeSet, among: NodeSet, needs: Mapping[str, int], demand: Demand
    ) -> bool:
        """Whether the demand could leave so many of the nodes without room for a pod that fits each now.

        `among` is a superset that many pods share. Its costs are cached, and mostly settle the question.
        """
        if count > demand.total["pods"]:  # One pod fills at most one node.
            return False
        most = 0
        for filled in self._filled(among, needs, demand):
            if filled == len(among):
                return True
            most += filled
        return most >= count and (nodes == among or sum(self._filled(nodes, needs, demand)) >= count)

    def _filled(self, nodes: NodeSet, needs: Mapping[str, int], demand: Demand) -> Iterator[int]:
        """For each resource, how many of the nodes could run out of it."""
        for name, amount in needs.items():
            if total := demand.total.get(name):
                yield bisect_right(self._costs(nodes, name, amount, demand.smallest[name]), total)

    def _cumulative_costs(self, nodes: NodeSet, name: str, amount: int, smallest: int) -> Sequence[int]:
        """What it takes to fill the one node, the two nodes and so on that are easiest to fill."""
        free = self._free.get(name, {})
        costs = sorted([free.get(node.name, 0) - amount + 1 for node in nodes])
        cheap = bisect_right(costs, smallest)  # It takes at least one pod.
        # A list takes five times the memory. A cost that is capped errs towards "they could fill it".
        return array("q", map(min, accumulate([smallest] * cheap + costs[cheap:]), repeat(_MOST_IN_AN_ARRAY)))


def _free_on(free: Mapping[str, int], node: Node) -> int:
    return free.get(node.name, 0)
