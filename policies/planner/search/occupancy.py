"""Where a sibling group's pods are, in the forms that the search for a move reads."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.model import AffinityTerm, Constraint, Node, NodeSet, OwnerRef, Pod, Selector
from podspread.policies.model.annotations.applied import is_pinned
from podspread.policies.model.nodes.domains import failure_domain, in_domains
from podspread.policies.planner.search.gains import Gains, Levels
from podspread.policies.scheduler.filters.counts import DomainCounts
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.replacement import replacement_for, replacement_like
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import Layout, hosts_of, selects_only_siblings
from podspread.policies.workloads.scope import Scope


class Kin(NamedTuple):
    """Pods that are alike to a move between spot and on demand."""

    controller: OwnerRef | None
    pinned: bool
    requests: frozenset[tuple[str, int]]  # They differ after a resize.


def kin_of(pod: Pod) -> Kin:
    return Kin(pod.controller, is_pinned(pod), frozenset(pod.spec.requests.items()))


class Occupancy:
    """`plan` updates it after each move, so that it need not read all of a large group's pods again."""

    def __init__(self, group: SiblingGroup, layout: Layout, snapshot: Snapshot) -> None:
        self.group, self.layout, self._snapshot = group, layout, snapshot
        self._by_node: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in group.pods:
            self._by_node[pod.node].append(pod)
        self.nodes = snapshot.nodes.named(self._by_node)
        self.new_nodes: list[Node] = []  # The simulated moves' targets that are yet to come.
        self._counts = [DomainCounts(spread.key, spread.counts) for spread in layout.spreads]
        self._only_siblings = dict.fromkeys(layout.own_rules, True)
        # By equivalence key. The victim is kept too, since its key is valid only as long as it exists.
        self._replacements: dict[Hashable, tuple[Pod, Pod]] = {}

    def on(self, node: str) -> list[Pod]:
        """Newest first, which is the order in which a ReplicaSet would remove them."""
        return sorted(self._by_node.get(node, ()), key=lambda pod: (-pod.created, pod.name))

    def gains(self) -> Gains:
        return Gains(self.layout.spreads, self.nodes, list(self._levels()))

    def hosts_of(self, controller: OwnerRef | None) -> NodeSet:
        """The nodes of one controller's pods, in a group that has no terminating pod."""
        if controller == self.group.siblings:
            return self.nodes
        return hosts_of(controller, self.group, self._snapshot)

    @cached_property
    def by_kin(self) -> dict[Kin, NodeSet]:
        """The nodes that hold such pods."""
        hosts = defaultdict(list)
        for pod in sorted(self.group.pods, key=lambda pod: pod.name):
            hosts[kin_of(pod)].append(pod.node)
        return {kin: self.nodes.named(each) for kin, each in hosts.items()}

    def beside(self, node: Node) -> NodeSet | None:
        """The nodes that share all its domains but the host. None if it lacks a key.

        They share its zone even if that is no key, since a volume may tie each pod to its own.
        """
        keys = {each.key for each in self.layout.spreads} - {names.HOSTNAME}
        keys |= node.labels.keys() & {names.ZONE}
        if not keys <= node.labels.keys():
            return None
        return self._snapshot.nodes.selected_by(Selector.of({key: node.labels[key] for key in keys}))

    def is_only_replica(self, pod: Pod) -> bool:
        """Whether its controller has no other pod."""
        return (
            not any(islice(self._snapshot.pods.controlled_by(pod.controller), 1, 2))
            if pod.controller
            else True
        )

    def selects_only_siblings(self, rule: Constraint | AffinityTerm, pod: Pod) -> bool:
        if not rule.selects(pod.labels):
            return False
        if rule not in self._only_siblings:
            self._only_siblings[rule] = selects_only_siblings(rule, pod, self.group, self._snapshot)
        return self._only_siblings[rule]

    def replacement_for(self, victim: Pod, scope: Scope) -> Pod:
        """Raises CannotPredict."""
        if known := self._replacements.get(key := victim.equivalence_key()):
            return replacement_like(known[1], victim)
        self._replacements[key] = victim, (new := replacement_for(victim, self.group.policy, scope))
        return new

    def move(self, old: Pod, new: Pod, source: Node, target: Node) -> None:
        """`new` is on `target`, which may be a made-up node."""
        pods, position = self.group.pods.copy(), self._positions.pop(old.name)
        pods[position], self._positions[new.name] = new, position
        self.group = replace(self.group, pods=pods)
        self.layout = self.layout.moved(source, target)
        self._by_node[source.name].remove(old)
        self._by_node[target.name].append(new)
        self.nodes |= self._snapshot.nodes.named([target.name])
        if "by_kin" in vars(self):  # Most groups never need it.
            self._move_kin(old, new)
        if target.name not in self.nodes:
            self.new_nodes.append(target)
        if not self._by_node[source.name]:
            self.nodes -= self.nodes.named([source.name])
        for spread, counts in zip(self.layout.spreads, self._counts, strict=True):
            for node, step in ((source, -1), (target, 1)):
                if (domain := failure_domain(node, spread.key)) is not None:
                    counts.add(domain, step)

    def _move_kin(self, old: Pod, new: Pod) -> None:
        nodes = self._snapshot.nodes
        if (kin := kin_of(old)) not in map(kin_of, self._by_node[old.node]):
            self.by_kin[kin] -= nodes.named([old.node])
        kin = kin_of(new)
        self.by_kin[kin] = self.by_kin.get(kin, nodes.none()) | nodes.named([new.node])

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {pod.name: position for position, pod in enumerate(self.group.pods)}

    def _levels(self) -> Iterator[Levels]:
        nodes = self.layout.nodes | self.nodes
        for spread, counts in zip(self.layout.spreads, self._counts, strict=True):
            labelled = in_domains(self._snapshot.nodes, spread.key)
            levels = (
                *counts.by_count(labelled).items(),
                (0, counts.outside(labelled)),
                (None, nodes - labelled),
            )
            yield {count: found for count, level in levels if (found := level & nodes)}
