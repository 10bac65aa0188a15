"""What else to know before a drain: kubectl's flags, what holds an autoscaler back, and who ends stacked."""

from collections import Counter
from collections.abc import Iterator

from podspread.policies import names
from podspread.policies.drains.evictions import Evictions
from podspread.policies.drains.prospects import Prospects
from podspread.policies.drains.report import Remark
from podspread.policies.drains.roll import Replace, belongs_to_daemon_set
from podspread.policies.model import NodeSet, OwnerRef, Pod
from podspread.policies.model.nodes.domains import in_domains
from podspread.policies.workloads.protections import do_not_disrupt
from podspread.policies.workloads.workload import Workload

FORCE, EMPTY_DIR, DAEMON_SETS = "--force", "--delete-emptydir-data", "--ignore-daemonsets"


def flags(evictions: Evictions) -> list[Remark]:
    """Without them, `kubectl drain` evicts no pod of the node."""
    pods = (pod for node in evictions.roll.nodes for pod in evictions.snapshot.pods.on(node.name))
    found = Counter(
        (DAEMON_SETS, pod.controller) for pod in pods if belongs_to_daemon_set(pod) and pod.controller
    )
    for each in evictions.replicas:
        if each.pod.volumes.empty_dir:
            found[EMPTY_DIR, each.variant.workload.owner] += 1
        if each.pod.controller is None:
            found[FORCE, each.variant.workload.owner] += 1
    return _sorted(found)


def autoscaler_holds(evictions: Evictions, now: float) -> list[Remark]:
    annotated = (each for each in evictions.replicas if each.pod.annotations)
    return _sorted(
        Counter((key, it.variant.workload.owner) for it in annotated for key in _holds(it.pod, now))
    )


def _holds(pod: Pod, now: float) -> Iterator[str]:
    if do_not_disrupt(pod, now):
        yield names.DO_NOT_DISRUPT
    if pod.annotations.get(names.SAFE_TO_EVICT) == "false":
        yield names.SAFE_TO_EVICT


def _sorted(found: Counter[tuple[str, OwnerRef]]) -> list[Remark]:
    return [Remark(owner, what, pods) for (what, owner), pods in sorted(found.items())]


def stacked(evictions: Evictions, prospects: Prospects) -> Iterator[Remark]:
    """The workloads that are apart now, and have one node or zone left to be in.

    In place, the node that is drained last ends empty. It is taken to be the last by name.
    """
    roll = evictions.roll
    emptied = roll.nodes.named([max(node.name for node in roll.nodes)] * (roll.replace is Replace.IN_PLACE))
    for workload, replicas in evictions.of.items():
        if len(workload.replicas) < 2 or workload.is_job:
            continue
        batches = dict.fromkeys(map(evictions.batch_of, replicas))
        if any(prospects[each].doubt or prospects[each].never for each in batches):
            continue
        nodes = roll.nodes.none()
        if len(replicas) < len(workload.replicas):
            nodes = evictions.snapshot.nodes.named(pod.node for pod in workload.replicas) - roll.nodes
        for each in batches:
            nodes |= prospects[each].nodes - emptied or prospects[each].nodes
        kept_apart = {
            key for it in batches for _, key in (*it.queued.related.repels, *it.queued.related.counts)
        }
        key = names.HOSTNAME if len(nodes) == 1 else names.ZONE
        if not kept_apart & {key, names.ZONE} and _becomes_stacked(workload, key, nodes, evictions):
            yield Remark(workload.owner, key, len(workload.replicas))


def _becomes_stacked(workload: Workload, key: str, nodes: NodeSet, evictions: Evictions) -> bool:
    if len(nodes.domains(key)) != 1 or in_domains(nodes, key) != nodes:
        return False
    return len({evictions.snapshot.domain_of(pod, key) for pod in workload.replicas if pod.node}) > 1
