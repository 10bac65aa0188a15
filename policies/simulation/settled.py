"""What a loss comes to: which replicas of each workload return, which are stuck, and who may be preempted."""

from collections import Counter
from collections.abc import Container

import msgspec

from podspread.policies.model import NodeSet
from podspread.policies.simulation.replicas import Replica, ReplicaIndex
from podspread.policies.simulation.scheduling.batches import Batch
from podspread.policies.simulation.stuck import Stuck, StuckReason
from podspread.policies.workloads.workload import Workload


class Recovery(msgspec.Struct, gc=False):
    """What becomes of a workload's lost replicas, and of its Pending ones."""

    placed: int = 0  # So many get a node, and can start there.
    stuck: tuple[Stuck, ...] = ()  # One for each of the others.
    contended: bool = False  # Another order of events may give other figures.


class Settled:
    def __init__(self, displaced: list[Replica]) -> None:
        self.displaced = displaced
        self.recoveries = {each.variant.workload: Recovery() for each in displaced}
        self.preemptors: set[Workload] = set()
        self.victims: set[Workload] = set()  # Any of these may lose a pod to the preemptors.
        self.without_room: list[Batch] = []
        self.crowded_out: list[Batch] = []  # Those, and the batches that rules about other pods keep out.
        self.may_lack_room = False  # In another order of events, other pods may find no room.

    def lacking(self, among: Container[Workload]) -> dict[str, int]:
        """The requests of those workloads' pods that find no room."""
        total: Counter[str] = Counter()
        for batch in self.without_room:
            if batch.queued.workload in among:
                requests = batch.queued.pod.spec.requests
                total.update({name: amount * batch.left_over for name, amount in requests.items()})
        return dict(total)

    def add(self, queue: list[Batch], replicas: ReplicaIndex) -> None:
        """Takes the batches once they are scheduled."""
        for batch in queue:
            if recovery := self.recoveries.get(batch.queued.workload):  # A Pending pod's may be untouched.
                self._count(batch, recovery)
        self._find_victims(queue, replicas)

    def _count(self, batch: Batch, recovery: Recovery) -> None:
        why = batch.stuck
        self.may_lack_room |= batch.competes and batch.contended
        if not batch.held_by:
            recovery.placed += batch.placed
            recovery.contended |= batch.contended
        else:
            recovery.stuck += (batch.held_by,) * batch.placed
            why = batch.held_by if batch.is_unpredictable else why
        if why:
            recovery.stuck += (why,) * batch.left_over
            if why.by_other_pods:
                self.crowded_out.append(batch)
            if why.reason is StuckReason.NO_ROOM:
                self.without_room.append(batch)

    def _find_victims(self, queue: list[Batch], replicas: ReplicaIndex) -> None:
        reach: dict[int, NodeSet] = {}  # Where pods of each priority may preempt.
        for batch in queue:
            if nodes := batch.preempts_on:
                priority = batch.queued.pod.spec.priority
                reach[priority] = nodes | reach.get(priority, nodes)
                self.preemptors.add(batch.queued.workload)
        for priority, nodes in reach.items():
            running = (each for node in nodes for each in replicas.on(node.name))
            self.victims.update(it.variant.workload for it in running if it.pod.spec.priority < priority)
            arriving = (it.queued for it in queue if it.queued.usable & nodes)
            self.victims.update(it.workload for it in arriving if it.pod.spec.priority < priority)
        for each in self.victims & self.recoveries.keys():
            self.recoveries[each].contended = True
