"""Settles a loss of nodes: the controllers replace the pods that they can, and the scheduler places them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from podspread.policies.model import Node, NodeSet
from podspread.policies.simulation import stuck
from podspread.policies.simulation.control_plane import ControlPlane, Part
from podspread.policies.simulation.controllers.deleted_nodes import replace_pods_of_deleted_nodes
from podspread.policies.simulation.controllers.owners import Owners
from podspread.policies.simulation.controllers.stateful_sets import StatefulSetOrder
from podspread.policies.simulation.node_controller import NO_SCHEDULE, NodeController
from podspread.policies.simulation.pauses import Pause, no_pause, with_pauses
from podspread.policies.simulation.pending import PendingPods, is_queued
from podspread.policies.simulation.replicas import Replica, ReplicaIndex
from podspread.policies.simulation.scheduling.batches import Batch, QueuedPod, QueuedPods
from podspread.policies.simulation.scheduling.playing import Progress
from podspread.policies.simulation.scheduling.rescheduling import Scheduler
from podspread.policies.simulation.settled import Recovery, Settled
from podspread.policies.simulation.stuck import Stuck
from podspread.policies.simulation.webhooks.outage import Backends, WebhookOutage
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.surges import open_surges
from podspread.policies.workloads.workload import Workload, owner_of


class Aftermath(NamedTuple):
    """What a loss comes to, for the workloads and for the cluster as a whole."""

    settled: Settled
    control_plane: list[Part]  # The parts of it that fail.
    webhooks: WebhookOutage


class Simulation:
    """Get one from `simulating`. Each loss starts from the same cluster, so what they share is found once."""

    def __init__(self, scope: Scope, *, nodes_removed: bool, pause: Pause) -> None:
        snapshot = self._snapshot = scope.snapshot
        self._pause = pause
        self.on_deleted_nodes = replace_pods_of_deleted_nodes(scope)
        self.replicas = ReplicaIndex(scope, pause)
        self._pending: dict[Workload, list[Replica]] = {}
        self._starting: dict[str, list[Replica]] = {}
        self._settle_what_is_under_way()
        pause()
        self._queued = QueuedPods(self.replicas, scope)
        self._order = StatefulSetOrder(snapshot, self.replicas, self._queued)
        self._scheduler = Scheduler(snapshot)
        self.control_plane = ControlPlane(snapshot)
        self._model_lost_nodes(removed=nodes_removed)

    def _model_lost_nodes(self, *, removed: bool) -> None:
        self._controller = None if removed else NodeController(self._snapshot)
        self._owners = Owners(self._snapshot, self._controller)
        self.backends = Backends(self._snapshot, self.replicas, nodes_removed=removed)

    @cached_property
    def removing_nodes(self) -> "Simulation":
        """The simulation of the same cluster in which lost nodes are deleted."""
        other = copy(self)
        if self._controller:
            other._model_lost_nodes(removed=True)
        return other

    def lose(self, lost: NodeSet, progress: Progress = lambda share: None) -> Aftermath:
        """What is left once nothing more changes. Costs about as much as the lost nodes have pods.

        Each time that a webhook comes back for which pods were waiting, the loss is settled again.
        """
        displaced = [each for node in lost for each in self.replicas.on(node.name)]
        outage = WebhookOutage(self.backends, lost)
        if failing := self.control_plane.failing(lost):
            return Aftermath(self._without_control_plane(displaced), failing, outage)
        settled = self._settle(displaced, lost, outage, progress)
        while outage.follow(settled.recoveries):
            settled = self._settle(displaced, lost, outage, progress)
        return Aftermath(settled, [], outage)

    def _without_control_plane(self, displaced: list[Replica]) -> Settled:
        settled = Settled(displaced)
        pending = (each for workload in settled.recoveries for each in self._pending.get(workload, ()))
        for each in (*displaced, *pending):
            settled.recoveries[each.variant.workload].stuck += (stuck.NO_CONTROL_PLANE,)
        return settled

    def _settle(
        self, displaced: list[Replica], lost: NodeSet, outage: WebhookOutage, progress: Progress
    ) -> Settled:
        halted = self._controller.halted(lost) if self._controller else lost.none()
        settled = Settled(displaced)
        queue = self._queue(settled, lost, halted, outage)
        if doubtful := self._scheduler.in_doubt(queue, lost, self._pause):
            if any(each.queued.admission for each in doubtful):
                self._admit_again(doubtful, lost)
            with self._losing(lost):
                self._evict(settled.displaced, halted, doubtful)
                if rivals := self._scheduler.reschedule(queue, doubtful, lost, lambda it: progress(it / 2)):
                    self._evict(settled.displaced, halted, rivals)
                    self._scheduler.place_together(rivals, lost, lambda share: progress((1 + share) / 2))
            self._order.mark_contended(queue)
        self._pause()
        settled.add(queue, self.replicas)
        return settled

    def stops_autoscaler(self, lost: NodeSet) -> bool:
        return self._controller is not None and self._controller.stops_autoscaler(lost)

    def _settle_what_is_under_way(self) -> None:
        """Pending pods that fit now take their room first, as they do in a plan."""
        snapshot = self._snapshot
        for old, new in open_surges(snapshot):
            if workload := self.replicas.workloads.get(owner_of(old, snapshot)):
                for each in self.replicas.of(workload):
                    if each.pod.name == old.name and new.node:
                        self.replicas.starting_on[each] = new.node
        queued = {(pod.namespace, pod.name) for pod in snapshot.pods.pending() if is_queued(pod)}
        self._pause()
        PendingPods(snapshot).settle()
        for each in self.replicas.on(""):
            if (name := (each.pod.namespace, each.pod.name)) in queued:
                self._pending.setdefault(each.variant.workload, []).append(each)
                if (placed := snapshot.pods.get(*name)) and snapshot.node(placed.node):
                    self.replicas.starting_on[each] = placed.node
                    self._starting.setdefault(placed.node, []).append(each)

    def _queue(self, settled: Settled, lost: NodeSet, halted: NodeSet, outage: WebhookOutage) -> list[Batch]:
        """The pods that reach the scheduler. What becomes of the others is written to the recoveries."""
        left, replaced, unable_to_start = self._snapshot.nodes - lost, [], []
        recoveries, starting_on = settled.recoveries, self.replicas.starting_on
        for each in with_pauses(settled.displaced, self._pause):
            if each in starting_on and starting_on[each] in left:
                recoveries[each.variant.workload].placed += 1
            elif not (obstacle := self._owners.obstacle(each, left, halted)):
                replaced.append(each)
                if each.variant in self._owners.unsure:
                    recoveries[each.variant.workload].contended = True
            elif obstacle is stuck.VOLUME_ATTACHED:
                unable_to_start.append(each)
            else:
                recoveries[each.variant.workload].stuck += (obstacle,)
        if waiting := self._order.waiting(replaced, lost):
            replaced = [each for each in replaced if each not in waiting]
            for each, why in waiting.items():
                recoveries[each.variant.workload].stuck += (why,)
        replaced += self._still_pending(recoveries, lost)
        queue = self._batches(replaced) + self._batches(unable_to_start, held_by=stuck.VOLUME_ATTACHED)
        if outage.down or outage.lost:
            return list(_admitted(with_pauses(queue, self._pause), outage, recoveries))
        return queue

    def _still_pending(self, recoveries: dict[Workload, Recovery], lost: NodeSet) -> Iterator[Replica]:
        """A Pending pod that fitted nowhere before the loss matters only to its own workload."""
        yield from self._starting_on(lost)
        for workload in filter(self._pending.__contains__, recoveries):
            for each in self._pending[workload]:
                if not (node := self.replicas.starting_on.get(each)):
                    yield each
                elif node not in lost:
                    recoveries[workload].placed += 1

    def _starting_on(self, nodes: NodeSet) -> Iterator[Replica]:
        return (each for node in nodes for each in self._starting.get(node.name, ()))

    def _batches(self, replicas: list[Replica], *, held_by: Stuck | None = None) -> list[Batch]:
        grouped: dict[QueuedPod, list[Replica]] = {}
        for each in with_pauses(replicas, self._pause):
            grouped.setdefault(self._queued.of(each.variant), []).append(each)
        return [Batch(queued, members, held_by=held_by) for queued, members in grouped.items()]

    def _admit_again(self, batches: list[Batch], lost: NodeSet) -> None:
        snapshot = self._snapshot
        with snapshot.with_changed(_unreachable(lost) if self._controller else ()):
            nodes = snapshot.nodes if self._controller else snapshot.nodes - lost
            for batch in batches:
                batch.queued = self._queued.admitted_again(batch.queued, nodes)

    @contextmanager
    def _losing(self, lost: NodeSet) -> Iterator[None]:
        snapshot = self._snapshot
        with snapshot.with_changed(_unreachable(lost)) if self._controller else snapshot.without(lost):
            for each in self._starting_on(lost):
                snapshot.remove(each.pod)
            yield

    def _evict(self, displaced: list[Replica], halted: NodeSet, batches: list[Batch]) -> None:
        """No kubelet confirms the deletions, so the evicted pods stay, terminating.

        Without a plugin, only a batch's rule that selects a pod can tell, so the other pods are skipped.
        """
        if self._controller is None:
            return
        selected = {it for each in batches for it in each.queued.related.watched()}
        if not self._snapshot.has_plugins:
            displaced = [each for each in displaced if each.variant.workload in selected]
        for pod in with_pauses([each.pod for each in displaced], self._pause):
            if pod.node not in halted and not self._controller.never_evicts(pod.spec):
                self._snapshot.place(replace(pod, terminating=True))


def _unreachable(nodes: NodeSet) -> Iterator[Node]:
    return (replace(node, taints=(*node.taints, NO_SCHEDULE)) for node in nodes)


def _admitted(
    queue: Iterable[Batch], outage: WebhookOutage, recoveries: dict[Workload, Recovery]
) -> Iterator[Batch]:
    """The batches that no webhook surely blocks. One that may be blocked takes room, but does not count."""
    returned = outage.returned()
    for batch in queue:
        batch.goes_first = batch.queued.workload in returned
        if refusal := outage.refusal(batch.replicas[0].variant):
            recovery = recoveries.get(batch.queued.workload, Recovery())  # A Pending pod's may be untouched.
            if refusal.sure:
                recovery.stuck += (refusal.stuck(),) * len(batch.replicas)
                continue
            recovery.contended, batch.held_by = True, batch.held_by or refusal.stuck()
        yield batch


@contextmanager
def simulating(scope: Scope, *, nodes_removed: bool = False, pause: Pause = no_pause) -> Iterator[Simulation]:
    """Forks the snapshot. A lost node stays, unreachable, unless `nodes_removed` deletes it."""
    with scope.snapshot.fork():
        yield Simulation(scope, nodes_removed=nodes_removed, pause=pause)
