"""Runs a drill: takes each set of nodes away in turn, and tallies what follows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.drills import tally
from podspread.policies.drills.after_plan import after_moves
from podspread.policies.drills.assumptions import assumptions
from podspread.policies.drills.losses import Loss, losses_for
from podspread.policies.drills.report import Drill, Effect, Failure
from podspread.policies.drills.stateful_sets import StatefulSetOrder
from podspread.policies.drills.tally import Effects
from podspread.policies.eviction.context import Context
from podspread.policies.model import OwnerRef
from podspread.policies.model.nodes.domains import domain_of
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.planner.results.report import Plan
from podspread.policies.simulation import stuck
from podspread.policies.simulation.node_controller import NO_SCHEDULE, NodeController
from podspread.policies.simulation.owners import Owners
from podspread.policies.simulation.queued_pods import Batch, QueuedPod, QueuedPods
from podspread.policies.simulation.rescheduling import Progress, Scheduler
from podspread.policies.simulation.reservations import reserved
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.workload import Replica, Workload, WorkloadIndex

_AUTOSCALER_STOPS = (
    "Cluster Autoscaler adds no node while over 45% of the nodes are unready, as they would be"
)


def run_drill(
    scope: Scope,
    *,
    lose: Sequence[str] = (),
    nodes_removed: bool = False,
    after: Plan | None = None,
    shown: Callable[[OwnerRef], bool] = lambda owner: True,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Drill:
    """Workloads that are not `shown` still compete for room. The snapshot is left as it was."""
    snapshot = scope.snapshot
    with ExitStack() as stack:
        assumed = stack.enter_context(after_moves(after, snapshot)) if after else []
        losses, warnings = losses_for(lose, snapshot.nodes)
        index = WorkloadIndex(scope)
        # As in a plan, the Pending pods that fit now take their room first.
        stack.enter_context(reserved(Context(snapshot=snapshot, config=scope.config, now=0)))
        workloads = [each for each in index.workloads.values() if shown(each.owner)]
        warnings += assumptions(workloads, snapshot.nodes)
        simulation = _Simulation(index, scope, set(workloads), nodes_removed=nodes_removed)
        failures, done, total = [], 0, sum(len(each.nodes) for each in losses)

        def report(share: float) -> None:
            progress(done + int(share * len(loss.nodes)), total)

        for loss in losses:
            report(0)
            failures.append(simulation.failure(loss, report))
            done += len(loss.nodes)
        zones = {node.name: zone for node in snapshot.nodes if (zone := domain_of(node, names.ZONE))}
    return Drill(failures, workloads, [*assumed, *warnings], zones, nodes_removed)


class _Simulation:
    def __init__(
        self, index: WorkloadIndex, scope: Scope, shown: set[Workload], *, nodes_removed: bool
    ) -> None:
        snapshot = self._snapshot = scope.snapshot
        self._index, self._shown = index, shown
        self._controller = None if nodes_removed else NodeController(snapshot)
        self._owners = Owners(snapshot, self._controller)
        self._queued = QueuedPods(index, scope)
        self._order = StatefulSetOrder(snapshot, self._queued)
        self._scheduler = Scheduler(snapshot)
        self._pending: dict[Workload, list[Replica]] = {}
        self._starting: dict[str, list[Replica]] = {}
        for each in index.pending():
            self._pending.setdefault(each.variant.workload, []).append(each)
            if (placed := snapshot.pods.get(each.pod.namespace, each.pod.name)) and placed.node:
                each.starting_on = placed.node
                self._starting.setdefault(placed.node, []).append(each)

    def failure(self, loss: Loss, progress: Progress) -> Failure:
        lost = loss.nodes
        halted = self._controller.halted(lost) if self._controller else lost.none()
        displaced = [each for node in lost for each in self._index.on(node.name)]
        effects = tally.at_once(displaced)
        queue = self._queue(displaced, effects, lost, halted)
        if doubtful := self._scheduler.in_doubt(queue, lost):
            with self._losing(lost):
                for batch in doubtful:
                    batch.queued = self._queued.admitted_again(batch.queued)
                self._evict(displaced, halted, doubtful)
                self._scheduler.reschedule(queue, doubtful, lost, progress)
            self._order.mark_contended(queue)
        tally.add(queue, effects)
        preemption = tally.preemption(queue, effects, self._index, self._shown)
        lacking = tally.lacking(queue, effects.keys() & self._shown) if doubtful else {}
        stops = lacking and self._controller and self._controller.stops_autoscaler(lost)
        listed = sorted((it for it in effects.values() if it.workload in self._shown), key=Effect.urgency)
        warnings = [_AUTOSCALER_STOPS] if stops else []
        return Failure(loss.key, loss.domain, len(lost), listed, lacking, preemption, warnings)

    def _queue(
        self, displaced: list[Replica], effects: Effects, lost: NodeSet, halted: NodeSet
    ) -> list[Batch]:
        """The pods that reach the scheduler. Those that never do are added to the effects."""
        left, replaced, unable_to_start = self._snapshot.nodes - lost, [], []
        for each in displaced:
            effect = effects[each.variant.workload]
            if each.starting_on and each.starting_on in left:
                effect.recovered += 1
            elif (obstacle := self._owners.obstacle(each, left, halted)) is stuck.VOLUME_ATTACHED:
                unable_to_start.append(each)
            elif obstacle:
                effect.stuck += (obstacle,)
            else:
                replaced.append(each)
        replaced = self._order.created(replaced, effects, lost)
        replaced += self._still_pending(effects, lost)
        return self._batches(replaced, can_start=True) + self._batches(unable_to_start, can_start=False)

    def _still_pending(self, effects: Effects, lost: NodeSet) -> Iterator[Replica]:
        """A Pending pod that fitted nowhere before the loss matters only to its own workload."""
        for node in lost if self._starting else ():
            yield from self._starting.get(node.name, ())
        for workload in filter(self._pending.__contains__, effects):
            for each in self._pending[workload]:
                if not each.starting_on:
                    yield each
                elif each.starting_on not in lost:
                    effects[workload].recovered += 1

    def _batches(self, replicas: list[Replica], *, can_start: bool) -> list[Batch]:
        grouped: dict[QueuedPod, list[Replica]] = {}
        for each in replicas:
            grouped.setdefault(self._queued.of(each.variant), []).append(each)
        return [Batch(queued, members, can_start=can_start) for queued, members in grouped.items()]

    @contextmanager
    def _losing(self, lost: NodeSet) -> Iterator[None]:
        snapshot = self._snapshot
        with snapshot.fork():
            for each in (it for node in lost for it in self._starting.get(node.name, ())):
                snapshot.remove(each.pod)
            tainted = (replace(node, taints=(*node.taints, NO_SCHEDULE)) for node in lost)
            with snapshot.with_changed(tainted) if self._controller else snapshot.without(lost):
                yield

    def _evict(self, displaced: list[Replica], halted: NodeSet, doubtful: list[Batch]) -> None:
        """No kubelet confirms the deletions, so the evicted pods stay, terminating.

        Of the built-in filters, only a rule that selects a pod can tell, so the other pods are skipped.
        """
        if self._controller is None:
            return
        selected = {it for each in doubtful for it in each.queued.related.watched()}
        for each in displaced:
            pod, matters = each.pod, each.variant.workload in selected or self._snapshot.has_plugins
            if matters and pod.node not in halted and not self._controller.never_evicts(pod.spec):
                self._snapshot.place(replace(pod, terminating=True))
