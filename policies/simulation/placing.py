"""Places the queue's pods in the snapshot: one batch by itself, or all batches together."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from podspread.policies.model import Node, Pod
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.preemption import Preemptor
from podspread.policies.simulation.queued_pods import Batch


class Placement(NamedTuple):
    node: Node
    choices: NodeSet  # Where the pod fitted at that moment.


def place_alone(batch: Batch, nodes: NodeSet, snapshot: Snapshot) -> list[Placement]:
    """As many of its pods as fit. They are in the snapshot if some are left over. Raises CannotPredict."""
    if batch.queued.fits and len(choices := batch.queued.fits & nodes) >= len(batch.replicas):
        return [Placement(next(iter(choices)), choices)] * len(batch.replicas)  # One on each node would do.
    placements = []
    for pod in batch.pods():
        if not (placement := _placement(pod, nodes, snapshot)):
            break
        placements.append(placement)
        if len(placements) < len(batch.replicas):
            snapshot.place(pod, placement.node.name)
    return placements


def shares_by_domain(placements: list[Placement], key: str | None) -> Iterator[tuple[NodeSet, int]]:
    """For each domain that was used: the nodes that its first pod could choose, and its number of pods."""
    if key is None:
        yield placements[0].choices, len(placements)
        return
    domains = [each.node.labels.get(key) for each in placements]
    for domain, count in Counter(domains).items():
        choices = placements[domains.index(domain)].choices
        yield choices - choices.labelled(key) if domain is None else choices.labelled(key, [domain]), count


def in_queue_order(batches: Iterable[Batch]) -> list[tuple[Batch, Pod]]:
    """By priority, then age. Replacements are all new, so the age of the lost pods stands in."""
    queue = [(batch, pod) for batch in batches for pod in batch.pods()]
    return sorted(queue, key=lambda it: (-it[1].spec.priority, not it[1].uid, it[1].created, it[1].name))


def place_together(
    queue: list[tuple[Batch, Pod]], nodes: NodeSet, snapshot: Snapshot, progress: Callable[[float], None]
) -> Counter[Batch]:
    """Places the pods in order, and tries the rest again for as long as that helps, as the scheduler does."""
    placed: Counter[Batch] = Counter()
    preemptor = Preemptor(snapshot)

    def place(batch: Batch, pod: Pod) -> bool:
        with batch.predicting():
            if placement := _placement(pod, nodes, snapshot):
                snapshot.place(pod, placement.node.name)
                return True
            return batch.preempts_on is not None and preemptor.place(pod, batch.preempts_on)
        return False

    total, done = len(queue), 0
    while queue:
        refused: set[Batch] = set()
        waiting = []
        for batch, pod in queue:
            if batch not in refused and place(batch, pod):
                placed[batch] += 1
                progress((done := done + 1) / total)
            else:
                refused.add(batch)
                waiting.append((batch, pod))
        queue = waiting if len(waiting) < len(queue) else []
    return placed


def _placement(pod: Pod, nodes: NodeSet, snapshot: Snapshot) -> Placement | None:
    choices = snapshot.fit(pod, nodes).nodes
    return Placement(snapshot.filter(Resources).roomiest(pod, choices), choices) if choices else None
