"""Places the pods of all batches together, in one order, with preemption."""

from collections import Counter
from collections.abc import Callable

from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.scheduler.filters.resources import Resources, needs_of
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.preemption import Preemptor
from podspread.policies.simulation.scheduling.batches import Batch
from podspread.policies.simulation.scheduling.placing import place, run_queue

Progress = Callable[[float], None]  # The share that is done.


class Playing:
    def __init__(self, queue: list[Batch], nodes: NodeSet, snapshot: Snapshot) -> None:
        self._nodes, self._snapshot, self._preemptor = nodes, snapshot, Preemptor(snapshot)
        self._preempting = any(each.preempts_on for each in queue)
        repelled = {workload for each in queue for workload, _ in each.queued.related.repels}
        # These pods go on fitting where they did before the loss, until the room there runs out.
        self._needing_only_room = {
            each: each.queued.fits & nodes
            for each in queue
            if each.queued.fits
            and not (self._preempting or each.queued.workload in repelled)
            and not (each.queued.related.repels or each.queued.pod.spec.host_ports)
        }

    def run(self, pods: list[tuple[Batch, Pod]], progress: Progress) -> Counter[Batch]:
        """Returns how many pods of each batch got a node."""
        placed: list[Batch] = []

        def attempt(batch: Batch, pod: Pod) -> bool:
            with batch.predicting():
                if self._place(batch, pod):
                    placed.append(batch)
                    progress(len(placed) / len(pods))
                    return True
            return False

        run_queue(pods, attempt, retry_all=self._preempting or self._snapshot.has_plugins)
        return Counter(placed)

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
        if not (nodes := self._needing_only_room.get(batch)):
            return None
        resources = self._snapshot.filter(Resources)
        node = resources.roomiest(pod, nodes)
        return node if all(it <= resources.free(name, node) for name, it in needs_of(pod).items()) else None
