"""An OrderedReady StatefulSet creates a pod only once all those before it are Ready."""

from contextlib import suppress

from podspread.policies.model import STATEFUL_SET, NodeSet
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation import preemption, stuck
from podspread.policies.simulation.replicas import Replica, ReplicaIndex
from podspread.policies.simulation.scheduling.batches import Batch, QueuedPods
from podspread.policies.simulation.stuck import Stuck
from podspread.policies.workloads.workload import Workload


class StatefulSetOrder:
    def __init__(self, snapshot: Snapshot, replicas: ReplicaIndex, queued: QueuedPods) -> None:
        self._snapshot, self._replicas, self._queued = snapshot, replicas, queued
        self._ordered = {each for each in replicas.workloads.values() if _is_ordered(each, snapshot)}

    def waiting(self, replaced: list[Replica], lost: NodeSet) -> dict[Replica, Stuck]:
        """Those that are not created, because an earlier pod does not become Ready."""
        ordered = [each for each in replaced if each.variant.workload in self._ordered]
        may_return = {each for each in ordered if self._has_a_node(each, lost)}
        waiting = {}
        for workload in {each.variant.workload for each in may_return}:
            obstacle = None
            for each in sorted(self._replicas.of(workload), key=_ordinal):
                if each in may_return:
                    if obstacle:
                        waiting[each] = obstacle
                elif not obstacle and not self._is_up(each, lost):
                    obstacle = stuck.waits_for(each.pod.name)
        return waiting

    def mark_contended(self, queue: list[Batch]) -> None:
        """Batches are scheduled side by side, so one may have been counted although it waits for another."""
        failing: dict[Workload, list[Batch]] = {}
        for batch in queue:
            if batch.stuck and batch.queued.workload in self._ordered:
                failing.setdefault(batch.queued.workload, []).append(batch)
        for batch in queue:
            if batch.placed and (others := failing.get(batch.queued.workload)):
                last = max(map(_ordinal, batch.replicas))
                earlier = (each for it in others if it is not batch for each in it.replicas)
                batch.contended |= any(_ordinal(each) < last for each in earlier)

    def _is_up(self, replica: Replica, lost: NodeSet) -> bool:
        pod = replica.pod
        return pod.node not in lost and (pod.ready_since is not None or replica in self._replicas.starting_on)

    def _has_a_node(self, replica: Replica, lost: NodeSet) -> bool:
        """Whether its replacement could run on a node that is left, were that empty."""
        with suppress(Exception):  # Scheduling it reports the error.
            pod = self._queued.of(replica.variant).pod
            return bool(preemption.candidates(pod, self._snapshot.nodes - lost, self._snapshot))
        return True


def _is_ordered(workload: Workload, snapshot: Snapshot) -> bool:
    owner = snapshot.owner(workload.owner) if workload.owner.kind == STATEFUL_SET else None
    return owner is not None and owner.ordered


def _ordinal(replica: Replica) -> tuple[int, str]:
    """Sorts web-2 before web-10."""
    return len(replica.pod.name), replica.pod.name
