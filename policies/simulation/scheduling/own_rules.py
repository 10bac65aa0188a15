"""Whether a batch's own rules make its count depend on timing, or on the nodes that its pods choose."""

from collections import Counter
from collections.abc import Hashable
from itertools import chain

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.model import Constraint, NodeSet, Pod
from podspread.policies.scheduler.filters.partners import partners
from podspread.policies.scheduler.filters.spread import TopologySpread, nodes_counted_by
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.selection.siblings import is_about_siblings
from podspread.policies.simulation.scheduling.batches import Batch
from podspread.policies.simulation.scheduling.placing import affinity_terms


def keys_between_siblings(batch: Batch, lost: NodeSet, snapshot: Snapshot) -> set[str]:
    """The keys by which one pod of the batch changes where the next fits, on other nodes than its own.

    With at most one such key, the number that fit does not depend on which nodes are chosen.
    """
    pod, count = batch.queued.pod, len(batch.replicas)
    if count == 1:
        return set()
    keys = {it.topology_key for it in pod.spec.anti_affinity if it.required and is_about_siblings(it, pod)}
    return (keys - {names.HOSTNAME}) | {
        rule.topology_key
        for rule in pod.spec.constraints
        if rule.required
        and rule.selects(pod.labels)
        and not _caps_each_node(rule, pod, count, lost, snapshot)
    }


def starts_its_group(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether the pod has an affinity term that no running pod meets. The rest then follow the first."""
    terms = (term.resolved(pod.labels) for term in affinity_terms(pod))
    return not all(partners(snapshot, term, home=pod.namespace) for term in terms)


def fits_between_evictions(batch: Batch, left: NodeSet, snapshot: Snapshot) -> bool:
    """Whether a pod that a spread constraint refuses could slip in before the last lost pod is evicted.

    Kubernetes evicts one node's pods at a time. Until then they count, so their domain is not yet empty.
    """
    pod = batch.queued.pod
    rules = [rule for rule in pod.spec.constraints if rule.required]
    selected = [list(snapshot.pods.matching(pod.namespace, rule.selector)) for rule in rules]
    evicted = {it.name: it for it in chain(*selected) if it.terminating and it.node and it.node not in left}
    if len(evicted) < 2:
        return False
    counted_on = [Counter(it.node for it in pods if it.name in evicted) for pods in selected]
    wider_keys = [rule.topology_key for rule in rules if rule.topology_key != names.HOSTNAME]

    def situation(first: Pod) -> Hashable:
        """Which node is the first makes no difference among those for which this is the same."""
        domains = [snapshot.domain_of(first, key) for key in wider_keys]
        return first.node in batch.queued.usable, *domains, *[each[first.node] for each in counted_on]

    firsts = {situation(it.pod): it.pod.name for it in batch.replicas if it.pod.name in evicted}
    for first in firsts.values():
        with snapshot.fork() as trial:
            for each in evicted.values():
                if each.name != first:
                    trial.place(replace(each, terminating=False))
            if trial.filter(TopologySpread).narrow(pod, left) and trial.fit(pod, left).nodes:
                return True
    return False


def _caps_each_node(rule: Constraint, pod: Pod, count: int, lost: NodeSet, snapshot: Snapshot) -> bool:
    """Whether a constraint on hosts is a fixed limit for each, because some host will stay empty."""
    if rule.topology_key != names.HOSTNAME:
        return False
    hosts = nodes_counted_by(rule, pod, snapshot.nodes)
    for each in pod.spec.constraints:
        hosts = hosts.labelled(each.topology_key) if each.required else hosts
    used = (it.node for it in snapshot.pods.matching(pod.namespace, rule.selector) if not it.terminating)
    empty = hosts - hosts.named(used)
    return len(empty) >= count or bool(empty & lost)
