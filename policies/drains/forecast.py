"""Runs a preflight: finds what is sure of each replacement, and judges the budgets and the workloads."""

from collections.abc import Callable, Iterator

from podspread.policies import kinds
from podspread.policies.drains import remarks
from podspread.policies.drains.allowance import has_spec
from podspread.policies.drains.availability import dips
from podspread.policies.drains.budgets import BudgetJudge, under_two_budgets
from podspread.policies.drains.evacuation import Evacuation
from podspread.policies.drains.evictions import Evictions
from podspread.policies.drains.lingering import lingering
from podspread.policies.drains.prospects import Prospects
from podspread.policies.drains.report import Dip, Preflight, Remark
from podspread.policies.drains.roll import Replace, Roll
from podspread.policies.drains.webhooks import WebhookRisks
from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.eviction.context import Context
from podspread.policies.model import NodeSet, OwnerRef
from podspread.policies.model.nodes.node_set import is_cordoned
from podspread.policies.reasons import listed
from podspread.policies.simulation.controllers.deleted_nodes import replace_pods_of_deleted_nodes
from podspread.policies.simulation.pending import PendingPods
from podspread.policies.simulation.scheduling.playing import Progress
from podspread.policies.workloads.peers import find_peers


def forecast(
    context: Context, roll: Roll, *, namespace: str | None = None, progress: Progress = lambda share: None
) -> Preflight:
    """Other namespaces than `namespace` still compete for room. The snapshot is left as it was."""
    snapshot = context.snapshot
    closed = roll.nodes if roll.replace is Replace.NONE else roll.nodes.having(is_cordoned)
    with snapshot.fork():
        replace_pods_of_deleted_nodes(context)
        PendingPods(snapshot).settle()
        with snapshot.with_changed(roll.as_replacements_find_them()):
            try:
                evictions = Evictions(roll, context, _part(progress, 0, 0.4))
                return _judged(evictions, context, closed, namespace, progress)
            except CannotPredict as error:  # Such as a Service that is unreadable.
                raise InputError(str(error)) from None


def _judged(
    evictions: Evictions, context: Context, closed: NodeSet, namespace: str | None, progress: Progress
) -> Preflight:
    def is_shown(owner: OwnerRef) -> bool:
        return namespace in (None, owner.namespace)

    def shown(found: list[Remark]) -> list[Remark]:
        return [each for each in found if is_shown(each.owner)]

    roll, snapshot = evictions.roll, context.snapshot
    replicas = [each for each in evictions.replicas if is_shown(each.variant.workload.owner)]
    peers = find_peers(evictions.index.workloads.values(), snapshot)
    webhooks, flags, prospects = WebhookRisks(evictions), remarks.flags(evictions), Prospects(evictions)
    blocked = [*under_two_budgets(replicas), *lingering(evictions, namespace, context.now)]
    with prospects.on_emptied_nodes(closed, _part(progress, 0.5, 0.75)):
        staying_down = webhooks.that_may_stay_down(prospects)
        blocked += webhooks.refused_drains(replicas, staying_down)
        refused = webhooks.refused_replacements(staying_down)
        judge = BudgetJudge(evictions, prospects, Evacuation(evictions, context), refused)
        for number, allowance in enumerate(evictions.allowances.values()):
            _part(progress, 0.75, 0.95)(number / len(evictions.allowances))
            if namespace in (None, allowance.budget.namespace):
                blocked += judge.blocks(allowance)
        hit = dict.fromkeys(peers[it] for it in evictions.of if is_shown(it.owner) and not it.is_daemon)
        return Preflight(
            nodes=[node.name for node in roll.nodes],
            replace=roll.replace,
            at_once=roll.at_once,
            namespace=namespace,
            blocked=blocked,
            dips=sorted((it for each in hit for it in dips(each, evictions, prospects)), key=Dip.urgency),
            evacuated=sorted({each.owner for each in judge.evacuated}),
            flags=shown(flags),
            autoscaler_holds=shown(remarks.autoscaler_holds(evictions, context.now)),
            stacked=shown(sorted(remarks.stacked(evictions, prospects))),
            knows_budgets=snapshot.knows(kinds.DISRUPTION_BUDGET),
            warnings=list(_warnings(evictions, prospects, webhooks, namespace)),
        )


def _part(progress: Progress, start: float, end: float) -> Callable[[float], None]:
    return lambda share: progress(start + share * (end - start))


def _warnings(
    evictions: Evictions, prospects: Prospects, risks: WebhookRisks, namespace: str | None
) -> Iterator[str]:
    if namespace:
        yield f"only the pods of namespace {namespace} are judged, so a drain may still hang on others"
    if not evictions.snapshot.knows(kinds.DISRUPTION_BUDGET):
        yield "the cluster's PodDisruptionBudgets are unknown, so no drain can be said to finish"
    if bare := [f"{each.namespace}/{each.name}" for each in evictions.allowances if not has_spec(each)]:
        yield (
            "these PodDisruptionBudgets have neither minAvailable nor maxUnavailable, as in an old dump, so "
            f"they are judged by their status: {listed(bare, most=3)}"
        )
    if preemptors := {str(each.queued.workload.owner) for each in prospects.may_preempt}:
        yield f"these may preempt other pods for room, which no budget stops: {listed(preemptors, most=3)}"
    if deadlocking := risks.deadlocking():
        yield (
            "no budget keeps a pod behind these webhooks, and without one they refuse their own new pods for "
            f"good: {listed(deadlocking, most=3)}"
        )
    if unjudged := {each.name for each in risks.webhooks.unjudged}:
        yield (
            "these webhooks fail closed, but no Service's selector shows their pods, so they are taken to "
            f"keep working: {listed(unjudged, most=3)}"
        )
