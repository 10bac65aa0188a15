"""How many pods of some kind each domain holds, kept up to date where counting anew would be slow."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from podspread.policies.model import Node, NodeSet, Pod, Selector
from podspread.policies.model.selector_index import SelectorIndex
from podspread.policies.scheduler.plugin import LastingFilter, same_labels
from podspread.policies.scheduler.view import ClusterView

_FEW = 32  # So many pods are counted anew each time.
_MOST_KEPT = 256


class DomainCounts:
    """A number for each domain of one key. Domains whose number is zero are left out."""

    __slots__ = ("_by_count", "_counts", "_key", "_nodes")

    def __init__(self, key: str, counts: Mapping[str, int] | None = None) -> None:
        self._key = key
        self._counts = dict(counts or {})
        self._nodes: NodeSet | None = None  # Those that `_by_count` divides.
        self._by_count: dict[int, NodeSet] = {}

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, domain: str, step: int) -> None:
        before = self._counts.pop(domain, 0)
        if after := before + step:
            self._counts[domain] = after
        if self._nodes is not None:
            moved = self._nodes.labelled(self._key, [domain])
            for count in filter(None, (before, after)):
                if nodes := self._by_count.pop(count, moved.none()) ^ moved:
                    self._by_count[count] = nodes

    def by_count(self, nodes: NodeSet) -> Mapping[int, NodeSet]:
        """The nodes by their domain's number. A live view, which costs nothing for the same nodes again."""
        if nodes != self._nodes:
            domains = defaultdict(list)
            for domain, count in self._counts.items():
                domains[count].append(domain)
            found = {count: nodes.labelled(self._key, each) for count, each in domains.items()}
            self._nodes, self._by_count = nodes, {count: each for count, each in found.items() if each}
        return self._by_count

    def outside(self, nodes: NodeSet, most: int = 0) -> NodeSet:
        """The nodes that are not in a domain whose number is above `most`."""
        above = 0
        for count, held in self.by_count(nodes).items():
            if count > most:
                above |= held.bits
        return nodes.within(~above)

    def forget_nodes(self) -> None:
        """Call it when a node's labels have changed."""
        self._nodes = None


class Counted(NamedTuple):
    """Which pods to count, and by which key."""

    key: str
    selector: Selector | None
    namespaces: frozenset[str] | None  # None: in every namespace.
    terminating: bool  # Whether terminating pods count.
    on: NodeSet | None = None  # None: on every node.

    def takes(self, pod: Pod) -> bool:
        """Whether a pod that the selector matches is counted."""
        return (
            (self.terminating or not pod.terminating)
            and (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.on is None or pod.node in self.on)
        )


class PodCounts:
    """The counts that a CountingFilter has asked for."""

    def __init__(self, snapshot: ClusterView) -> None:
        self._snapshot = snapshot
        self._kept: dict[Counted, DomainCounts] = {}
        self._selectors: SelectorIndex[Counted] = SelectorIndex()

    def of(self, counted: Counted) -> DomainCounts:
        """Valid until the next pod is placed or removed."""
        if self._kept and (counts := self._kept.get(counted)) is not None:
            return counts
        key, on, domain_of = counted.key, counted.on, self._snapshot.domain_of
        pods = self._selected(counted)
        found: dict[str, int] = {}
        for pod in pods:
            is_taken = (counted.terminating or not pod.terminating) and (on is None or pod.node in on)
            if is_taken and (domain := domain_of(pod, key)) is not None:
                found[domain] = found.get(domain, 0) + 1
        counts = DomainCounts(key, found)
        if len(pods) > _FEW:
            self._keep(counted, counts)
        return counts

    def by_count_without(self, counted: Counted, pod: Pod) -> dict[int, NodeSet]:
        """The nodes by how many pods their domain would hold if this pod were gone."""
        counts, stored = self.of(counted), self._snapshot.pods.get(pod.namespace, pod.name)
        if not (stored and counted.selector and counted.selector.matches(stored.labels)):
            return dict(counts.by_count(self._snapshot.nodes))
        self._count(stored, -1, counted, counts)
        found = dict(counts.by_count(self._snapshot.nodes))
        self._count(stored, 1, counted, counts)
        return found

    def record(self, pod: Pod, step: int) -> None:
        """`step` is 1 for a pod that was placed, and -1 for one that was removed."""
        for counted in self._selectors.matching(pod.labels) if self._kept else ():
            self._count(pod, step, counted, self._kept[counted])

    def _selected(self, counted: Counted) -> list[Pod]:
        pods, selector = self._snapshot.pods, counted.selector
        if selector is None:
            return []
        namespaces = pods.namespaces_with(selector) if counted.namespaces is None else counted.namespaces
        return [pod for namespace in namespaces for pod in pods.matching(namespace, selector)]

    def _count(self, pod: Pod, step: int, counted: Counted, counts: DomainCounts) -> None:
        if counted.takes(pod) and (domain := self._snapshot.domain_of(pod, counted.key)) is not None:
            counts.add(domain, step)

    def _keep(self, counted: Counted, counts: DomainCounts) -> None:
        assert counted.selector is not None
        if len(self._kept) >= _MOST_KEPT:
            oldest = next(iter(self._kept))
            del self._kept[oldest]
            self._selectors.remove(oldest)
        self._kept[counted] = counts
        self._selectors.add(counted, counted.selector)


class CountingFilter(LastingFilter):
    """A filter that counts pods by domain. It keeps `counts` up to date."""

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self.counts = PodCounts(snapshot)

    def placed(self, pod: Pod) -> None:
        self._record(pod, 1)

    def removed(self, pod: Pod) -> None:
        self._record(pod, -1)

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if not same_labels(old, new):
            self.counts = PodCounts(self.snapshot)

    def _record(self, pod: Pod, step: int) -> None:
        self.counts.record(pod, step)
