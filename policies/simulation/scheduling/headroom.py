"""How many nodes a set of pods could fill, were they placed as badly as possible."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate

from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.snapshot import Snapshot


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
        self._costs = lru_cache(maxsize=64)(self._cumulative_costs)

    def may_fill(self, count: int, nodes: NodeSet, needs: Mapping[str, int], demand: Demand) -> bool:
        """Whether the demand could leave so many of the nodes without room for a pod that fits each now."""
        if count > demand.total["pods"]:  # One pod fills at most one node.
            return False
        for name, amount in needs.items():
            if count > 0 and (total := demand.total.get(name)):
                count -= bisect_right(self._costs(nodes, name, amount, demand.smallest[name]), total)
        return count <= 0

    def _cumulative_costs(self, nodes: NodeSet, name: str, amount: int, smallest: int) -> list[int]:
        """What it takes to fill the one node, the two nodes and so on that are easiest to fill."""
        free = self._free.get(name, {})
        costs = sorted([free.get(node.name, 0) - amount + 1 for node in nodes])
        cheap = bisect_right(costs, smallest)  # It takes at least one pod.
        return list(accumulate([smallest] * cheap + costs[cheap:]))
