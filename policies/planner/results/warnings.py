"""Risks that a plan's counts do not show, because no move by podspread would repair them."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence

from podspread.policies import names
from podspread.policies.model import AffinityTerm, Constraint, NodeSet, OwnerRef, Pod, Spec
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.nodes.domains import (
    failure_domain,
    has_placeholder_zone,
    in_domains,
    is_virtual,
)
from podspread.policies.model.nodes.platforms import allowed_by_spec_os, is_mixed
from podspread.policies.mutation.changes import Facts
from podspread.policies.mutation.warnings import admission_warnings
from podspread.policies.planner.decide import Decision
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import Layout, open_nodes, spreading_rules
from podspread.policies.skew.spread import Spread
from podspread.policies.workloads.owners import top_owner
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.workload import is_job

_MOST_OWNERS = 5


def missing_label_warnings(decisions: Sequence[Decision], snapshot: Snapshot) -> Iterator[str]:
    """The topology keys that the workloads' nodes lack. Each is named once, not for every workload."""
    pools: dict[str, NodeSet] = defaultdict(snapshot.nodes.none)
    for each in decisions:
        for rule in each.group.policy.spread:
            pools[rule.topology_key] |= each.layout.nodes
    for key, nodes in sorted(pools.items()):
        if snapshot.nodes and not snapshot.nodes.labelled(key):
            hint = _look_alike(key, snapshot.nodes)
            yield f"no node has the label {key}, so nothing is spread over it{hint}"
            continue
        if lacking := nodes - nodes.labelled(key):
            yield f"the label {key} is missing on {_some(lacking)}; replicas there count in no domain"
        if key == names.ZONE and (numbered := nodes.having(has_placeholder_zone)):
            yield f"the zone is a bare number on {_some(numbered)}, which on AKS means no zone"


def _look_alike(key: str, nodes: NodeSet) -> str:
    ending = key.rpartition("/")[2].lower()
    labels = {label for node in nodes for label, value in node.labels.items() if value}
    alike = sorted(label for label in labels if label.lower().endswith(ending))
    return (
        f"; they have {', '.join(alike)}: add the label, or change the policy's topologyKey" if alike else ""
    )


def _some(nodes: NodeSet) -> str:
    first = next(iter(nodes)).name
    return f"node {first}" if len(nodes) == 1 else f"{len(nodes):,} nodes, such as {first}"


class GroupWarnings:
    """The warnings about each sibling group of one snapshot. What groups share is worked out once."""

    def __init__(self, scope: Scope, covered: Container[OwnerRef]) -> None:
        """`covered` are confined by design, and their peers outlast their zone."""
        self._covered = covered
        snapshot = self._snapshot = scope.snapshot
        self._facts = Facts(snapshot.nodes or None, scope.stateful_set, scope.config.reconciler.enabled)
        self._config = scope.config
        self._shared_rules: dict[Hashable, str] = {}
        self._mixed_platforms = is_mixed(snapshot.nodes)
        self._several_zones = len(_zones(snapshot.nodes)) > 1

    def about(self, group: SiblingGroup, layout: Layout) -> Iterator[str]:
        pod = group.pods[0]
        spec = authored(pod)
        if not is_job(group.owners[0]) and len(group.pods) > 1 and group.owners[0] not in self._covered:
            yield from self._confinement(group, layout, spec)
        for rule in spreading_rules(spec):
            rule = rule.resolved(pod.labels)
            if rule not in layout.own_rules and (
                warning := self._shared_rule(rule, pod, group, layout.nodes)
            ):
                yield warning
        yield from admission_warnings(pod, spec, group.policy, self._config, self._facts)

    def _confinement(self, group: SiblingGroup, layout: Layout, spec: Spec) -> Iterator[str]:
        """With one domain to choose from, replicas are never skewed, and yet they fail together."""
        if len(layout.nodes) <= 1 and (node := self._only_node(group, layout.nodes)):
            yield (
                f"all its replicas are on node {node}, the only one that they may run on: "
                "it is one node from an outage"
            )
        elif self._several_zones and (zone := _only_zone(layout)):
            yield (
                f"all its replicas are in zone {zone}, the only one that they may run in: "
                "it is one zone from an outage"
            )
        if self._mixed_platforms:
            yield from _zones_of_other_platforms(spec, open_nodes(spec, self._snapshot), layout)

    def _only_node(self, group: SiblingGroup, allowed: NodeSet) -> str | None:
        replicas = group.replicas
        used = self._snapshot.nodes.named(pod.node for pod in replicas)
        alone = len(replicas) > 1 and len(used) == len(used | allowed) == 1 and not used.having(is_virtual)
        return next(iter(used)).name if alone else None

    def _shared_rule(
        self, rule: Constraint | AffinityTerm, pod: Pod, group: SiblingGroup, nodes: NodeSet
    ) -> str:
        """A warning if the rule spreads this group together with others, and their pods break it."""
        if not rule.selects(pod.labels) or not isinstance(group.siblings, OwnerRef):
            return ""
        if isinstance(rule, AffinityTerm) and (rule.namespaces or rule.namespace_selector is not None):
            return ""  # siblingLabels does not reach across namespaces.
        if (key := (pod.namespace, rule, nodes)) not in self._shared_rules:
            self._shared_rules[key] = _broken_together(rule, pod.namespace, nodes, self._snapshot)
        return self._shared_rules[key]


