"""How many nodes a set of pods could fill, were they placed as badly as possible."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate

from podspread.policies.model import Pod
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.snapshot import Snapshot


class Demand:
    """The requests of some pods."""

    def __init__(self) -> None:
        self.total: Counter[str] = Counter()
        self.smallest: dict[str, int] = {}

    def add(self, pod: Pod, count: int) -> None:
        """A negative count takes pods away again."""
        for name, amount in needs_of(pod).items():
            self.total[name] += amount * count
            self.smallest[name] = min(amount, self.smallest.get(name, amount))

    def include(self, other: "Demand") -> None:
        self.total.update(other.total)
        for name, amount in other.smallest.items():
            self.smallest[name] = min(amount, self.smallest.get(name, amount))


class Room:
    """The free room of each node before any loss. A loss changes none on the nodes that are left."""

    def __init__(self, snapshot: Snapshot) -> None:
        resources = snapshot.filter(Resources)
        known = {name for node in snapshot.nodes for name in node.allocatable}
        self._free = {
            name: {
                node.name: resources.free(name, node) for node in snapshot.nodes if name in node.allocatable
            }
            for name in known
        }
        self._costs = lru_cache(maxsize=64)(self._cumulative_costs)

    def fillable(self, nodes: NodeSet, pod: Pod, demand: Demand) -> int:
        """At most so many of the nodes can be left without room for the pod. All have room for it now."""
        filled = sum(
            bisect_right(self._costs(nodes, name, amount, demand.smallest[name]), demand.total[name])
            for name, amount in needs_of(pod).items()
            if demand.total[name]
        )
        return min(filled, demand.total["pods"])

    def _cumulative_costs(self, nodes: NodeSet, name: str, amount: int, smallest: int) -> list[int]:
        """What it takes to fill the one node, the two nodes and so on that are easiest to fill."""
        free = self._free.get(name, {})
        return list(accumulate(sorted(max(free.get(it.name, 0) - amount + 1, smallest) for it in nodes)))


def needs_of(pod: Pod) -> Mapping[str, int]:
    return {**pod.spec.requests, "pods": 1}
