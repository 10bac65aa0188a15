"""What becomes of the scheduler's queue after a loss, and which of its figures are sure.

Each step takes only the batches that the one before left in doubt:

1. `in_doubt` proves from the cluster as it is that most batches fit, and changes nothing.
2. `reschedule` places each other batch by itself, and asks whether other pods could change its count.
3. If they could for any batch, `place_together` plays it with all its rivals, to give it a figure.
"""

from collections import Counter
from collections.abc import Iterator

from podspread.policies import names
from podspread.policies.errors import CannotPredict
from podspread.policies.model import NodeSet
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.filters.spread import TopologySpread
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation import preemption, stuck
from podspread.policies.simulation.pauses import Pause, with_pauses
from podspread.policies.simulation.scheduling import own_rules, placing
from podspread.policies.simulation.scheduling.batches import Batch, QueuedPod, may_land_on_lost_nodes
from podspread.policies.simulation.scheduling.competitors import ANY_PRIORITY, Competitors
from podspread.policies.simulation.scheduling.headroom import Headroom
from podspread.policies.simulation.scheduling.own_domain import OwnDomains
from podspread.policies.simulation.scheduling.placing import TrialPlacement
from podspread.policies.simulation.scheduling.playing import Playing, Progress, in_queue_order
from podspread.policies.simulation.scheduling.rivals import with_their_rivals
from podspread.policies.simulation.shared_node_sets import SharedNodeSets
from podspread.policies.workloads.workload import Workload

_Shares = list[tuple[NodeSet, int]]  # So many pods need a place among these nodes.


class Scheduler:
    """Create it while the snapshot shows no loss."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._nodes, self._headroom = snapshot, snapshot.nodes, Headroom(snapshot)
        self._own_domains = OwnDomains(snapshot)
        self._shared = SharedNodeSets()
        self._lowest_priority = min((pod.spec.priority for pod in snapshot.pods), default=0)

    def in_doubt(self, queue: list[Batch], lost: NodeSet, pause: Pause) -> list[Batch]:
        """Counts as placed the batches that surely fit, and returns the others."""
        # A pod can take at most one node from another, unless its anti-affinity has a wider key.
        enough = len(lost) + sum(len(each.replicas) for each in queue)
        repelled = {it for each in queue for it, key in each.queued.related.repels if key != names.HOSTNAME}
        queued = Counter([each.variant.workload for batch in queue for each in batch.replicas])
        doubtful, everyone = [], None
        for batch in with_pauses(queue, pause):
            fits = None if batch.queued.workload in repelled else self._known_to_fit(batch, lost, queued)
            is_sure = fits is not None and len(fits) >= enough
            if not is_sure and fits and (left := fits - lost):
                everyone = everyone or self._competitors({each: len(each.replicas) for each in queue})
                is_sure = everyone.leave_room(batch, left, len(batch.replicas))
            if is_sure:
                batch.placed = len(batch.replicas)
            else:
                doubtful.append(batch)
        return doubtful

    def reschedule(
        self, queue: list[Batch], doubtful: list[Batch], lost: NodeSet, progress: Progress
    ) -> list[Batch]:
        """Fills in the doubtful batches, and returns those of the queue that `place_together` must play.

        The snapshot must show the loss, and the evictions that these batches' rules can see.
        """
        self._shared.clear()
        shares = self._try_each_alone(queue, doubtful, lost, progress)
        rest = self._competitors({it: len(it.replicas) if it.contended else it.placed for it in queue})
        for batch in filter(shares.get, doubtful):
            with batch.predicting():
                self._check_room(batch, shares[batch], rest, lost)
        _mark_bystanders_of_preemption(queue)
        if self._snapshot.has_plugins:
            return queue
        if not any(each.competes for each in doubtful):
            return []
        return with_their_rivals([each for each in queue if each.competes or each.contended], queue)

    def _known_to_fit(self, batch: Batch, lost: NodeSet, queued: Counter[Workload]) -> NodeSet | None:
        """`queued` says how many pods each workload has in the queue."""
        if batch.queued.fits_but_for_spread and len(lost) == len(batch.replicas) == 1:
            counted = {workload for workload, _ in batch.queued.related.counts}
            if sum(queued[each] for each in counted) == 1:
                return self._own_domains.nodes_for(batch.queued, batch.replicas[0].pod)
        return batch.queued.fits

    def _competitors(self, counts: dict[Batch, int]) -> Competitors:
        return Competitors(counts, self._headroom, self._snapshot)

    def _try_each_alone(
        self, queue: list[Batch], doubtful: list[Batch], lost: NodeSet, progress: Progress
    ) -> dict[Batch, _Shares]:
        everyone = self._competitors({each: len(each.replicas) for each in queue})
        shares: dict[Batch, _Shares] = {}
        for number, batch in enumerate(doubtful):
            progress(number / len(doubtful))
            with batch.predicting():
                shares[batch] = self._try_alone(batch, everyone, lost)
        return shares

    def _try_alone(self, batch: Batch, everyone: Competitors, lost: NodeSet) -> _Shares:
        """Returns which nodes its pods need. Raises CannotPredict."""
        queued, snapshot, left = batch.queued, self._snapshot, self._nodes - lost
        if queued.unpredictable:
            raise CannotPredict(queued.unpredictable)
        with snapshot.fork():
            placements = _place_alone(batch, left, snapshot)
            self._record(batch, len(placements), lost)
            if batch.waits_on_other_pods:
                self._reconsider_left_over(batch, everyone, left)
        if may_land_on_lost_nodes(queued.pod) and queued.usable & lost & snapshot.nodes:
            batch.contended = True
        if not placements:
            return []
        keys = own_rules.keys_between_siblings(batch, lost, snapshot)
        has_company = len(batch.replicas) > 1 or everyone.may_help(batch)
        if len(keys) > 1 or (has_company and own_rules.starts_its_group(queued.pod, snapshot)):
            batch.contended = True
        shares = _shares_by_domain(placements, min(keys, default=None))
        return [(self._shared[nodes], pods) for nodes, pods in shares]

    def _reconsider_left_over(self, batch: Batch, everyone: Competitors, left: NodeSet) -> None:
        """The three ways in which pods that are left over may get a node after all."""
        pod, snapshot = batch.queued.pod, self._snapshot
        if self._outranks_some(batch.queued):
            nodes = preemption.candidates(pod, left, snapshot)
            found = preemption.Preemptor(snapshot).node_for(pod, nodes, below=pod.spec.priority)
            batch.preempts_on = nodes if found else None
        batch.competes = bool(batch.preempts_on) or everyone.may_help(batch)
        batch.contended = batch.competes or own_rules.fits_between_evictions(batch, left, snapshot)

    def _record(self, batch: Batch, placed: int, lost: NodeSet) -> None:
        """Raises CannotPredict."""
        batch.placed, batch.stuck = placed, None
        if batch.left_over:
            left = self._nodes - lost
            pod, snapshot = batch.queued.pod, self._snapshot
            but_for_room = snapshot.fit(pod, left, skip=(Resources,))
            batch.stuck = stuck.why_pending(pod, batch.left_over, but_for_room, lost, snapshot)
            batch.short_of_room_on = self._shared[but_for_room.nodes]

    def _check_room(self, batch: Batch, shares: _Shares, competitors: Competitors, lost: NodeSet) -> None:
        closed = competitors.may_close_domains(batch)
        pod = batch.queued.pod

        def is_sure(priority: int) -> bool:
            return all(
                competitors.leave_room(batch, *it, priority=priority, seen_to_fit=True) for it in shares
            )

        if not closed and is_sure(ANY_PRIORITY):
            return
        if self._outranks_some(batch.queued):
            batch.preempts_on = preemption.candidates(pod, self._nodes - lost, self._snapshot)
        batch.competes = True
        batch.contended |= closed or not (batch.preempts_on and is_sure(pod.spec.priority))

    def _outranks_some(self, queued: QueuedPod) -> bool:
        return queued.pod.spec.preempts and queued.pod.spec.priority > self._lowest_priority

    def place_together(self, queue: list[Batch], lost: NodeSet, progress: Progress) -> None:
        """The snapshot must show the evictions that any batch's rules can see."""
        snapshot, left = self._snapshot, self._nodes - lost
        pods = in_queue_order(queue)
        if snapshot.has_plugins:
            # What a plugin's pods compete for is unknown, so try the opposite order too.
            with snapshot.fork():
                backwards = Playing(queue, left, snapshot).run(pods[::-1], lambda share: None)
            for batch in queue:
                batch.contended |= backwards[batch] != batch.placed
        with snapshot.fork():
            placed = Playing(queue, left, snapshot).run(pods, progress)
            for batch in queue:
                batch.contended |= placed[batch] != batch.placed
                if batch.contended and not batch.is_unpredictable:
                    with batch.predicting():
                        self._record(batch, placed[batch], lost)


