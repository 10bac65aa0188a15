"""Adds up one loss: each workload's effect, the requests that find no room, and whom preemption may hurt."""

from collections import Counter

from podspread.policies.drills.report import Effect, Preemption
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.simulation.queued_pods import Batch
from podspread.policies.simulation.stuck import VOLUME_ATTACHED, StuckReason
from podspread.policies.workloads.workload import Replica, Workload, WorkloadIndex

Effects = dict[Workload, Effect]


def at_once(displaced: list[Replica]) -> Effects:
    """The effects before anything is rescheduled."""
    effects: Effects = {}
    disruptions: dict[int, int] = {}  # By the budget's `id`: its hash is slow.
    for each in displaced:
        workload = each.variant.workload
        if (effect := effects.get(workload)) is None:
            effect = effects[workload] = Effect(workload, workload.ready, workload.ready)
        if each.pod.ready_since is not None:
            effect.surviving = effect.recovered = effect.surviving - 1
            for budget in each.variant.budgets:
                disruptions[id(budget)] = disruptions.get(id(budget), 0) + 1
    for each in displaced if disruptions else ():
        for budget in each.variant.budgets:
            if each.pod.ready_since is not None and disruptions[id(budget)] > budget.allowed:
                effects[each.variant.workload].budget = budget.name
    return effects


def add(queue: list[Batch], effects: Effects) -> None:
    for batch in queue:
        if (effect := effects.get(batch.queued.workload)) is None:
            continue  # The loss may not touch a Pending pod's workload.
        why = batch.stuck
        if batch.can_start:
            effect.recovered += batch.placed
            effect.contended |= batch.contended
        else:
            effect.stuck += (VOLUME_ATTACHED,) * batch.placed
            why = VOLUME_ATTACHED if batch.is_unpredictable else why
        if why:
            effect.stuck += (why,) * (len(batch.replicas) - batch.placed)


def lacking(queue: list[Batch], listed: set[Workload]) -> dict[str, int]:
    """The requests of those workloads' pods that find no room."""
    total: Counter[str] = Counter()
    for batch in queue:
        if batch.stuck and batch.stuck.reason is StuckReason.NO_ROOM and batch.queued.workload in listed:
            count = len(batch.replicas) - batch.placed
            total.update({name: amount * count for name, amount in batch.queued.pod.spec.requests.items()})
    return dict(total)


def preemption(
    queue: list[Batch], effects: Effects, index: WorkloadIndex, shown: set[Workload]
) -> Preemption | None:
    """Also marks the effects of the possible victims as contended."""
    if not (preemptors := [(it.queued, it.preempts_on) for it in queue if it.preempts_on]):
        return None
    reach: dict[int, NodeSet] = {}
    for queued, nodes in preemptors:
        reach[queued.pod.spec.priority] = nodes | reach.get(queued.pod.spec.priority, nodes)
    victims: set[Workload] = set()
    for priority, nodes in reach.items():
        running = (each for node in nodes for each in index.on(node.name))
        victims.update(it.variant.workload for it in running if it.pod.spec.priority < priority)
        arriving = (it.queued for it in queue if it.queued.usable & nodes)
        victims.update(it.workload for it in arriving if it.pod.spec.priority < priority)
    for each in victims & effects.keys():
        effects[each].contended = True
    if not (listed := sorted(each.owner for each in victims & shown)):
        return None
    return Preemption(sorted({queued.workload.owner for queued, _ in preemptors}), listed)
