"""Whether a replacement may take the old pod's place: on the node that joins for it, or that comes back.

A node's pods fit on it together, so they fit together on an empty node like it. That needs no spare room,
and it stays true wherever the scheduler has put them in the meantime, as long as each such pod does it.
"""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.drains.evictions import Evictions
from podspread.policies.drains.roll import Replace
from podspread.policies.model import Constraint, Node, NodeSet, Pod
from podspread.policies.model.nodes.node_set import index_nodes
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.filters.spread import TopologySpread, nodes_counted_by
from podspread.policies.scheduler.filters.volumes import VolumeTopology
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.scheduling.batches import Batch

_NEW = " (new)"  # No real name has a space.


def overcommitted(nodes: NodeSet, snapshot: Snapshot) -> NodeSet:
    free = snapshot.filter(Resources).free
    return nodes.where(lambda node: any(free(name, node) < 0 for name in node.allocatable))


def crowds_its_neighbours(batch: Batch, evictions: Evictions) -> bool:
    """Whether a replacement requests more than the old pod holds, or repels a pod that is beside it now."""
    queued, snapshot = batch.queued, evictions.snapshot
    for old in {each.variant for each in batch.replicas}:
        held = old.sample.spec.held
        if any(amount > held.get(name, 0) for name, amount in queued.pod.spec.requests.items()):
            return True
    for workload, key in queued.related.repels:
        theirs = Counter(snapshot.domain_of(pod, key) for pod in workload.replicas)
        itself = workload is queued.workload
        if any((at := snapshot.domain_of(it.pod, key)) and theirs[at] > itself for it in batch.replicas):
            return True
    return False


def spread_allows_it(batch: Batch, evictions: Evictions) -> bool:
    """A pod may return to a domain that is within `maxSkew`. So ask whether that is so now, and stays so."""
    pod, workload, snapshot = batch.queued.pod, batch.queued.workload, evictions.snapshot
    if not (rules := required_spread(pod)):
        return True
    if any(each is not workload for each, _ in batch.queued.related.counts) or batch.queued.admission:
        return False
    uncounted = replace(pod, spec=pod.spec.resolved(pod.labels), labels={})
    within_skew = snapshot.filter(TopologySpread).narrow(uncounted, snapshot.nodes)
    return all(
        each.pod.node in within_skew and all(rule.selects(each.pod.labels) for rule in rules)
        for each in batch.replicas
    ) and all(_stays_within_skew(rule, batch, evictions) for rule in rules)


def _stays_within_skew(rule: Constraint, batch: Batch, evictions: Evictions) -> bool:
    counted = nodes_counted_by(rule, batch.queued.pod, evictions.snapshot.nodes).labelled(rule.topology_key)
    vanishes = rule.honors_taints and evictions.roll.replace is Replace.IN_PLACE  # While it is cordoned.
    if rule.topology_key == names.HOSTNAME:  # While some node is empty, none holds more than maxSkew.
        return len(batch.queued.workload.replicas) <= len(counted) - vanishes
    # With a wider maxSkew, a pod may leave the emptiest domain, and so put the fullest above it.
    domains = by_domain(counted, rule.topology_key)
    return rule.max_skew == 1 and not (vanishes and any(len(each) == 1 for each in domains))


def required_spread(pod: Pod) -> list[Constraint]:
    return [each.resolved(pod.labels) for each in pod.spec.constraints if each.required]


def by_domain(nodes: NodeSet, key: str) -> Iterator[NodeSet]:
    return (nodes.labelled(key, [domain]) for domain in sorted(nodes.domains(key)))


class Successors:
    """The nodes that join in a surge. Each differs from the old one only in what names that node."""

    def __init__(self, old: NodeSet, snapshot: Snapshot) -> None:
        self._old, self._volumes = old, snapshot.filter(VolumeTopology)
        self._new = index_nodes(map(_successor, old))
        self._known: dict[NodeSet, NodeSet] = {}

    def closed_to(self, pod: Pod) -> NodeSet:
        """The old nodes whose successors the pod's node affinity or volumes rule out."""
        new = self._volumes.reaching_claims(pod, self._new.wanted_by(pod.spec))
        if new not in self._known:
            self._known[new] = self._old - self._old.named(node.name.removesuffix(_NEW) for node in new)
        return self._known[new]


def _successor(node: Node) -> Node:
    """Drivers of local volumes copy the node's name into labels of their own."""
    own = (node.name, node.labels.get(names.HOSTNAME))
    labels = {key: value + _NEW if value in own else value for key, value in node.labels.items()}
    return replace(node, name=node.name + _NEW, labels=labels)