def _place_alone(batch: Batch, nodes: NodeSet, snapshot: Snapshot) -> list[TrialPlacement]:
    """As many of its pods as fit. They are in the snapshot if some are left over. Raises CannotPredict."""
    if batch.queued.fits and len(choices := batch.queued.fits & nodes) >= len(batch.replicas):
        # One on each node would do.
        return [TrialPlacement(next(iter(choices)), choices)] * len(batch.replicas)
    placements: list[TrialPlacement] = []
    known = batch.queued.fits_but_for_spread  # Good for the first pod only.
    for pod in batch.pods():
        spread = known and not placements and snapshot.filter(TopologySpread).narrow(pod, known & nodes)
        if not (placement := placing.choose(pod, spread or snapshot.fit(pod, nodes).nodes, snapshot)):
            break
        placements.append(placement)
        if len(placements) < len(batch.replicas):
            snapshot.place(pod, placement.node.name)
    return placements


def _shares_by_domain(placements: list[TrialPlacement], key: str | None) -> Iterator[tuple[NodeSet, int]]:
    """For each domain that was used: the nodes that its first pod could choose, and its number of pods."""
    if key is None:
        yield placements[0].choices, len(placements)
        return
    domains = [each.node.labels.get(key) for each in placements]
    for domain, pods in Counter(domains).items():
        choices = placements[domains.index(domain)].choices
        yield choices - choices.labelled(key) if domain is None else choices.labelled(key, [domain]), pods


def _mark_bystanders_of_preemption(queue: list[Batch]) -> None:
    """Victims may be in the queue, their own replacements join it, and they may free spare room."""
    if priorities := [each.queued.pod.spec.priority for each in queue if each.preempts_on]:
        highest = max(priorities)
        for batch in queue:
            spec, related = batch.queued.pod.spec, batch.queued.related
            may_lose = spec.priority < highest or not spec.preempts or bool(related.needs)
            batch.contended |= (batch.placed > 0 and may_lose) or batch.waits_on_other_pods
