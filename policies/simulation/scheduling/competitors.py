"""Whether the other pods in the scheduler's queue could take the nodes that a batch needs.

We model no scoring, so any order and any feasible node is taken to be possible. Each test here errs towards
"they could".
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

import msgspec

from podspread.policies import names
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.scheduler.filters.resources import needs_of
from podspread.policies.scheduler.filters.volumes import AttachLimits
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.selection.siblings import is_about_siblings
from podspread.policies.simulation.scheduling.batches import Batch
from podspread.policies.simulation.scheduling.headroom import Demand, Headroom
from podspread.policies.simulation.scheduling.slots import Amounts, Slots
from podspread.policies.workloads.workload import Workload

ANY_PRIORITY = -(2**31)

_MOST_DISKS_TRIED = 32
_MOST_NODES_COUNTED = 16
_TRIES = 1200  # Shared by the nodes, as a drill loses each of them.


class _Size(msgspec.Struct, frozen=True, gc=False):
    """What decides whose room a pod can take."""

    usable: NodeSet
    priority: int
    needs: tuple[tuple[str, int], ...]


class _Question(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """All that counting room knows of a batch. In a large loss, thousands of batches ask the same."""

    size: _Size
    competing: int  # So many of the competitors are its own pods.
    one_to_a_node: bool
    nodes: NodeSet
    count: int  # So many of its pods need a place among the nodes.
    priority: int  # Competitors of a lower one do not count.
    closed: int  # So many of the nodes may be ruled out by other means than taking their room.
    may_search: bool


class Competitors:
    """`counts` says how many pods of each batch may get a node."""

    def __init__(self, counts: Mapping[Batch, int], headroom: Headroom, snapshot: Snapshot) -> None:
        self._counts, self._headroom, self._snapshot = counts, headroom, snapshot
        self._answers: dict[_Question, bool] = {}
        self._total = sum(counts.values())
        self._batches: defaultdict[Workload, list[Batch]] = defaultdict(list)
        self._repelled_by: defaultdict[Workload, list[tuple[Batch, str]]] = defaultdict(list)
        self._with_ports: defaultdict[int, list[Batch]] = defaultdict(list)
        batches = [batch for batch, count in counts.items() if count]
        for batch in batches:
            queued = batch.queued
            self._batches[queued.workload].append(batch)
            for workload, key in queued.related.repels:
                self._repelled_by[workload].append((batch, key))
            for port in queued.pod.spec.host_ports:
                self._with_ports[port.port].append(batch)
        self._with_disks = [each for each in batches if _has_disks(each.queued.pod)]
        self._with_devices = [each for each in batches if each.queued.pod.device_claims]

    @cached_property
    def _demands(self) -> dict[tuple[NodeSet, int], Demand]:
        """By the nodes that the pods may use, and their priority."""
        demands: defaultdict[tuple[NodeSet, int], Demand] = defaultdict(Demand)
        for batch, count in self._counts.items():
            if count:
                pod = batch.queued.pod
                demands[batch.queued.usable, pod.spec.priority].add(needs_of(pod), count)
        return demands

    @cached_property
    def _sizes(self) -> Counter[_Size]:
        sizes: Counter[_Size] = Counter()
        for batch, count in self._counts.items():
            sizes[_size_of(batch)] += count
        return sizes

    @cached_property
    def _disk_users(self) -> Counter[NodeSet]:
        """How many pods have disks, by the nodes that they may use."""
        users: Counter[NodeSet] = Counter()
        for batch in self._with_disks:
            users[batch.queued.usable] += self._counts[batch]
        return users

    def may_help(self, batch: Batch) -> bool:
        """Whether another pod could open a node to it: as its partner, or by filling an emptier domain."""
        related = batch.queued.related
        workloads = (*related.needs, *(workload for workload, _ in related.counts))
        return any(other is not batch for each in workloads for other in self._batches.get(each, ()))

    def may_close_domains(self, batch: Batch) -> bool:
        """Whether one competitor could rule out more nodes than the one that it lands on."""
        if batch.queued.pod.device_claims and len(self._with_devices) > 1:
            return True  # A pool of devices may serve many nodes.
        return any(key != names.HOSTNAME for _, key in self._in_conflict_with(batch))

    def leave_room(
        self,
        batch: Batch,
        nodes: NodeSet,
        count: int,
        *,
        priority: int = ANY_PRIORITY,
        seen_to_fit: bool = False,
        away: int | None = None,
    ) -> bool:
        """Whether `count` of its pods surely fit on these nodes, on each of which one fits now.

        Only competitors of at least that priority count. `seen_to_fit`: they do fit without competitors.
        With `away`, any so many of the nodes may be cordoned, so that no trial could have shown that.
        """
        # Each pod can close one node and fill another, at most.
        if len(nodes) - (away or 0) > 2 * (self._total + count):
            return True
        if seen_to_fit and self._pods_for(nodes, priority) == self._counts[batch]:
            return True
        question = _Question(
            size=_size_of(batch),
            competing=self._counts[batch],
            one_to_a_node=one_to_a_node(batch.queued.pod),
            nodes=nodes,
            count=count,
            priority=priority,
            closed=self._nodes_closed(batch, nodes) + (away or 0),
            may_search=(seen_to_fit or away is not None) and len(nodes) <= _MOST_NODES_COUNTED,
        )
        if (answer := self._answers.get(question)) is None:
            answer = self._leave_enough(question) or (question.may_search and self._leave_slots(question))
            self._answers[question] = answer
        return answer

    def _demands_on(self, nodes: NodeSet, priority: int) -> list[Demand]:
        return [
            demand
            for (usable, their_priority), demand in self._demands.items()
            if their_priority >= priority and usable.bits & nodes.bits
        ]

    def _pods_for(self, nodes: NodeSet, priority: int) -> int:
        return sum([each.total["pods"] for each in self._demands_on(nodes, priority)])

    def _leave_enough(self, asked: _Question) -> bool:
        nodes, needs, closed, demand = asked.nodes, dict(asked.size.needs), asked.closed, Demand()
        for theirs in self._demands_on(nodes, asked.priority):
            demand.include(theirs)
        demand.add(needs, -asked.competing)
        if asked.one_to_a_node:
            closed += asked.count - 1
        else:
            demand.add(needs, asked.count - 1)
        among = self._headroom.with_room(needs, asked.size.usable) | nodes
        return not self._headroom.may_fill(len(nodes) - closed, nodes, among, needs, demand)

    def _leave_slots(self, asked: _Question) -> bool:
        nodes, own = asked.nodes, asked.size
        needs = {name: amount for name, amount in own.needs if amount}
        others: Counter[Amounts] = Counter()
        for size, pods in self._sizes.items():
            if size.priority >= asked.priority and size.usable & nodes:
                theirs = dict(size.needs)
                others[tuple(theirs.get(name, 0) for name in needs)] += pods
        others[tuple(needs.values())] -= asked.competing if own.usable & nodes else 0
        slots = Slots(
            need=tuple(needs.values()),
            wanted=asked.count,
            most_on_a_node=1 if asked.one_to_a_node else asked.count,
            closed=asked.closed,
            tries=_TRIES // len(self._snapshot.nodes),
        )
        return slots.surely_remain([self._headroom.free(node, needs) for node in nodes], list(others.items()))

    def _in_conflict_with(self, batch: Batch) -> Iterator[tuple[Batch, str]]:
        queued = batch.queued
        for workload, key in (*queued.related.repels, *queued.related.counts):
            yield from ((other, key) for other in self._batches.get(workload, ()) if other is not batch)
        yield from (each for each in self._repelled_by.get(queued.workload, ()) if each[0] is not batch)

    def _nodes_closed(self, batch: Batch, nodes: NodeSet) -> int:
        """How many of the nodes the competitors could rule out by other means than taking their room."""
        pod = batch.queued.pod
        others = {other for other, _ in self._in_conflict_with(batch)}
        others.update(other for port in pod.spec.host_ports for other in self._with_ports[port.port])
        closed = 0
        if _has_disks(pod) and self._may_reach_attach_limit(batch, nodes):
            others = {each for each in others if not _has_disks(each.queued.pod)}
            closed = sum(count for usable, count in self._disk_users.items() if usable & nodes)
            closed -= self._counts[batch] if batch.queued.usable & nodes else 0
        return closed + sum(self._counts[it] for it in others if it is not batch and it.queued.usable & nodes)

    def _may_reach_attach_limit(self, batch: Batch, nodes: NodeSet) -> bool:
        if max(len(self._with_disks), len(nodes)) > _MOST_DISKS_TRIED:
            return True
        return not all(self._attaches_after_all_others(batch, node) for node in nodes)

    def _attaches_after_all_others(self, batch: Batch, node: Node) -> bool:
        with self._snapshot.fork() as trial:
            for other in self._with_disks:
                if other is not batch:
                    trial.place(next(other.pods()), node.name)
            return bool(trial.filter(AttachLimits).narrow(batch.queued.pod, trial.nodes.named([node.name])))


def _size_of(batch: Batch) -> _Size:
    queued = batch.queued
    return _Size(queued.usable, queued.pod.spec.priority, tuple(needs_of(queued.pod).items()))


def one_to_a_node(pod: Pod) -> bool:
    """Whether a sibling may rule out its node by other means than taking room."""
    spec = pod.spec
    keys = [it.topology_key for it in spec.anti_affinity if it.required and is_about_siblings(it, pod)]
    keys += [it.topology_key for it in spec.constraints if it.required and it.selects(pod.labels)]
    return bool(spec.host_ports or pod.device_claims) or names.HOSTNAME in keys


def _has_disks(pod: Pod) -> bool:
    return bool(pod.volumes.claims or pod.volumes.ephemeral)
