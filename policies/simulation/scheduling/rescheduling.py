"""What becomes of the scheduler's queue after a loss, and which of its figures are sure.

Each step takes only the batches that the one before left in doubt:

1. `in_doubt` proves from the cluster as it is that most batches fit, and changes nothing.
2. `reschedule` places each other batch by itself, and asks whether other pods could change its count.
3. If they could for any batch, it places the whole queue together, to give those a figure.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

from podspread.policies import names
from podspread.policies.errors import CannotPredict
from podspread.policies.model import Pod
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation import preemption, stuck
from podspread.policies.simulation.scheduling import own_rules, placing
from podspread.policies.simulation.scheduling.batches import Batch, QueuedPod, may_land_on_lost_nodes
from podspread.policies.simulation.scheduling.competitors import ANY_PRIORITY, Competitors
from podspread.policies.simulation.scheduling.headroom import Headroom
from podspread.policies.simulation.scheduling.placing import Placement

Progress = Callable[[float], None]  # The share that is done.
_Shares = list[tuple[NodeSet, int]]  # So many pods need a place among these nodes.


class Scheduler:
    """Create it while the snapshot shows no loss."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._nodes, self._headroom = snapshot, snapshot.nodes, Headroom(snapshot)
        self._lowest_priority = min((pod.spec.priority for pod in snapshot.pods), default=0)

    def in_doubt(self, queue: list[Batch], lost: NodeSet) -> list[Batch]:
        """Counts as placed the batches that surely fit, and returns the others."""
        # A pod can take at most one node from another, unless its anti-affinity has a wider key.
        enough = len(lost) + sum(len(each.replicas) for each in queue)
        repelled = {it for each in queue for it, key in each.queued.related.repels if key != names.HOSTNAME}
        doubtful, everyone = [], None
        for batch in queue:
            fits = None if batch.queued.workload in repelled else batch.queued.fits
            if fits and len(fits) < enough:
                everyone = everyone or self._competitors({each: len(each.replicas) for each in queue})
                fits = fits if self._has_ample_room(batch, fits - lost, everyone) else None
            if fits:
                batch.placed = len(batch.replicas)
            else:
                doubtful.append(batch)
        return doubtful

    def reschedule(
        self, queue: list[Batch], doubtful: list[Batch], lost: NodeSet, progress: Progress
    ) -> None:
        """Fills in the doubtful batches. The snapshot must show the loss."""
        everyone = self._competitors({each: len(each.replicas) for each in queue})
        shares: dict[Batch, _Shares] = {}
        for number, batch in enumerate(doubtful):
            progress(number / len(doubtful) / 2)
            with batch.predicting():
                shares[batch] = self._try_alone(batch, everyone, lost)
        rest = self._competitors({it: len(it.replicas) if it.contended else it.placed for it in queue})
        for batch in filter(shares.get, doubtful):
            with batch.predicting():
                self._check_room(batch, shares[batch], rest, lost)
        _mark_bystanders_of_preemption(queue)
        if self._snapshot.has_plugins or any(each.competes for each in doubtful):
            self._place_together(queue, lost, lambda share: progress((1 + share) / 2))

    def _competitors(self, counts: dict[Batch, int]) -> Competitors:
        return Competitors(counts, self._headroom, self._snapshot)

    def _has_ample_room(self, batch: Batch, nodes: NodeSet, competitors: Competitors) -> bool:
        among = self._with_room_for(batch)
        return bool(nodes) and competitors.leave_room(batch, nodes, len(batch.replicas), among=among)

    def _with_room_for(self, batch: Batch) -> NodeSet:
        return self._snapshot.filter(Resources).narrow(batch.queued.pod, batch.queued.usable)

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
        return list(_shares_by_domain(placements, min(keys, default=None)))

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
            batch.stuck = stuck.why_pending(batch.queued.pod, batch.left_over, left, lost, self._snapshot)

    def _check_room(self, batch: Batch, shares: _Shares, competitors: Competitors, lost: NodeSet) -> None:
        pod, among = batch.queued.pod, self._with_room_for(batch)

        def is_sure(priority: int) -> bool:
            test = partial(competitors.leave_room, batch, priority=priority, seen_to_fit=True)
            return all(test(*share, among=among | share[0]) or test(*share) for share in shares)

        closed = competitors.may_close_domains(batch)
        if not closed and is_sure(ANY_PRIORITY):
            return
        if self._outranks_some(batch.queued):
            batch.preempts_on = preemption.candidates(pod, self._nodes - lost, self._snapshot)
        batch.competes = True
        batch.contended |= closed or not (batch.preempts_on and is_sure(pod.spec.priority))

    def _outranks_some(self, queued: QueuedPod) -> bool:
        return queued.pod.spec.preempts and queued.pod.spec.priority > self._lowest_priority

    def _place_together(self, queue: list[Batch], lost: NodeSet, progress: Progress) -> None:
        snapshot, left = self._snapshot, self._nodes - lost
        pods = placing.in_queue_order(
            (it, pod) for it in queue if not it.is_unpredictable for pod in it.pods()
        )
        if snapshot.has_plugins:
            # What a plugin's pods compete for is unknown, so try the opposite order too.
            with snapshot.fork():
                backwards = _play(pods[::-1], left, snapshot, lambda share: None)
            for batch in queue:
                batch.contended |= backwards[batch] != batch.placed
        with snapshot.fork():
            placed = _play(pods, left, snapshot, progress)
            for batch in queue:
                batch.contended |= placed[batch] != batch.placed
                if batch.contended and not batch.is_unpredictable:
                    with batch.predicting():
                        self._record(batch, placed[batch], lost)


