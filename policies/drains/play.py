"""Drains one budget's pods node by node, with no other evicted pod in their way. What hangs here is real."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from podspread.policies.drains import causes
from podspread.policies.drains.evictions import Evictions
from podspread.policies.drains.own_place import required_spread
from podspread.policies.drains.prospects import Prospects
from podspread.policies.drains.roll import Replace, cordoned, may_land_on_a_cordoned_node
from podspread.policies.drains.room import wide_keys_apart
from podspread.policies.model import NodeSet, Pod
from podspread.policies.simulation.replacement import name_after
from podspread.policies.simulation.replicas import Replica
from podspread.policies.simulation.scheduling import placing
from podspread.policies.simulation.scheduling.batches import Batch
from podspread.policies.simulation.stuck import Stuck


class Hang(NamedTuple):
    refused: Replica
    why: Stuck  # What keeps the replacement of an earlier pod from opening the budget.


class Play:
    """Use it within `Evictions.done`. `replicas` are Ready, and `allowed` of them may be gone at once."""

    def __init__(self, replicas: list[Replica], allowed: int, evictions: Evictions, prospects: Prospects):
        self._replicas, self._allowed = replicas, allowed
        self._evictions, self._prospects = evictions, prospects
        self._roll, self._snapshot = evictions.roll, evictions.snapshot

    def hangs(self) -> list[Hang]:
        """The first refusal on each node that hangs, when nodes are drained in order of name."""
        if self._roll.replace is Replace.IN_PLACE:
            return [
                hang for replicas in _by_node(self._replicas) for hang in self._until_it_is_back(replicas)
            ]
        if batch := self._only_batch(self._replicas):
            return self._placing(batch, self._replicas, self._roll.nodes)
        stuck = {each: why for each in self._replicas if (why := self._never(each))}
        return self._counting(self._replicas, stuck)

    def _until_it_is_back(self, replicas: list[Replica]) -> list[Hang]:
        """Earlier drains can only add to a node's pods, so each node is played as if it came first."""
        if len(replicas) <= self._allowed:
            return []
        snapshot = self._snapshot
        away = snapshot.nodes.named([replicas[0].pod.node])
        with snapshot.with_changed(map(cordoned, list(away))):
            if batch := self._only_batch(replicas):
                return self._placing(batch, replicas, away)
            stuck = {it: why for it in replicas if (why := self._never(it) or self._only_there(it, away))}
            return self._counting(replicas, stuck)

    def _never(self, replica: Replica) -> Stuck | None:
        return self._prospects[self._evictions.batch_of(replica)].never

    def _only_there(self, replica: Replica, away: NodeSet) -> Stuck | None:
        batch = self._evictions.batch_of(replica)
        pod, prospect = batch.queued.pod, self._prospects[batch]
        if prospect.doubt or prospect.nodes - away or self._has_a_way_out(pod, away):
            return None
        return causes.why_pending(pod, away, self._snapshot)

    def _has_a_way_out(self, pod: Pod, away: NodeSet) -> bool:
        return may_land_on_a_cordoned_node(pod) or self._prospects.may_get_room_by_preempting(pod, away)

    def _counting(self, replicas: list[Replica], stuck: dict[Replica, Stuck]) -> list[Hang]:
        """Takes every other replacement to start. Some order works unless more are stuck than allowed."""
        if len(stuck) <= self._allowed:
            return []
        hangs: list[Hang] = []
        down: list[Stuck] = []
        for here in _by_node(replicas):
            for each in sorted(here, key=stuck.__contains__):
                if len(down) == self._allowed:
                    hangs.append(Hang(each, down[0]))
                    break
                if each in stuck:
                    down.append(stuck[each])
        return hangs

    def _only_batch(self, replicas: list[Replica]) -> Batch | None:
        """Their batch, if as many of its pods get a node whichever are evicted first and wherever they go."""
        batch = self._evictions.batch_of(replicas[0])
        queued, prospect = batch.queued, self._prospects[batch]
        if (
            self._roll.replace is Replace.SURGE  # A successor has the room that the old node had.
            or prospect.never
            or prospect.doubt
            or queued.admission
            # A node is tainted a moment after its cordon, and until then its domain counts for minDomains.
            or any(each.honors_taints and each.min_domains > 1 for each in required_spread(queued.pod))
            or len(batch.replicas) != len(self._replicas)
            or any(self._evictions.batch_of(each) is not batch for each in self._replicas)
            or any(it is not queued.workload and it in self._evictions.of for it, _ in queued.related.counts)
            or len(self._evictions.of[queued.workload]) != len(batch.replicas)
        ):
            return None
        keys = {*wide_keys_apart(batch), *(each.topology_key for each in required_spread(queued.pod))}
        places = {self._snapshot.domain_of(each.pod, key) for each in replicas for key in keys}
        return batch if len(keys) <= 1 and len(places) <= 1 else None

    def _placing(self, batch: Batch, replicas: list[Replica], away: NodeSet) -> list[Hang]:
        hangs: list[Hang] = []
        new, waiting = (replace(batch.queued.pod, name=name_after(it.pod)) for it in replicas), 0
        with self._snapshot.fork() as trial:
            for each in self._replicas:
                trial.place(each.pod)
            pod = next(new)
            for here in _by_node(replicas):
                for each in here:
                    if waiting == self._allowed:
                        if self._has_a_way_out(pod, away):
                            return []
                        hangs.append(
                            Hang(each, hangs[0].why if hangs else causes.why_pending(pod, away, trial))
                        )
                        break
                    trial.remove(each.pod)
                    waiting += 1
                    while waiting and placing.place(pod, trial.fit(pod, trial.nodes - away).nodes, trial):
                        pod, waiting = next(new, pod), waiting - 1
        return hangs


def _by_node(replicas: list[Replica]) -> Iterator[list[Replica]]:
    return (list(here) for _, here in groupby(replicas, lambda each: each.pod.node))