def _zones(nodes: NodeSet) -> frozenset[str]:
    return in_domains(nodes, names.ZONE).domains(names.ZONE)


def _zones_of_other_platforms(spec: Spec, schedulable: NodeSet, layout: Layout) -> Iterator[str]:
    left_out = _zones(schedulable) - _zones(layout.nodes)
    if untried := left_out & _zones(allowed_by_spec_os(spec, schedulable)):
        yield (
            f"zone {min(untried)} does not count, as no replica runs on its nodes' operating system or "
            "architecture; if the images run there, name it in the pod template's node affinity"
        )
    elif left_out:
        yield (
            f"zone {min(left_out)} does not count, as its nodes would reject a pod whose spec.os is "
            f"{spec.os}; the scheduler ignores that field, so add a nodeSelector on {names.OS}"
        )


def _only_zone(layout: Layout) -> str | None:
    for spread in layout.spreads:
        if (
            spread.key == names.ZONE
            and spread.domains == 1
            and sum(spread.counts.values()) == spread.replicas > 1
        ):
            return next(iter(spread.counts))
    return None


def _broken_together(
    rule: Constraint | AffinityTerm, namespace: str, nodes: NodeSet, snapshot: Snapshot
) -> str:
    pods = [it for it in snapshot.pods.matching(namespace, rule.selector) if it.node and not it.terminating]
    owners = {top_owner(each, snapshot) for each in {pod.controller for pod in pods} if each}
    labels = sorted(
        {it.key for it in rule.selector.requirements if not it.accepts(None)} if rule.selector else ()
    )
    if len(owners) < 2 or not labels:
        return ""
    key, bound = rule.topology_key, max(1, rule.max_skew) if isinstance(rule, Constraint) else 1
    held = [failure_domain(node, key) for pod in pods if (node := snapshot.node(pod.node))]
    spread = Spread.of(key, bound, 1, in_domains(nodes, key).domains(key), held)
    if not spread.skewed:
        return ""
    listed = ", ".join(each.name for each in sorted(owners)[:_MOST_OWNERS])
    more = f" and {len(owners) - _MOST_OWNERS:,} more" if len(owners) > _MOST_OWNERS else ""
    return (
        f"{listed}{more} share a rule on {key} and break it, with a skew of {spread.skew} where it allows "
        f"{bound}; each is judged alone, but a policy with siblingLabels: [{', '.join(labels)}] "
        "would repair it"
    )
