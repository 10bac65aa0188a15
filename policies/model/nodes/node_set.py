"""Sets of nodes, with the operations that the scheduler's filters need.

A set is a bitmap, so filtering 5,000 nodes by a label or a taint is a single integer operation.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.model.nodes.node_index import NodeIndex
from podspread.policies.model.objects import Node
from podspread.policies.model.selectors import NodeTerm, Requirement, Selector
from podspread.policies.model.spec import CORDON, Spec

BLOCKING = ("NoSchedule", "NoExecute")
_DIFFERENT_NODES = "these NodeSets come from different snapshots, or from before and after nodes changed"


class NodeSet(msgspec.Struct, frozen=True, gc=False):
    """An immutable set of a cluster's nodes. Combine with `&`, `|`, `^` and `-`; iterate in order of name.

    Every filtering method returns a subset. Only `where` and iteration cost time for each node.
    """

    _index: NodeIndex
    bits: int  # One for each node of the set.

    def __and__(self, other: "NodeSet") -> "NodeSet":
        if other._index is not self._index:
            raise InputError(_DIFFERENT_NODES)
        return NodeSet(self._index, self.bits & other.bits)

    def __or__(self, other: "NodeSet") -> "NodeSet":
        if other._index is not self._index:
            raise InputError(_DIFFERENT_NODES)
        return NodeSet(self._index, self.bits | other.bits)

    def __xor__(self, other: "NodeSet") -> "NodeSet":
        if other._index is not self._index:
            raise InputError(_DIFFERENT_NODES)
        return NodeSet(self._index, self.bits ^ other.bits)

    def __sub__(self, other: "NodeSet") -> "NodeSet":
        if other._index is not self._index:
            raise InputError(_DIFFERENT_NODES)
        return NodeSet(self._index, self.bits & ~other.bits)

    def __bool__(self) -> bool:
        return self.bits != 0

    def __len__(self) -> int:
        return self.bits.bit_count()

    def __contains__(self, name: str) -> bool:
        position = self._index.position.get(name)
        return position is not None and bool(self.bits >> position & 1)

    def __iter__(self) -> Iterator[Node]:
        return self._index.by_name(self.bits)

    def __repr__(self) -> str:
        return f"NodeSet({[node.name for node in self]})"

    def none(self) -> "NodeSet":
        return NodeSet(self._index, 0)

    def named(self, names: Iterable[str]) -> "NodeSet":
        return self.within(self.bits_of(names))

    def bits_of(self, names: Iterable[str]) -> int:
        """The bits of these nodes, whether they are in the set or not."""
        position = self._index.position
        bits = 0
        for name in names:
            if name in position:
                bits |= 1 << position[name]
        return bits

    def where(self, test: Callable[[Node], bool]) -> "NodeSet":
        """The nodes that pass the test. It is called once for each node."""
        return self.named(node.name for node in self if test(node))

    def having(self, predicate: Callable[[Node], bool]) -> "NodeSet":
        """Like `where`, but cached. Pass a module-level function that depends only on the node."""
        if predicate not in self._index.by_predicate:
            passing = (1 << position for position, node in enumerate(self._index.nodes) if predicate(node))
            self._index.by_predicate[predicate] = sum(passing)
        return self.within(self._index.by_predicate[predicate])

    def labelled(self, key: str, values: Iterable[str] | None = None) -> "NodeSet":
        """The nodes that carry the key, with one of the values if any are given."""
        if values is None:
            return self.within(self._index.by_key.get(key, 0))
        by_value = self._index.by_label.get(key, {})
        bits = 0
        for value in values:
            bits |= by_value.get(value, 0)
        return self.within(bits)

    def domains(self, key: str) -> frozenset[str]:
        """The values that the key has on these nodes."""
        if key not in self._index.by_key:
            return frozenset()  # Not cached, as a pod that is being admitted may name a key of any length.
        known = self._index.domains
        if (found := known.get((key, self.bits))) is None:
            if len(known) >= 128:
                known.clear()
            found = known[key, self.bits] = self._index.values_of(key, self.bits)
        return found

    def selected_by(self, selector: Selector) -> "NodeSet":
        return self._meeting(selector.requirements)

    def selected_by_any(self, selectors: Iterable[Selector]) -> "NodeSet":
        found = self.none()
        for selector in selectors:
            found |= self.selected_by(selector)
        return found

    def matching(self, terms: Iterable[NodeTerm]) -> "NodeSet":
        """The nodes that match any of the terms."""
        found = self.none()
        for term in terms:
            if term.match_expressions or term.match_fields:
                found |= self._meeting(term.match_expressions)._with_fields(term.match_fields)
        return found

    def allowed_by(self, selector: Mapping[str, Any] | None) -> "NodeSet":
        """The nodes that match a NodeSelector as the API writes it, or all of them without one."""
        if selector is None:
            return self
        try:
            return self.matching(msgspec.convert(selector.get("nodeSelectorTerms", ()), list[NodeTerm]))
        except msgspec.ValidationError as error:
            raise CannotPredict(f"a node selector is unreadable: {error}") from None

    def wanted_by(self, spec: Spec) -> "NodeSet":
        """The nodes that the pod's node selector and required node affinity allow."""
        selected = self._meeting(spec.node_selector.requirements)
        return selected if spec.node_terms is None else selected.matching(spec.node_terms)

    def tolerated_by(self, spec: Spec, effects: tuple[str, ...] = BLOCKING) -> "NodeSet":
        """The nodes with no taint of these effects that the pod does not tolerate."""
        if not self._index.by_taint:
            return self
        return self.within(~self._index.taints.refusing(spec.tolerations, effects))

    def open_to(self, spec: Spec) -> "NodeSet":
        """The nodes that are not cordoned, or all of them if the pod tolerates that."""
        cordoned = self.having(is_cordoned)
        is_open = not cordoned or any(each.tolerates(CORDON) for each in spec.tolerations)
        return self if is_open else self - cordoned

    def usable_by(self, spec: Spec) -> "NodeSet":
        """The nodes that the pod could run on if they were empty."""
        return self.wanted_by(spec).tolerated_by(spec).open_to(spec)

    def within(self, bits: int) -> "NodeSet":
        """The nodes whose bit is set. For loops so hot that making a NodeSet at each step would dominate."""
        return NodeSet(self._index, self.bits & bits)

    def _meeting(self, requirements: Iterable[Requirement]) -> "NodeSet":
        nodes = self
        for each in requirements:
            if each.operator in ("Gt", "Lt"):
                values = filter(each.accepts, self._index.by_label.get(each.key, ()))
                nodes = nodes.labelled(each.key, values)
            else:
                named = nodes.labelled(each.key, each.values if each.operator in ("In", "NotIn") else None)
                nodes = named if each.operator in ("In", "Exists") else nodes - named
        return nodes

    def _with_fields(self, requirements: Iterable[Requirement]) -> "NodeSet":
        nodes = self
        for each in requirements:  # The only field is metadata.name.
            nodes = nodes.named(each.values) if each.operator == "In" else nodes - nodes.named(each.values)
        return nodes


def index_nodes(nodes: Iterable[Node]) -> NodeSet:
    """The set of all these nodes. Sets from different calls do not combine."""
    index = NodeIndex(nodes)
    return NodeSet(index, (1 << len(index.nodes)) - 1)


def reindexed(everything: NodeSet, old: Node | None, new: Node | None) -> NodeSet | None:
    """The set of all nodes after one has come, changed or gone. None if it is time for `index_nodes`.

    The index changes in place, so older sets stay usable: they name the same nodes as before.
    """
    index, bits = everything._index, everything.bits
    if old and new and old.labels == new.labels:
        index.update(old, new)
        return everything
    if old:
        bits ^= index.remove(old)
    if new:
        bits |= index.add(new)
    return None if index.outgrown else NodeSet(index, bits)


def is_cordoned(node: Node) -> bool:
    return node.cordoned
