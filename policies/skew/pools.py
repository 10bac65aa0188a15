"""Finds the sibling groups whose skew a change to some nodes can alter, without reading the others.

Most changes alter none. One host more or less among thousands leaves every group with an empty host.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from podspread.policies.model import Node, NodeSet, OwnerRef, Selector, Spec
from podspread.policies.model.nodes.domains import in_domains
from podspread.policies.model.nodes.node_set import index_nodes
from podspread.policies.model.nodes.platforms import differences, is_mixed, known_to_run, platform_of
from podspread.policies.model.selector_index import SelectorIndex
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import as_authored, is_open, spreading_rules

_FEW_CHANGES = 20  # With more, trying every pool costs less than looking up each node's.


class NodeChange(NamedTuple):
    old: Node | None
    new: Node | None


class Pool(NamedTuple):
    """The nodes that some of a group's pods could use, and the keys that they are spread over."""

    spec: Spec
    hosts: dict[tuple[str | None, str | None], Node]  # One for each platform that the pods run on.
    keys: frozenset[str]
    size: int  # With more domains than this, one is empty and `minDomains` is met.

    @property
    def identity(self) -> Hashable:
        """Equal for pools that have the same nodes and keys in any cluster."""
        spec = self.spec
        selection = spec.node_selector, spec.node_terms, spec.tolerations, spec.node_preferences, spec.os
        return selection, frozenset(self.hosts), self.keys

    @property
    def selector(self) -> Selector:
        """It matches all the pool's nodes, and perhaps others."""
        terms = self.spec.node_terms or ()
        only_term = terms[0].match_expressions if len(terms) == 1 else ()
        return Selector((*self.spec.node_selector.requirements, *only_term))

    def among(self, nodes: NodeSet, cluster: NodeSet) -> NodeSet:
        nodes = nodes.having(is_open).wanted_by(self.spec).tolerated_by(self.spec)
        mixed = self.hosts and is_mixed(cluster)
        return known_to_run(self.spec, self.hosts.values(), nodes, cluster) if mixed else nodes


def pools_of(group: SiblingGroup, snapshot: Snapshot) -> Iterator[Pool]:
    originals, replicas, rules = list(as_authored(group.pods)), group.replicas, group.policy.spread
    authors_keys = (rule.topology_key for pod in originals for rule in spreading_rules(pod.spec))
    keys = frozenset([*authors_keys, *(rule.topology_key for rule in rules)])
    size = max([len(replicas), *(rule.min_domains for rule in rules)])
    for pod in originals:
        hosts = (snapshot.node(each.node) for each in replicas if each.controller == pod.controller)
        yield Pool(pod.spec, {platform_of(host): host for host in hosts if host}, keys, size)


@dataclass
class _Users:
    pool: Pool
    by_size: defaultdict[int, set[OwnerRef]] = field(default_factory=lambda: defaultdict(set))


class PoolIndex:
    """Top owners, grouped by their pools."""

    def __init__(self) -> None:
        self._users: dict[Hashable, _Users] = {}
        self._selectors: SelectorIndex[Hashable] = SelectorIndex()
        self._entries: dict[OwnerRef, tuple[tuple[_Users, int], ...]] = {}
        self._platforms: tuple[bool, bool] | None = None

    def put(self, top: OwnerRef, pools: Iterable[Pool]) -> None:
        for users, size in self._entries.pop(top, ()):
            users.by_size[size].remove(top)
            if not users.by_size[size]:
                del users.by_size[size]
            if not users.by_size:
                del self._users[users.pool.identity]
                self._selectors.remove(users.pool.identity)
        entries = []
        for pool in pools:
            users = self._users.setdefault(pool.identity, _Users(pool))
            if not users.by_size:
                self._selectors.add(pool.identity, pool.selector)
            if top not in users.by_size[pool.size]:
                users.by_size[pool.size].add(top)
                entries.append((users, pool.size))
        if entries:
            self._entries[top] = tuple(entries)

    def affected_by(self, changes: Collection[NodeChange], nodes: NodeSet) -> Iterator[OwnerRef]:
        """The owners that have gained or lost a domain that matters. `nodes` has the changes already.

        Call it with every change, and once before the first `put`.
        """
        if (platforms := differences(nodes)) != self._platforms:
            self._platforms = platforms
            yield from self._entries
        elif changes:
            before, after = (index_nodes(filter(None, each)) for each in zip(*changes, strict=True))
            others = nodes - nodes.named(node.name for node in after)
            for identity in self._users if len(changes) > _FEW_CHANGES else self._selecting(*before, *after):
                yield from _affected(self._users[identity], before, after, others, nodes)

    def _selecting(self, *nodes: Node) -> set[Hashable]:
        return {identity for node in nodes for identity in self._selectors.matching(node.labels)}


def _affected(
    users: _Users, before: NodeSet, after: NodeSet, others: NodeSet, cluster: NodeSet
) -> Iterator[OwnerRef]:
    pool = users.pool
    before, after = pool.among(before, cluster), pool.among(after, cluster)
    for key in pool.keys if before or after else ():
        differing = in_domains(before, key).domains(key) ^ in_domains(after, key).domains(key)
        unchanged = in_domains(pool.among(others, cluster), key)
        if any(not unchanged.labelled(key, [domain]) for domain in differing):
            domains = _count_domains(unchanged, key, most=max(users.by_size) + 1)
            yield from (top for size, tops in users.by_size.items() if size >= domains for top in tops)


def _count_domains(nodes: NodeSet, key: str, *, most: int) -> int:
    count = 0
    while nodes and count < most:
        nodes -= nodes.labelled(key, [next(iter(nodes)).labels[key]])
        count += 1
    return count
