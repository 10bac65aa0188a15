"""Places the pods of all batches together, in one order, with preemption."""

from collections import Counter
from collections.abc import Callable

from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.scheduler.filters.resources import Resources, needs_of
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.preemption import Preemptor
from podspread.policies.simulation.replicas import Replica
from podspread.policies.simulation.scheduling.batches import Batch
from podspread.policies.simulation.scheduling.placing import (
    may_wait_for_others,
    place,
    queue_order,
    run_queue,
)

Progress = Callable[[float], None]  # The share that is done.


def in_queue_order(queue: list[Batch]) -> list[tuple[Batch, Replica]]:
    """A zone has too many pods to keep them all, so `Playing` makes each only when its turn comes."""
    replicas = ((batch, each) for batch in queue if not batch.is_unpredictable for each in batch.replicas)
    return sorted(replicas, key=lambda it: queue_order(it[0].pod_for(it[1])))


class Playing:
    def __init__(self, queue: list[Batch], nodes: NodeSet, snapshot: Snapshot) -> None:
        self._nodes, self._snapshot, self._preemptor = nodes, snapshot, Preemptor(snapshot)
        self._preempting = any(each.preempts_on for each in queue)
        repelled = {workload for each in queue for workload, _ in each.queued.related.repels}
        # These pods go on fitting where they did before the loss, until the room there runs out.
        self._needing_only_room = {
            each
            for each in queue
            if not (self._preempting or each.queued.workload in repelled)
            and not (each.queued.related.repels or each.queued.pod.spec.host_ports)
        }

    def run(self, pods: list[tuple[Batch, Replica]], progress: Progress) -> Counter[Batch]:
        """Returns how many pods of each batch got a node."""
        placed: list[Batch] = []

        def attempt(batch: Batch, replica: Replica) -> bool:
            with batch.predicting():
                if self._place(batch, batch.pod_for(replica)):
                    placed.append(batch)
                    progress(len(placed) / len(pods))
                    return True
            return False

        run_queue(pods, attempt, retry=self._is_worth_a_retry)
        return Counter(placed)

    def _is_worth_a_retry(self, batch: Batch, _: Replica) -> bool:
        return self._preempting or self._snapshot.has_plugins or may_wait_for_others(batch.queued.pod)

    def _place(self, batch: Batch, pod: Pod) -> bool:
        snapshot = self._snapshot
        if node := self._obvious_node(batch, pod):
            snapshot.place(pod, node.name)
            return True
        if place(pod, snapshot.fit(pod, self._nodes).nodes, snapshot):
            return True
        return batch.preempts_on is not None and self._preemptor.place(pod, batch.preempts_on)

    def _obvious_node(self, batch: Batch, pod: Pod) -> Node | None:
        """What `place` would choose, where that can be told without running the filters."""
        fits = batch.queued.fits if batch in self._needing_only_room else None
        if fits is None or not (nodes := fits & self._nodes):
            return None
        resources = self._snapshot.filter(Resources)
        node = resources.roomiest(pod, nodes)
        return node if all(it <= resources.free(name, node) for name, it in needs_of(pod).items()) else None
