"""The topology keys on which a sibling group is judged, with each one's bound and domains."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import filterfalse
from operator import attrgetter, or_
from typing import NamedTuple

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.config.pods_or_share import parse_extra_skew
from podspread.policies.config.schema import ExtraSkew, SpreadRule
from podspread.policies.errors import InputError
from podspread.policies.model import AffinityTerm, Constraint, Node, OwnerRef, Pod, Spec
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.nodes.domains import failure_domain, has_false_domain, in_domains, is_virtual
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.model.nodes.platforms import is_mixed, known_to_run, one_of_each_platform
from podspread.policies.model.selectors import Requirement
from podspread.policies.model.spec import SpreadMethod
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.selection.siblings import keeps_together
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.spread import Spread
from podspread.policies.workloads.owners import top_owner

_CONTROLLER = attrgetter("controller")


class Layout(NamedTuple):
    """A sibling group's spread on every key. An earlier key is never made worse for a later one."""

    spreads: tuple[Spread, ...]
    nodes: NodeSet  # The nodes whose labels give the domains.
    own_rules: tuple[Constraint | AffinityTerm, ...]  # The author's rules that select only the siblings.

    @property
    def skewed(self) -> bool:
        return any(spread.skewed for spread in self.spreads)

    @property
    def excess(self) -> tuple[int, ...]:
        return tuple(spread.excess for spread in self.spreads)

    @property
    def crowding(self) -> tuple[int, ...]:
        return tuple(spread.crowding for spread in self.spreads)

    def moved(self, source: Node, target: Node) -> "Layout":
        spreads = (
            each.moved(failure_domain(source, each.key), failure_domain(target, each.key))
            for each in self.spreads
        )
        return Layout(tuple(spreads), self.nodes, self.own_rules)


def layout_of(group: SiblingGroup, snapshot: Snapshot) -> Layout:
    originals = list(as_authored(group.pods))
    nodes = _nodes_for(originals, group, snapshot)
    replicas = group.replicas
    hosts = [snapshot.node(pod.node) for pod in replicas]
    plain = not snapshot.nodes.having(has_false_domain)  # Labels can then be read directly, which is faster.
    own_extra = _own_extra_skew(group, snapshot)
    own_rules, spreads = _own_rules(group, originals, snapshot), []
    for rule in _rules(group, originals, own_rules):
        key = rule.topology_key
        bound = rule.max_skew + (own_extra or rule.extra_skew).of(len(replicas))
        held = [
            (node.labels.get(key) if plain else failure_domain(node, key)) if node else None for node in hosts
        ]
        domains = in_domains(nodes, key).domains(key)
        if rule.domains:
            domains |= {it for it in rule.domains if any(_allows(pod.spec, key, it) for pod in originals)}
        spread = Spread.of(key, bound, rule.min_domains, domains, held)
        if spread.histogram or rule.min_domains > 1:
            spreads.append(spread)
    spreads.sort(key=lambda each: (each.key == names.HOSTNAME, len(each.open_domains), each.key))
    return Layout(tuple(spreads), nodes, own_rules)


def open_nodes(spec: Spec, snapshot: Snapshot) -> NodeSet:
    """The real, Ready, schedulable nodes that the spec allows, full or not."""
    return snapshot.nodes.having(is_open).wanted_by(spec).tolerated_by(spec)


def is_open(node: Node) -> bool:
    return node.ready and not node.cordoned and not is_virtual(node)


def on_known_platforms(spec: Spec, hosts: NodeSet, nodes: NodeSet) -> NodeSet:
    """The nodes with a system and architecture that a pod's images are known to run on."""
    return known_to_run(spec, one_of_each_platform(hosts), nodes, nodes) if hosts else nodes


def hosts_of(controller: OwnerRef | None, group: SiblingGroup, snapshot: Snapshot) -> NodeSet:
    """The nodes of one controller's replicas. The pods of another may have other images."""
    return snapshot.nodes.named(pod.node for pod in group.replicas if pod.controller == controller)


