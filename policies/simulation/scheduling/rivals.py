"""Which batches of a queue could change each other's counts, directly or through others."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from podspread.policies.model import NodeSet
from podspread.policies.simulation.scheduling.batches import Batch, QueuedPod


def with_their_rivals(chosen: list[Batch], queue: list[Batch]) -> list[Batch]:
    """Those batches, and all that share a node, a rule or a claim with any of the result. In queue order.

    So a tainted pool that is short of room is played without the rest of the cluster's pods.
    """
    by_nodes: defaultdict[NodeSet, list[Batch]] = defaultdict(list)
    by_tie: defaultdict[Hashable, list[Batch]] = defaultdict(list)
    for batch in queue:
        by_nodes[batch.queued.usable].append(batch)
        for tie in _ties(batch.queued):
            by_tie[tie].append(batch)
    found: set[Batch] = set()
    while new := set(chosen) - found:
        found |= new
        nodes = queue[0].queued.usable.none()
        for batch in new:
            nodes |= batch.queued.usable
        chosen = [each for usable in list(by_nodes) if usable & nodes for each in by_nodes.pop(usable)]
        chosen += (each for batch in new for tie in _ties(batch.queued) for each in by_tie.pop(tie, ()))
    return [each for each in queue if each in found]


def _ties(queued: QueuedPod) -> Iterator[Hashable]:
    """What the pod may share with pods on other nodes."""
    pod, related = queued.pod, queued.related
    yield queued.workload
    yield from related.watched()
    yield from (workload for workload, _ in related.repels)
    yield from ((pod.namespace, claim) for claim in pod.volumes.claims)
    # A pool of devices may serve many nodes, and may provide an extended resource.
    if pod.device_claims or any("/" in resource for resource in pod.spec.requests):
        yield "devices"
