"""A number for each node, compared across thousands of nodes at once."""

from collections import defaultdict
from collections.abc import Callable

from podspread.policies.model import Node
from podspread.policies.model.nodes.node_set import NodeSet


class Gauge:
    """A bit-sliced index: one NodeSet for each binary digit, so a comparison costs one step per digit.

    A node is measured on first use, and again after `expire`. A negative number is stored as zero.
    """

    def __init__(self, nodes: NodeSet, measure: Callable[[Node], int]) -> None:
        self._measure = measure
        self._measured = nodes.none()
        self._expired: set[str] = set()
        self._readings: dict[str, int] = {}
        self._digits: list[NodeSet] = []

    def expire(self, name: str) -> None:
        self._expired.add(name)

    def at_least(self, amount: int, nodes: NodeSet) -> NodeSet:
        self._refresh(nodes)
        if amount.bit_length() > len(self._digits):
            return nodes.none()
        above, level = nodes.none(), nodes
        for place in reversed(range(len(self._digits))):
            if amount >> place & 1:
                level &= self._digits[place]
            else:
                above |= level & self._digits[place]
            if above == nodes:
                break
        return above | level

    def highest(self, nodes: NodeSet) -> Node:
        """The first by name of those with the highest number. `nodes` must not be empty."""
        self._refresh(nodes)
        for digit in reversed(self._digits):
            nodes = nodes & digit or nodes
        return next(iter(nodes))

    def _refresh(self, nodes: NodeSet) -> None:
        if self._expired:
            self._measured -= self._measured.named(self._expired)
            self._expired.clear()
        if not (due := nodes - self._measured):
            return
        readings = {node.name: max(0, self._measure(node)) for node in due}
        by_change = defaultdict(list)
        for name, reading in readings.items():
            by_change[reading ^ self._readings.get(name, 0)].append(name)
        self._digits += [due.none()] * (max(by_change).bit_length() - len(self._digits))
        for change, names in by_change.items():
            self._flip(change, due.named(names))
        self._readings |= readings
        self._measured |= due

    def _flip(self, digits: int, nodes: NodeSet) -> None:
        for place in range(digits.bit_length()):
            if digits >> place & 1:
                self._digits[place] ^= nodes