def _place_alone(batch: Batch, nodes: NodeSet, snapshot: Snapshot) -> list[Placement]:
    """As many of its pods as fit. They are in the snapshot if some are left over. Raises CannotPredict."""
    if batch.queued.fits and len(choices := batch.queued.fits & nodes) >= len(batch.replicas):
        return [Placement(next(iter(choices)), choices)] * len(batch.replicas)  # One on each node would do.
    placements = []
    for pod in batch.pods():
        if not (placement := placing.choose(pod, snapshot.fit(pod, nodes).nodes, snapshot)):
            break
        placements.append(placement)
        if len(placements) < len(batch.replicas):
            snapshot.place(pod, placement.node.name)
    return placements


def _shares_by_domain(placements: list[Placement], key: str | None) -> Iterator[tuple[NodeSet, int]]:
    """For each domain that was used: the nodes that its first pod could choose, and its number of pods."""
    if key is None:
        yield placements[0].choices, len(placements)
        return
    domains = [each.node.labels.get(key) for each in placements]
    for domain, pods in Counter(domains).items():
        choices = placements[domains.index(domain)].choices
        yield choices - choices.labelled(key) if domain is None else choices.labelled(key, [domain]), pods


def _play(
    pods: list[tuple[Batch, Pod]], nodes: NodeSet, snapshot: Snapshot, progress: Progress
) -> Counter[Batch]:
    """Places the pods, and says how many of each batch got a node."""
    placed: Counter[Batch] = Counter()
    preemptor, numbers = preemption.Preemptor(snapshot), count(1)

    def attempt(batch: Batch, pod: Pod) -> bool:
        with batch.predicting():
            if placing.place(pod, snapshot.fit(pod, nodes).nodes, snapshot) or (
                batch.preempts_on and preemptor.place(pod, batch.preempts_on)
            ):
                placed[batch] += 1
                progress(next(numbers) / len(pods))
                return True
        return False

    placing.run_queue(pods, attempt, retry_all=snapshot.has_plugins or any(it.preempts_on for it, _ in pods))
    return placed


def _mark_bystanders_of_preemption(queue: list[Batch]) -> None:
    """Victims may be in the queue, their own replacements join it, and they may free spare room."""
    if priorities := [each.queued.pod.spec.priority for each in queue if each.preempts_on]:
        highest = max(priorities)
        for batch in queue:
            spec, related = batch.queued.pod.spec, batch.queued.related
            may_lose = spec.priority < highest or not spec.preempts or bool(related.needs)
            batch.contended |= (batch.placed > 0 and may_lose) or batch.waits_on_other_pods
