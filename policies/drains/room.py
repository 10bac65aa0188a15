"""Whether a replacement finds a node at once, even if all other evicted pods have landed in its way."""

from podspread.policies import names
from podspread.policies.drains.evictions import Evictions
from podspread.policies.drains.own_place import by_domain, required_spread
from podspread.policies.drains.roll import Replace
from podspread.policies.model import Constraint, NodeSet, Pod
from podspread.policies.scheduler.filters.spread import nodes_counted_by
from podspread.policies.simulation.scheduling.batches import Batch
from podspread.policies.simulation.scheduling.competitors import Competitors
from podspread.policies.simulation.scheduling.headroom import Headroom


class WorstCase:
    """Use it within `Evictions.done`. `closed` are the nodes that take no pod before their turn."""

    def __init__(self, evictions: Evictions, landing: list[Batch], closed: NodeSet) -> None:
        self._roll, self._snapshot, self._closed = evictions.roll, evictions.snapshot, closed
        counts = {each: len(each.replicas) for each in landing}
        self._competitors = Competitors(counts, Headroom(self._snapshot), self._snapshot)

    def leaves_room(self, batch: Batch, nodes: NodeSet, count: int) -> bool:
        """For `count` of the batch's pods. Spread constraints aside, one fits on each of the nodes now."""
        pod, snapshot = batch.queued.pod, self._snapshot
        if not nodes or snapshot.has_plugins or self._competitors.may_close_domains(batch):
            return False
        nodes -= self._closed
        for rule in (rules := required_spread(pod)):
            nodes = nodes.labelled(rule.topology_key)
            if rule.topology_key == names.HOSTNAME:  # A node without such a pod is always allowed.
                nodes -= nodes.named(it.node for it in snapshot.pods.matching(pod.namespace, rule.selector))
        wide = [each for each in rules if each.topology_key != names.HOSTNAME]
        apart = wide_keys_apart(batch)
        if len(wide) + len(apart) > 1:
            return False
        if wide:
            return self._in_every_domain(batch, wide[0], nodes, count)
        if apart:
            return sum(self._among(batch, each, 1) for each in by_domain(nodes, apart[0])) >= count
        return self._among(batch, nodes, count)

    def _in_every_domain(self, batch: Batch, rule: Constraint, nodes: NodeSet, count: int) -> bool:
        """The emptiest domain is always allowed, and any may be the emptiest."""
        pod = batch.queued.pod
        counted = _counted(rule, pod, self._snapshot.nodes)
        domains = list(by_domain(counted, rule.topology_key))
        # A domain whose nodes are all cordoned does not count if the constraint honours taints.
        vanishing = [it for it in domains if rule.honors_taints and self._draining(it) == len(it)]
        if (fewest := len(domains) - min(len(vanishing), self._roll.at_once)) < rule.min_domains:
            return False
        workload = batch.queued.workload
        if all(each is workload for each, _ in batch.queued.related.counts) and rule.selects(pod.labels):
            count = min(count, -(-len(workload.replicas) // fewest))  # The emptiest never holds more.
        return all(self._among(batch, nodes & it, count, one_open=it in vanishing) for it in domains)

    def _among(self, batch: Batch, nodes: NodeSet, count: int, *, one_open: bool = False) -> bool:
        draining = self._draining(nodes) - (one_open and self._roll.at_once == 1)
        return len(nodes) > draining >= 0 and self._competitors.leave_room(batch, nodes, count, away=draining)

    def _draining(self, nodes: NodeSet) -> int:
        """How many of them may be away at once. In a surge, a successor is there for each."""
        roll = self._roll
        return min(roll.at_once, len(nodes & roll.nodes)) if roll.replace is Replace.IN_PLACE else 0


def wide_keys_apart(batch: Batch) -> list[str]:
    """The keys of its required anti-affinity to its own workload, but for the hostname."""
    queued = batch.queued
    return sorted({key for it, key in queued.related.repels if it is queued.workload} - {names.HOSTNAME})


def _counted(rule: Constraint, pod: Pod, nodes: NodeSet) -> NodeSet:
    for each in required_spread(pod):
        nodes = nodes.labelled(each.topology_key)
    return nodes_counted_by(rule, pod, nodes)
