"""Adds up one loss: each workload's outcome, the requests that find no room, and whom preemption may hurt."""

from collections import Counter

from podspread.policies.drills.report import Outcome, Preemption
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.simulation.queued_pods import Batch
from podspread.policies.simulation.stuck import VOLUME_ATTACHED, StuckReason
from podspread.policies.workloads.workload import Replica, Workload, WorkloadIndex

Outcomes = dict[Workload, Outcome]


def at_once(displaced: list[Replica]) -> Outcomes:
    """The outcomes before anything is rescheduled."""
    outcomes: Outcomes = {}
    disruptions: dict[int, int] = {}  # By the budget's `id`: its hash is slow.
    for each in displaced:
        workload = each.variant.workload
        if (outcome := outcomes.get(workload)) is None:
            outcome = outcomes[workload] = Outcome(workload, workload.ready, workload.ready)
        if each.pod.ready_since is not None:
            outcome.surviving = outcome.recovered = outcome.surviving - 1
            for budget in each.variant.budgets:
                disruptions[id(budget)] = disruptions.get(id(budget), 0) + 1
    for each in displaced if disruptions else ():
        for budget in each.variant.budgets:
            if each.pod.ready_since is not None and disruptions[id(budget)] > budget.allowed:
                outcomes[each.variant.workload].budget = budget.name
    return outcomes


def add(queue: list[Batch], outcomes: Outcomes) -> None:
    for batch in queue:
        if (outcome := outcomes.get(batch.queued.workload)) is None:
            continue  # The loss may not touch a Pending pod's workload.
        why = batch.stuck
        if batch.can_start:
            outcome.recovered += batch.placed
            outcome.contended |= batch.contended
        else:
            outcome.stuck += (VOLUME_ATTACHED,) * batch.placed
            why = VOLUME_ATTACHED if batch.is_unpredictable else why
        if why:
            outcome.stuck += (why,) * (len(batch.replicas) - batch.placed)


def lacking(queue: list[Batch], listed: set[Workload]) -> dict[str, int]:
    """The requests of those workloads' pods that find no room."""
    total: Counter[str] = Counter()
    for batch in queue:
        if batch.stuck and batch.stuck.reason is StuckReason.NO_ROOM and batch.queued.workload in listed:
            count = len(batch.replicas) - batch.placed
            total.update({name: amount * count for name, amount in batch.queued.pod.spec.requests.items()})
    return dict(total)


def preemption(
    queue: list[Batch], outcomes: Outcomes, index: WorkloadIndex, shown: set[Workload]
) -> Preemption | None:
    """Also marks the outcomes of the possible victims as contended."""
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
    for each in victims & outcomes.keys():
        outcomes[each].contended = True
    if not (listed := sorted(each.owner for each in victims & shown)):
        return None
    return Preemption(sorted({queued.workload.owner for queued, _ in preemptors}), listed)
