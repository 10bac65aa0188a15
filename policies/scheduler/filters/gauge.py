"""A number for each node, compared across thousands of nodes at once."""

from collections import defaultdict
from collections.abc import Callable

from podspread.policies.model import Node, NodeSet


class Gauge:
    """A bit-sliced index: one bitmap for each binary digit, so a comparison costs one step per digit.

    A node is measured on first use, and again after `expire`. A negative number is stored as zero.
    """

    def __init__(self, measure: Callable[[Node], int]) -> None:
        self._measure = measure
        self._measured = 0
        self._expired: set[str] = set()
        self._readings: dict[str, int] = {}
        self._digits: list[int] = []

    def expire(self, name: str) -> None:
        self._expired.add(name)

    def at_least(self, amount: int, nodes: NodeSet) -> NodeSet:
        self._refresh(nodes)
        if amount.bit_length() > len(digits := self._digits):
            return nodes.none()
        above, level = 0, nodes.bits  # By the digits so far, these are above the amount and level with it.
        for place in reversed(range(len(digits))):
            if amount >> place & 1:
                level &= digits[place]
            elif higher := level & digits[place]:
                above |= higher
                level ^= higher
            if not level:
                break
        return nodes.within(above | level)

    def highest(self, nodes: NodeSet) -> Node:
        """The first by name of those with the highest number. `nodes` must not be empty."""
        self._refresh(nodes)
        bits = nodes.bits
        for digit in reversed(self._digits):
            bits = bits & digit or bits
        return next(iter(nodes.within(bits)))

    def _refresh(self, nodes: NodeSet) -> None:
        if self._expired:
            self._measured &= ~nodes.bits_of(self._expired)
            self._expired.clear()
        if not (due := nodes.bits & ~self._measured):
            return
        if due.bit_count() == 1:  # As after each placement.
            node = next(iter(nodes.within(due)))
            reading = max(0, self._measure(node))
            self._flip(reading ^ self._readings.get(node.name, 0), due)
            self._readings[node.name] = reading
        else:
            self._measure_all(nodes.within(due))
        self._measured |= due

    def _measure_all(self, nodes: NodeSet) -> None:
        readings = {node.name: max(0, self._measure(node)) for node in nodes}
        by_change = defaultdict(list)
        for name, reading in readings.items():
            by_change[reading ^ self._readings.get(name, 0)].append(name)
        self._readings |= readings
        for change, names in by_change.items():
            self._flip(change, nodes.bits_of(names))

    def _flip(self, digits: int, bits: int) -> None:
        self._digits += [0] * (digits.bit_length() - len(self._digits))
        while digits:
            place = digits.bit_length() - 1
            self._digits[place] ^= bits
            digits ^= 1 << place
