"""Which top owners to look at again: only those that a change, or the time, can affect."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice

from podspread.policies.eviction.context import Context
from podspread.policies.eviction.rate_limits import free_slots, namespace_waits
from podspread.policies.model import Node, OwnerRef
from podspread.policies.model.nodes.domains import is_virtual
from podspread.policies.model.nodes.draining import is_draining
from podspread.policies.moves.facts import Need
from podspread.policies.planner.decide import urgency
from podspread.policies.planner.results.status import WorkloadStatus
from podspread.policies.reasons import Reason
from podspread.policies.skew.pools import Pool, PoolIndex
from podspread.policies.workloads.owners import controllers_under, top_owner
from podspread.webhook.reconciler.cache import Changes
from podspread.webhook.reconciler.sweep import SlicedSweep, Sweep

# The reasons that a change to other workloads' pods can end.
_DEPEND_ON_OTHERS = {
    Reason.NO_ROOM,
    Reason.VOLUME_PINNED,
    Reason.WOULD_PREEMPT,
    Reason.AUTHOR_PREFERS,
    Reason.CANNOT_PREDICT,
    Reason.PROTECTED,
}
_SLICE = 200  # Top owners. So many take a tenth of a second at most, unless they are very large.


class WorkQueue:
    """Keeps each top owner's status, and says which to decide on again."""

    def __init__(self, *, sliced: bool = True) -> None:
        """Unless `sliced`, a sweep takes one turn however large it is."""
        self.statuses: dict[OwnerRef, WorkloadStatus] = {}
        self._sliced = sliced
        # A look at one skewed workload places every Pending pod, so steady changes are taken in batches.
        self._changed = SlicedSweep(Sweep(share=0.02, least_pause=0, burst=3))
        # The burst lets a new zone be noticed at once, but not a zone that comes and goes every second.
        self._affected = SlicedSweep(Sweep(share=0.03, least_pause=0.2, burst=15))
        self._retries = SlicedSweep(Sweep(share=0.02, least_pause=0.5))
        # Most replicas on demand wait for spot room most of the time, and nothing is at risk meanwhile.
        self._leisurely = SlicedSweep(Sweep(share=0.002, least_pause=30))
        self._sweeps = self._changed, self._affected, self._retries, self._leisurely
        self._pools = PoolIndex()
        self._unsettled: set[OwnerRef] = set()  # Blocked, or with a move to make.
        self._dependent: set[OwnerRef] = set()
        self._optional: set[OwnerRef] = set()  # Unsettled, but in need of no repair.
        self._queued: dict[OwnerRef, WorkloadStatus] = {}  # Waiting for nothing but the rate limits.
        self._alarms: dict[OwnerRef, float] = {}
        self._everything_wanted = True

    @property
    def sweeping(self) -> bool:
        return self._affected.running or self._changed.running

    @property
    def due_at(self) -> float:
        return min(*(sweep.due_at for sweep in self._sweeps), *self._alarms.values())

    def unsettled(self) -> Iterator[WorkloadStatus]:
        """Those that are blocked, or have a move to make."""
        return (self.statuses[top] for top in self._unsettled)

    def look_at_everything(self) -> None:
        self._everything_wanted = True

    def take(self, changes: Changes, context: Context) -> list[OwnerRef]:
        """Sorted, since order breaks ties, and a set's differs from one process to the next."""
        self._plan_sweeps(changes, context)
        # Each turn places the Pending pods anew, and that must not become most of a sweep's work.
        most = max(_SLICE, len(context.snapshot.pods.pending())) if self._sliced else sys.maxsize
        order = _order_of_decisions(context)
        tops = {top for sweep in self._sweeps for top in sweep.take(context.now, most, order)}
        tops.update(self._within_limits(context))
        peers = {peer for top in tops & self.statuses.keys() for peer in self.statuses[top].owners}
        return sorted(tops | peers)

    def done(self, now: float, took: float) -> None:
        for sweep in self._sweeps:
            sweep.done(now, took)

    def put(self, top: OwnerRef, status: WorkloadStatus | None, pools: Iterable[Pool]) -> None:
        self._pools.put(top, pools)
        self._unsettled.discard(top)
        self._dependent.discard(top)
        self._optional.discard(top)
        self._queued.pop(top, None)
        self._alarms.pop(top, None)
        if status is None:
            self.statuses.pop(top, None)
            return
        self.statuses[top] = status
        if status.need is Need.OPTIONAL and status.reasons <= {Reason.NOT_ENFORCED, Reason.BACKING_OFF}:
            self._optional.add(top)
        elif status.blocks or status.move:
            self._unsettled.add(top)
        if status.reasons & _DEPEND_ON_OTHERS:
            self._dependent.add(top)
        if status.queued:
            self._queued[top] = status
        if status.wake_at < math.inf:
            self._alarms[top] = status.wake_at

    def _take_alarms(self, now: float) -> set[OwnerRef]:
        due = {top for top, at in self._alarms.items() if at <= now}
        for top in due:
            del self._alarms[top]
        return due

    def _changed_owners(self, changes: Changes, context: Context) -> set[OwnerRef]:
        controllers = changes.controllers | self._take_alarms(context.now)
        controllers.update(self._in_namespaces(changes, context), _on_changed_nodes(changes, context))
        tops = {top_owner(each, context.snapshot) for each in controllers}
        return tops | (controllers & self.statuses.keys())  # These may have been adopted by another owner.

    def _plan_sweeps(self, changes: Changes, context: Context) -> None:
        snapshot = context.snapshot
        self._affected.add(self._pools.affected_by(changes.nodes.values(), snapshot.nodes))
        if self._everything_wanted or context.home in changes.namespaces:
            self._affected.add(self.statuses)
            self._affected.add(top_owner(each, snapshot) for each in snapshot.pods.controllers())
            self._everything_wanted = False
        else:
            self._changed.add(self._changed_owners(changes, context))
        if changes.placements:
            self._retries.add(self._unsettled if changes.nodes else self._dependent)
        if changes.placements or changes.measured:
            self._leisurely.add(self._optional)
        if changes.measured:
            self._retries.add(top for top in self._unsettled if top.namespace in changes.measured)

    def _in_namespaces(self, changes: Changes, context: Context) -> Iterable[OwnerRef]:
        pods = context.snapshot.pods
        # A pod without a controller is a sibling only by siblingLabels.
        by_labels = any(policy.sibling_labels for policy in context.config.policies.values())
        namespaces = changes.namespaces | (changes.bare_pods if by_labels else set())
        return {pod.controller for each in namespaces for pod in pods.within(each) if pod.controller}

    def _within_limits(self, context: Context) -> Iterable[OwnerRef]:
        """As many queued owners as could start: the urgent first, then the namespaces with fewest moves."""
        if not self._queued or not (free := free_slots(context, evacuation=True)):
            return ()
        matching = {name for name, policy in context.config.policies.items() if policy.match}
        groups = {top: (top.namespace, it.policy in matching, it.need) for top, it in self._queued.items()}
        allowed = {
            (namespace, matched, need)
            for namespace, matched, need in set(groups.values())
            if not any(namespace_waits(namespace, context, matched=matched, need=need))
        }
        spent = context.ledger.spent_by_namespace(context.now)
        queued = [top for top in self._queued if groups[top] in allowed]
        queued.sort(
            key=lambda top: (groups[top][2] is Need.OPTIONAL, self._queued[top].urgency, spent[top.namespace])
        )
        return islice(queued, free)


def _on_changed_nodes(changes: Changes, context: Context) -> Iterator[OwnerRef]:
    """The controllers of the pods on nodes that changed in more than their taints or resources."""
    evacuates = any(policy.rebalance.evacuate for policy in context.config.policies.values())

    def seen_by_its_pods(node: Node | None) -> object:
        if not node:
            return None
        return node.labels, is_virtual(node), node.ready, node.cordoned, evacuates and is_draining(node)

    for name, (old, new) in changes.nodes.items():
        if seen_by_its_pods(old) != seen_by_its_pods(new):
            yield from (pod.controller for pod in context.snapshot.pods.on(name) if pod.controller)


def _order_of_decisions(context: Context) -> Callable[[OwnerRef], tuple[object, ...]]:
    """As in `decide`, so that a sweep in slices gives the move slots to the same workloads."""
    snapshot, spent = context.snapshot, cache(partial(context.ledger.spent_by_namespace, context.now))

    def order(top: OwnerRef) -> tuple[object, ...]:
        pods = [pod for each in controllers_under(top, snapshot) for pod in snapshot.pods.controlled_by(each)]
        policy = context.policy_of(pods[0]) if pods else None
        return not policy, urgency(policy, pods, context) if policy else (), spent()[top.namespace], top

    return order
