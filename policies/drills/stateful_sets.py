"""An OrderedReady StatefulSet creates a pod only once all those before it are Ready."""

from collections.abc import Iterator
from contextlib import suppress

from podspread.policies.drills.tally import Effects
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.model.objects import STATEFUL_SET
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation import preemption, stuck
from podspread.policies.simulation.queued_pods import Batch, QueuedPods
from podspread.policies.simulation.stuck import Stuck
from podspread.policies.workloads.workload import Replica, Workload


class StatefulSetOrder:
    def __init__(self, snapshot: Snapshot, queued: QueuedPods) -> None:
        self._snapshot, self._queued = snapshot, queued

    def created(self, replaced: list[Replica], effects: Effects, lost: NodeSet) -> list[Replica]:
        """Those that do not wait for an earlier pod. The others are added to the effects."""
        ordered: dict[Workload, list[Replica]] = {}
        for each in replaced:
            if self._is_ordered(each.variant.workload):
                ordered.setdefault(each.variant.workload, []).append(each)
        waiting = set()
        for workload, members in ordered.items():
            for each, why in self._waiting(workload, members, lost):
                effects[workload].stuck += (why,)
                waiting.add(id(each))
        return [each for each in replaced if id(each) not in waiting] if waiting else replaced

    def mark_contended(self, queue: list[Batch]) -> None:
        """Batches are scheduled side by side, so one may have been counted although it waits for another."""
        failing: dict[Workload, list[Batch]] = {}
        for batch in queue:
            if batch.stuck and self._is_ordered(batch.queued.workload):
                failing.setdefault(batch.queued.workload, []).append(batch)
        for batch in queue:
            if batch.placed and (others := failing.get(batch.queued.workload)):
                last = max(map(_ordinal, batch.replicas))
                earlier = (each for it in others if it is not batch for each in it.replicas)
                batch.contended |= any(_ordinal(each) < last for each in earlier)

    def _is_ordered(self, workload: Workload) -> bool:
        owner = self._snapshot.owner(workload.owner) if workload.owner.kind == STATEFUL_SET else None
        return owner is not None and owner.ordered

    def _waiting(
        self, workload: Workload, replaced: list[Replica], lost: NodeSet
    ) -> Iterator[tuple[Replica, Stuck]]:
        may_return = {id(each) for each in replaced if self._has_a_node(each, lost)}
        obstacle = None
        for each in sorted(workload.replicas, key=_ordinal):
            is_up = each.pod.node not in lost and (each.pod.ready_since is not None or each.starting_on)
            if id(each) in may_return:
                if obstacle:
                    yield each, obstacle
            elif not obstacle and not is_up:
                obstacle = stuck.waits_for(each.pod.name)

    def _has_a_node(self, replica: Replica, lost: NodeSet) -> bool:
        """Whether its replacement could run on a node that is left, were that empty."""
        with suppress(Exception):  # Scheduling it reports the error.
            pod = self._queued.of(replica.variant).pod
            return bool(preemption.candidates(pod, self._snapshot.nodes - lost, self._snapshot))
        return True


def _ordinal(replica: Replica) -> tuple[int, str]:
    """Sorts web-2 before web-10."""
    return len(replica.pod.name), replica.pod.name
