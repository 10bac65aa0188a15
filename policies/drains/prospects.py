"""What is sure of each replacement, wherever the other evicted pods land."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import or_

from podspread.policies.drains import causes, own_place
from podspread.policies.drains.evictions import Evictions
from podspread.policies.drains.roll import Replace, is_evicted
from podspread.policies.drains.room import WorstCase, wide_keys_apart
from podspread.policies.errors import CannotPredict
from podspread.policies.eviction.quotas import why_no_replacement
from podspread.policies.model import NodeSet, Pod
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.filters.spread import TopologySpread
from podspread.policies.scheduler.filters.volumes import VolumeAccess, VolumeTopology
from podspread.policies.simulation import preemption, stuck
from podspread.policies.simulation.controllers.owners import never_replaced
from podspread.policies.simulation.replicas import Replica
from podspread.policies.simulation.scheduling.batches import Batch
from podspread.policies.simulation.scheduling.playing import Progress
from podspread.policies.simulation.stuck import Stuck


@dataclass(slots=True)
class Prospect:
    nodes: NodeSet  # Where it fits when no other evicted pod is in its way, spread constraints aside.
    crowds: bool = False  # It may take more of a node than the old pod did.
    has_own_place: bool = False  # See `own_place`.
    never: Stuck | None = None  # Why it gets no node in any course of events.
    doubt: Stuck | None = None  # Why nothing is sure of it.
    has_room: bool | None = None  # Counted when first needed.


class Prospects:
    """Create it while every pod is still on its node, and ask it within `on_emptied_nodes`."""

    def __init__(self, evictions: Evictions) -> None:
        self._evictions, self._roll, self._snapshot = evictions, evictions.roll, evictions.snapshot
        self._all = {each: self._beside_other_pods(each) for each in (*evictions.batches, *evictions.pending)}
        self._crowded = own_place.overcommitted(self._roll.nodes, self._snapshot)
        self.may_preempt: list[Batch] = []
        self._shared: dict[NodeSet, NodeSet] = {}  # Most pods fit on the same nodes.
        self._reach: dict[int, NodeSet] = {}

    @contextmanager
    def on_emptied_nodes(self, closed: NodeSet, progress: Progress) -> Iterator[None]:
        """Enters `Evictions.done`. `closed` are the nodes that take no pod before their turn."""
        with self._evictions.done():
            self._complete(closed, progress)
            yield

    def __getitem__(self, batch: Batch) -> Prospect:
        return self._all[batch]

    def is_placed_at_once(self, batch: Batch) -> bool:
        prospect = self._all[batch]
        return (prospect.has_own_place and self._roll.replace is Replace.SURGE) or self.has_room(batch)

    def has_room_for(self, batch: Batch, count: int) -> bool:
        prospect = self._all[batch]
        return not prospect.doubt and self._worst.leaves_room(batch, prospect.nodes, count)

    def fits_beside_the_old_pod(self, batch: Batch) -> bool:
        """Whether it is placed at once even while the old pod stays, as in an evacuation."""
        minds_the_old_pod = wide_keys_apart(batch) or own_place.required_spread(batch.queued.pod)
        if self._roll.replace is Replace.SURGE and self._all[batch].has_own_place and not minds_the_old_pod:
            return True
        return self.has_room_for(batch, len(batch.replicas) + (self._roll.replace is not Replace.NONE))

    def has_room(self, batch: Batch) -> bool:
        if (prospect := self._all[batch]).has_room is None:
            prospect.has_room = self.has_room_for(batch, len(batch.replicas))
        return prospect.has_room

    def _beside_other_pods(self, batch: Batch) -> Prospect:
        """What only the cluster as it is can tell."""
        evictions, old = self._evictions, batch.replicas[0].pod
        prospect = Prospect(batch.queued.usable, doubt=self._doubt(batch))
        if old.node:
            is_daemon = batch.queued.workload.is_daemon
            prospect.never = causes.DAEMON if is_daemon else never_replaced(old, self._snapshot)
            prospect.crowds = own_place.crowds_its_neighbours(batch, evictions)
            one_at_a_time = self._roll.at_once == 1 and self._roll.replace is not Replace.NONE
            may_return = one_at_a_time and not (prospect.crowds or prospect.doubt)
            prospect.has_own_place = may_return and own_place.spread_allows_it(batch, evictions)
        return prospect

    def _doubt(self, batch: Batch) -> Stuck | None:
        queued, old, snapshot = batch.queued, batch.replicas[0].pod, self._snapshot
        if queued.unpredictable:
            return stuck.unpredictable(CannotPredict(queued.unpredictable))
        if partners := [each.owner for each in queued.related.needs if each in self._evictions.of]:
            return causes.partner_moves(min(partners))
        if old.volumes.claims:
            if claim := snapshot.filter(VolumeAccess).anchor(old):
                return causes.shares_claim(claim)
            if unread := snapshot.filter(VolumeTopology).unread(old):
                return stuck.unpredictable(CannotPredict(f"{unread} is not among the objects that were read"))
        if named := [each.claim for each in queued.pod.device_claims if each.claim]:
            return stuck.unpredictable(CannotPredict(f"the ResourceClaim {named[0]} may stay on its node"))
        if old.node and (refusal := why_no_replacement(old, queued.pod, snapshot)):
            return causes.over_quota(refusal)
        owner = snapshot.owner(old.controller) if old.controller else None
        return causes.cannot_create(owner) if owner and (owner.cannot_create or owner.terminating) else None

    def _complete(self, closed: NodeSet, progress: Progress) -> None:
        surges = self._roll.replace is Replace.SURGE
        successors = own_place.Successors(self._roll.nodes, self._snapshot) if surges else None
        for number, (batch, prospect) in enumerate(self._all.items()):
            progress(number / len(self._all))
            try:
                self._find_nodes(batch, prospect, successors)
            except Exception as error:  # Such as a filter plugin's.
                prospect.doubt, prospect.has_own_place = stuck.unpredictable(error), False
        landing = [batch for batch, prospect in self._all.items() if not prospect.never]
        self._worst = WorstCase(self._evictions, landing, closed)
        self._withdraw_contested_places(landing)
        for batch in landing:
            spec = batch.queued.pod.spec
            outranks_some = spec.preempts and spec.priority > self._evictions.lowest_priority
            if outranks_some and batch.replicas[0].pod.node and not self.is_placed_at_once(batch):
                self.may_preempt.append(batch)

    def _find_nodes(self, batch: Batch, prospect: Prospect, successors: own_place.Successors | None) -> None:
        pod, snapshot = batch.queued.pod, self._snapshot
        if prospect.never:
            prospect.nodes, prospect.has_own_place = prospect.nodes.none(), False
        if prospect.never or prospect.doubt:
            return
        gone = successors.closed_to(pod) if successors else snapshot.nodes.none()
        nodes = snapshot.fit(pod, batch.queued.usable - gone, skip=(TopologySpread,)).nodes
        prospect.nodes = self._shared.setdefault(nodes, nodes)
        if prospect.has_own_place:
            prospect.has_own_place = all(each.pod.node in prospect.nodes for each in batch.replicas)
        if not prospect.nodes:
            away = self._roll.nodes if self._roll.replace is Replace.NONE else gone
            why = causes.why_pending(pod, away, snapshot)
            if self.may_get_room_by_preempting(pod, away):
                prospect.nodes, prospect.doubt = batch.queued.usable - away, why
            else:
                prospect.never = why

    def may_get_room_by_preempting(self, pod: Pod, away: NodeSet) -> bool:
        snapshot, priority = self._snapshot, pod.spec.priority
        nodes = snapshot.filter(Resources).with_pods_below(priority, snapshot.nodes - away)
        if not (pod.spec.preempts and (nodes := preemption.candidates(pod, nodes, snapshot))):
            return False
        return preemption.Preemptor(snapshot).node_for(pod, nodes, below=priority) is not None

    def _withdraw_contested_places(self, landing: list[Batch]) -> None:
        """A pod that may be left waiting can take another's place, and that one may then wait in turn."""
        settled: set[Batch] = set()
        while True:
            before = len(settled)
            for batch in (each for each in landing if each not in settled):
                prospect = self._all[batch]
                if prospect.has_own_place and not self._is_contested(batch):
                    continue
                settled.add(batch)
                prospect.has_own_place = False
                is_pending = not batch.replicas[0].pod.node
                if prospect.crowds or is_pending or not self.has_room(batch):
                    self._crowded |= prospect.nodes & self._roll.nodes
            if len(settled) == before:
                return

    def may_be_preempted(self, replica: Replica) -> bool:
        """An evicted pod's replacement counts as the pod itself."""
        pod, nodes = replica.pod, self._reach_above(replica.pod.spec.priority)
        if not nodes:
            return False
        moves = pod.node in self._roll.nodes and is_evicted(pod)
        return pod.node in nodes or (moves and bool(nodes & self._evictions.batch_of(replica).queued.usable))

    def _reach_above(self, priority: int) -> NodeSet:
        if priority not in self._reach:
            higher = (each.queued for each in self.may_preempt if each.queued.pod.spec.priority > priority)
            self._reach[priority] = reduce(or_, (each.usable for each in higher), self._roll.nodes.none())
        return self._reach[priority]

    def _is_contested(self, batch: Batch) -> bool:
        return bool(self._crowded and self._crowded & self._all[batch].nodes)
