"""Whether a budget that allows a disruption now surely does so again, until its last pod has gone."""

from collections import Counter
from collections.abc import Mapping

from podspread.policies import names
from podspread.policies.drains import causes
from podspread.policies.drains.evictions import Evictions
from podspread.policies.drains.own_place import required_spread
from podspread.policies.drains.prospects import Prospects
from podspread.policies.drains.roll import Replace
from podspread.policies.errors import CannotPredict
from podspread.policies.model import STATEFUL_SET, NodeSet
from podspread.policies.model.decoding.decode import read_template
from podspread.policies.simulation.replicas import Replica
from podspread.policies.simulation.scheduling.batches import Batch
from podspread.policies.simulation.stuck import Stuck
from podspread.policies.workloads.workload import Workload

_ADDED_BY_STATEFUL_SETS = names.STATEFUL_ORDINALS | {names.STATEFUL_REVISION}


class OpenBudgets:
    """`refused` has the batches whose pods a webhook may never admit."""

    def __init__(self, evictions: Evictions, prospects: Prospects, refused: Mapping[Batch, Stuck]) -> None:
        self._evictions, self._prospects, self._refused = evictions, prospects, refused
        self._roll, self._snapshot = evictions.roll, evictions.snapshot

    def doubt(self, guarded: list[Replica], allowed: int) -> Stuck | None:
        """Why `allowed` replacements may be stuck while a pod is yet to go. None proves that all go."""
        batches = Counter(map(self._evictions.batch_of, guarded))
        workloads = list(dict.fromkeys(each.queued.workload for each in batches))
        if self._prospects.may_preempt and any(map(self._may_lose_a_pod, workloads)):
            return causes.PREEMPTED
        if len(guarded) <= allowed:
            return None
        if any(self._may_leave_its_budget(each.replicas[0]) for each in batches):
            return causes.NOT_SELECTED
        waiting = {each: why for each in batches if (why := self._may_wait(each))}
        for workload in filter(self._may_wait_in_order, workloads):
            waiting = (
                waiting | {it: causes.IN_ORDER for it in batches if it.queued.workload is workload} | waiting
            )
        if sum(batches[each] for each in waiting) < allowed or self._outlasts_the_wait(batches, allowed):
            return None
        return next(iter(waiting.values()))

    def _may_leave_its_budget(self, replica: Replica) -> bool:
        """Whether the budget selects it by a label that someone other than its owner has put on it."""
        pod = replica.pod
        owner = self._snapshot.owner(pod.controller) if pod.controller else None
        try:
            template = read_template(owner.template).labels if owner else pod.labels
        except CannotPredict:  # Simulating the replacement reports it.
            return False
        labels = {**{key: pod.labels[key] for key in _ADDED_BY_STATEFUL_SETS & pod.labels.keys()}, **template}
        return not all(each.selector and each.selector.matches(labels) for each in replica.variant.budgets)

    def _may_lose_a_pod(self, workload: Workload) -> bool:
        """By preemption. Such a pod is replaced like one that is evicted."""

        def comes_back(replica: Replica) -> bool:
            batch = self._evictions.batch_of(replica) if replica.pod.node in self._roll.nodes else None
            return batch is not None and self._prospects.has_room(batch)

        replicas = [] if workload.is_daemon else self._evictions.index.of(workload)
        return any(self._prospects.may_be_preempted(each) and not comes_back(each) for each in replicas)

    def _may_wait(self, batch: Batch) -> Stuck | None:
        prospect = self._prospects[batch]
        if why := prospect.never or self._refused.get(batch) or prospect.doubt:
            return why
        return None if self._prospects.is_placed_at_once(batch) else causes.may_find_no_node(batch.queued.pod)

    def _may_wait_in_order(self, workload: Workload) -> bool:
        if not self._is_ordered(workload):
            return False
        batches = map(self._evictions.batch_of, self._evictions.of[workload])
        return workload.ready < len(workload.replicas) or any(map(self._may_wait, batches))

    def _is_ordered(self, workload: Workload) -> bool:
        owner = self._snapshot.owner(workload.owner) if workload.owner.kind == STATEFUL_SET else None
        return owner is not None and owner.ordered

    def _outlasts_the_wait(self, batches: Counter[Batch], allowed: int) -> bool:
        """Whether no pod is left to evict by the time that so many replacements are waiting."""
        workloads = {each.queued.workload for each in batches}
        ordered = list(filter(self._is_ordered, workloads))
        if any(it in self._refused for it in batches) or any(it.ready < len(it.replicas) for it in ordered):
            return False
        match self._roll.replace:
            case Replace.NONE:  # The last ones may stay Pending.
                [(batch, count), *others] = batches.items()
                is_alone = not (others or ordered) and count == len(batch.replicas)
                return is_alone and self._prospects.has_room_for(batch, count - allowed)
            case Replace.IN_PLACE if all(self._prospects[each].has_own_place for each in batches):
                # They wait only until their node is back.
                by_workload = ([it for it in batches if it.queued.workload is each] for each in workloads)
                return sum(map(self._most_on_a_node, by_workload)) <= allowed
        return False

    def _most_on_a_node(self, batches: list[Batch]) -> int:
        """Of one workload's pods, each of which has its own place."""
        sharing: Counter[NodeSet] = Counter()
        for each in batches:
            sharing[self._prospects[each].nodes] += len(each.replicas)
        by_reach = max(sum(count for other, count in sharing.items() if nodes & other) for nodes in sharing)
        if len({each.queued.pod.controller for each in batches}) > 1:  # A rule may count one revision only.
            return by_reach
        return min(by_reach, max(map(self._most_by_its_rules, batches)))

    def _most_by_its_rules(self, batch: Batch) -> int:
        pod, workload = batch.queued.pod, batch.queued.workload
        repels_itself = any(each is workload for each, _ in batch.queued.related.repels) and any(
            term.required and term.resolved(pod.labels).selects(pod.labels) for term in pod.spec.anti_affinity
        )
        if pod.spec.host_ports or repels_itself:
            return 1
        most = replicas = len(workload.replicas)
        for rule in required_spread(pod):
            if rule.topology_key == names.HOSTNAME:
                most = min(most, rule.max_skew)
            elif domains := len(self._prospects[batch].nodes.domains(rule.topology_key)):
                most = min(most, -(-replicas // domains))
        return most
