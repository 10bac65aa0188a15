"""The bitmaps behind a NodeSet. Each node has one bit, and each label and taint a bitmap of its nodes."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import compress
from operator import attrgetter
from typing import TypeVar

from podspread.policies.model.nodes.taint_index import TaintIndex
from podspread.policies.model.objects import Node
from podspread.policies.model.spec import Taint

_K = TypeVar("_K")
_NAME = attrgetter("name")
_MOST_LATE_NODES = 100
_FEW = 16
_AS_FLAGS = bytes.maketrans(b"01", b"\0\1")
_NODE_COST = 4  # Visiting a node costs as much as trying so many bitmaps.


class NodeIndex:
    """A name keeps its bit, even after the node has gone. Bits go by name, but for nodes that came later."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=_NAME)
        self.position = {node.name: position for position, node in enumerate(self.nodes)}
        self.by_label: dict[str, dict[str, int]] = {}
        self.by_key: dict[str, int] = {}
        self.by_taint: dict[Taint, int] = {}
        self.by_predicate: dict[Callable[[Node], bool], int] = {}
        self.domains: dict[tuple[str, int], frozenset[str]] = {}
        self._sorted = len(self.nodes)
        for position, node in enumerate(self.nodes):
            self._set_labels(node, 1 << position)
            self._set_taints(node, 1 << position)

    @property
    def outgrown(self) -> bool:
        """So many nodes came later that sorting them in each iteration costs more than a new index."""
        return len(self.nodes) - self._sorted > _MOST_LATE_NODES

    @cached_property
    def taints(self) -> TaintIndex:
        return TaintIndex(self.by_taint)

    def values_of(self, key: str, bits: int) -> frozenset[str]:
        """The values that the key has on these nodes."""
        by_value = self.by_label.get(key, {})
        if bits.bit_count() * _NODE_COST < len(by_value):
            return frozenset(node.labels[key] for node in self._by_position(bits & self.by_key[key]))
        return frozenset(value for value, nodes in by_value.items() if nodes & bits)

    def add(self, node: Node) -> int:
        """Returns the node's bit."""
        position = self.position.setdefault(node.name, len(self.nodes))
        self.nodes[position : position + 1] = [node]
        self._set_labels(node, bit := 1 << position)
        self._set_taints(node, bit)
        self._test_again(node, bit)
        self.domains.clear()
        return bit

    def update(self, old: Node, new: Node) -> None:
        """For a node whose labels stay the same."""
        position = self.position[old.name]
        self.nodes[position] = new
        if old.taints != new.taints:
            self._clear_taints(old, 1 << position)
            self._set_taints(new, 1 << position)
        self._test_again(new, 1 << position)

    def remove(self, node: Node) -> int:
        """Returns the node's bit."""
        bit = 1 << self.position[node.name]
        for key, value in node.labels.items():
            _clear(self.by_label[key], value, bit)
            _clear(self.by_key, key, bit)
        self._clear_taints(node, bit)
        self.domains.clear()
        return bit

    def by_name(self, bits: int) -> Iterator[Node]:
        if not bits >> self._sorted:
            return self._by_position(bits)
        early = bits & ((1 << self._sorted) - 1)
        late = sorted(self._by_position(bits ^ early), key=_NAME)
        return heapq.merge(self._by_position(early), late, key=_NAME)

    def _by_position(self, bits: int) -> Iterator[Node]:
        """Finding bits one by one is faster for the first few, and one pass over all is for the rest."""
        for _ in range(_FEW):
            if not bits:
                return
            lowest = bits & -bits
            yield self.nodes[lowest.bit_length() - 1]
            bits ^= lowest
        yield from compress(self.nodes, f"{bits:b}".encode().translate(_AS_FLAGS)[::-1])

    def _test_again(self, node: Node, bit: int) -> None:
        for predicate, bits in self.by_predicate.items():
            self.by_predicate[predicate] = bits | bit if predicate(node) else bits & ~bit

    def _set_labels(self, node: Node, bit: int) -> None:
        for key, value in node.labels.items():
            values = self.by_label.setdefault(key, {})
            values[value] = values.get(value, 0) | bit
            self.by_key[key] = self.by_key.get(key, 0) | bit

    def _set_taints(self, node: Node, bit: int) -> None:
        for taint in node.taints:
            self.by_taint[taint] = self.by_taint.get(taint, 0) | bit
            vars(self).pop("taints", None)

    def _clear_taints(self, node: Node, bit: int) -> None:
        for taint in set(node.taints):
            _clear(self.by_taint, taint, bit)
            vars(self).pop("taints", None)


def _clear(bitmaps: dict[_K, int], key: _K, bit: int) -> None:
    bitmaps[key] &= ~bit
    if not bitmaps[key]:
        del bitmaps[key]
