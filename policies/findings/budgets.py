"""The budgets that would block every drain, whatever the order of nodes and however much room there is."""

from collections.abc import Iterator

from podspread.policies import kinds
from podspread.policies.drains import forecast
from podspread.policies.drains.allowance import allowance_of
from podspread.policies.drains.report import NEVER_OPENS, TWO_BUDGETS
from podspread.policies.drains.roll import Replace, Roll
from podspread.policies.eviction.context import Context
from podspread.policies.findings.values import BlocksDrain
from podspread.policies.model import Budget, OwnerRef, Pod
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.pauses import Pause
from podspread.policies.workloads.budgets import budgets_of
from podspread.policies.workloads.declarations import accepted_risk
from podspread.policies.workloads.surges import pods_under
from podspread.policies.workloads.workload import owner_of

_PROGRESS_DEADLINE = 600  # The default of a Deployment's progressDeadlineSeconds.


def blocking_every_drain(context: Context, pause: Pause) -> tuple[BlocksDrain, ...]:
    """`preflight` judges, but drains only the nodes of the pods that are in question."""
    snapshot = context.snapshot
    suspects: dict[tuple[str, str, str], bool] = {}  # With whether it waits for an overdue pod.
    nodes = snapshot.nodes.none()
    for budget in snapshot.stored(kinds.DISRUPTION_BUDGET):
        pause()
        assert isinstance(budget, Budget)
        pods = [it for it in snapshot.pods.matching(budget.namespace, budget.selector) if not it.terminating]
        for reason, is_overdue in _may_block_for(budget, pods, snapshot, context.now):
            suspects[budget.namespace, budget.name, reason] = is_overdue
            nodes |= snapshot.nodes.named(pod.node for pod in pods)
    if not nodes:
        return ()
    found: dict[tuple[OwnerRef, str, str], BlocksDrain] = {}
    for each in forecast(context, Roll(nodes, Replace.SURGE, 1), progress=lambda share: pause()).blocked:
        workload, cause, name = each.replica.variant.workload, each.cause, each.cause.budget or ""
        if (suspect := (each.owner.namespace, name, cause.reason)) not in suspects:
            continue
        # `preflight` hopes that a pod may yet start, however long it has waited.
        is_sure = not each.contended or (suspects[suspect] and not each.replica.pod.phase_pending)
        if is_sure and not workload.is_job and (key := (each.owner, cause.reason, name)) not in found:
            found[key] = BlocksDrain(
                workload=each.owner,
                reason=cause.reason,
                budget=name,
                message=cause.message,
                advice=cause.advice,
                accepted=accepted_risk(each.owner, workload.replicas, snapshot),
            )
    return tuple(found[key] for key in sorted(found))


def _may_block_for(
    budget: Budget, pods: list[Pod], snapshot: Snapshot, now: float
) -> Iterator[tuple[str, bool]]:
    """Each reason, with whether the budget waits for a pod that is overdue."""
    one_of_each = {id(pod.labels): pod for pod in pods}  # Siblings mostly share their labels.
    if any(len(budgets_of(pod, snapshot)) > 1 for pod in one_of_each.values()):
        yield TWO_BUDGETS, False
    allowance = allowance_of(budget, snapshot.nodes.none(), snapshot)
    if allowance.broken:
        yield NEVER_OPENS, False
    elif (short := allowance.desired + 1 - allowance.healthy) > 0:
        coming, overdue = _awaited(pods, snapshot, now)
        opens_when_all_are_ready = allowance.pods > allowance.desired
        if coming < short and not (opens_when_all_are_ready and _is_rolling_out(pods, snapshot, now)):
            yield NEVER_OPENS, overdue > 0


def _awaited(pods: list[Pod], snapshot: Snapshot, now: float) -> tuple[int, int]:
    """Of the replicas that are unready or missing: how many are on their way, and how many are overdue."""
    lately = now - _PROGRESS_DEADLINE
    unready = [pod for pod in pods if pod.ready_since is None]
    coming = sum(pod.created >= lately for pod in unready)
    overdue = len(unready) - coming
    one_of_each = {pod.controller: pod for pod in pods if pod.controller}
    for owner in filter(None, map(snapshot.owner, {owner_of(it, snapshot) for it in one_of_each.values()})):
        own = pods_under(owner.ref, snapshot)  # The budget may select only some.
        missing = max(0, owner.replicas - sum(not pod.terminating for pod in own))
        if any((pod.down_at if pod.terminating else pod.created) >= lately for pod in own):
            coming += missing
        else:
            overdue += missing
    return coming, overdue


def _is_rolling_out(pods: list[Pod], snapshot: Snapshot, now: float) -> bool:
    """A rollout that has stopped making pods may never end, so it excuses nothing."""
    if now - max(pod.created for pod in pods) > _PROGRESS_DEADLINE:
        return False
    one_of_each = {pod.controller: pod for pod in pods if pod.controller}
    owners = filter(None, map(snapshot.owner, one_of_each))
    has_two_revisions = len({owner_of(pod, snapshot) for pod in one_of_each.values()}) < len(one_of_each)
    return has_two_revisions or any(each.revision != each.current_revision for each in owners)