def selects_only_siblings(
    rule: Constraint | AffinityTerm, pod: Pod, group: SiblingGroup, snapshot: Snapshot
) -> bool:
    """Whether the rule selects only this group's pods, counting its owners' other revisions."""
    if not rule.selects(pod.labels):
        return False
    if isinstance(rule, AffinityTerm) and (
        rule.namespace_selector is not None or set(rule.namespaces) - {pod.namespace}
    ):
        return False
    ours = set(map(_CONTROLLER, group.pods))
    others = filterfalse(
        ours.__contains__, map(_CONTROLLER, snapshot.pods.matching(pod.namespace, rule.selector))
    )
    return all(each and top_owner(each, snapshot) in group.owners for each in others)


def _nodes_for(originals: list[Pod], group: SiblingGroup, snapshot: Snapshot) -> NodeSet:
    if not is_mixed(everything := snapshot.nodes):
        return reduce(or_, [open_nodes(pod.spec, snapshot) for pod in originals], everything.none())
    hosts = {each: hosts_of(each, group, snapshot) for each in {pod.controller for pod in originals}}
    nodes = everything.none()
    for pod in originals:
        nodes |= open_nodes(pod.spec, snapshot) & on_known_platforms(
            pod.spec, hosts[pod.controller], everything
        )
    return nodes


def _allows(spec: Spec, key: str, domain: str) -> bool:
    """Whether the pod's node selector and required node affinity leave room for a node in that domain."""

    def met(requirements: Iterable[Requirement]) -> bool:
        return all(each.accepts(domain) for each in requirements if each.key == key)

    terms = spec.node_terms
    return met(spec.node_selector.requirements) and (
        terms is None or any(met(it.match_expressions) for it in terms)
    )


def as_authored(pods: Iterable[Pod]) -> Iterator[Pod]:
    """One of each set of equivalent pods, without what admission added."""
    for pod in {pod.equivalence_key(): pod for pod in pods}.values():
        spec = authored(pod).resolved(pod.labels)
        yield pod if spec is pod.spec else replace(pod, spec=spec)


def _rules(
    group: SiblingGroup, originals: list[Pod], own_rules: Iterable[Constraint | AffinityTerm]
) -> Iterable[SpreadRule]:
    rules = {
        rule.topology_key: replace(rule, max_skew=1) if rule.method is SpreadMethod.ANTI_AFFINITY else rule
        for rule in group.policy.spread
    }
    for key, max_skew in _authors_bounds(own_rules).items():
        rules[key] = replace(rules.get(key) or SpreadRule(topology_key=key), max_skew=max_skew)
    for pod in originals:
        for key in keeps_together(pod) if pod.spec.affinity else ():
            rules.pop(key, None)
    return rules.values()


def _own_rules(
    group: SiblingGroup, originals: list[Pod], snapshot: Snapshot
) -> tuple[Constraint | AffinityTerm, ...]:
    # Steered pods differ from their siblings but have the same rules, so check each rule once.
    holders = {rule: pod for pod in originals for rule in spreading_rules(pod.spec)}
    return tuple([rule for rule, pod in holders.items() if selects_only_siblings(rule, pod, group, snapshot)])


def _authors_bounds(own_rules: Iterable[Constraint | AffinityTerm]) -> dict[str, int]:
    bounds: dict[str, int] = {}
    for rule in own_rules:
        bound = max(1, rule.max_skew) if isinstance(rule, Constraint) else 1
        bounds[rule.topology_key] = min(bound, bounds.get(rule.topology_key, bound))
    return bounds


def spreading_rules(spec: Spec) -> tuple[Constraint | AffinityTerm, ...]:
    return (*spec.constraints, *spec.anti_affinity)


def _own_extra_skew(group: SiblingGroup, snapshot: Snapshot) -> ExtraSkew | None:
    for ref in group.owners:
        if (owner := snapshot.owner(ref)) and (text := owner.annotations.get(names.EXTRA_SKEW)) is not None:
            with suppress(InputError):  # `holds` reports it, and lets no move start.
                return parse_extra_skew(text)
    return None
