"""Evicts the old pod first, so the workload is a replica short until the replacement is Ready."""

from collections.abc import Sequence

from msgspec.structs import replace

from podspread.policies.config.schema import MoveMethod, Policy
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.quotas import why_no_replacement
from podspread.policies.eviction.safeties import Safety
from podspread.policies.model import Budget, Pod
from podspread.policies.moves.facts import Action, Fact, Result
from podspread.policies.moves.record import MoveRecord, Phase
from podspread.policies.moves.rules import AFTER_A_CRASH, REPLACED, SUPERSEDED, WAIT, End, Rule, Table
from podspread.policies.planner.methods.method import Method, Move
from podspread.policies.reasons import Block, Reason
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.replacement import keeps_name
from podspread.policies.workloads.endpoints import lost_meanwhile
from podspread.policies.workloads.protections import only_budget

_DONE = Fact.AVAILABLE | Fact.DRAINED
_AFTER_EVICTION: Sequence[Rule] = (
    SUPERSEDED,
    (_DONE | Fact.BETTER, End(Result.SUCCEEDED, REPLACED)),
    (_DONE | Fact.NO_BETTER, End(Result.MISSED, REPLACED + ", which did not help")),
    (_DONE, End(Result.SUPERSEDED, REPLACED + ", but its policy or nodes have changed")),
    # A stalled watch must not turn a move that went well into a failure.
    (Fact.CACHE_LAGS, WAIT),
    (
        Fact.EXPIRED | Fact.CACHE_CONFIRMED,
        End(Result.FAILED, "pod {pod} was evicted, and {lateness} in time"),
    ),
    (Fact.EXPIRED, Action.READ_REPLACEMENT),
)
_STEPS: Table = {
    Phase.RECORDED: (
        (Fact.REFUSED, End(Result.ABANDONED, "{refusal}")),
        (Fact.JUST_RECORDED, Action.WAIT_FOR_WEBHOOKS),
        (Fact.WEBHOOKS_KNOW, Action.DRY_RUN_EVICTION),
        (Fact.DRY_RUN_PASSED, Action.EVICT),
        (Fact.EVICTED, Phase.EVICTED),
        *AFTER_A_CRASH,
    ),
    Phase.EVICTED: (*_AFTER_EVICTION, (Fact.CREATED, Phase.REPLACED)),
    Phase.REPLACED: _AFTER_EVICTION,
}


class Evict(Method):
    name, steps, dry_run = "evict", _STEPS, Action.DRY_RUN_EVICTION
    began, announcement = "pod evicted", "Evicted pod {pod} from {source}, to be replaced on {target}"

    def budget_refusal(self, pod: Pod, snapshot: Snapshot) -> Block | None:
        if not isinstance(budget := only_budget(pod, snapshot), Budget):
            return budget
        if budget.allowed > 0:
            return None
        message = f"PodDisruptionBudget {budget.name} allows no disruption"
        return Block(Reason.DISRUPTION_BUDGET, message, "Let it allow one disruption, or add a replica.")

    def risk(self, old: Pod, new: Pod, safeties: list[Safety], context: Context) -> Block | None:
        """An eviction cannot be rolled back, and steering is only a preference.

        A required rule would not do instead: it could leave the replacement Pending for good.
        """
        for safety in safeties:
            if safety.lost_on(context.snapshot.nodes).usable_by(new.spec):
                message = (
                    f"if pod {old.name} were evicted first, its replacement could land on "
                    f"{safety.such_a_node}, which would {safety.loss}"
                )
                advice = "Keep its pods off those nodes by node affinity or a taint, or let it be surged."
                return Block(Reason.PROTECTED, message, advice)
        if refusal := why_no_replacement(old, new, context.snapshot):
            return Block(Reason.NO_ROOM, refusal, "Raise the quota, or bring the namespace's pods within it.")
        return lost_meanwhile(old, context.snapshot)

    def depart(self, old: Pod, trial: Snapshot) -> None:
        if keeps_name(old):
            trial.remove(old)
        else:  # It still holds its room, ports and anti-affinity.
            trial.place(replace(old, terminating=True))

    def recorded(self, move: Move, record: MoveRecord, context: Context) -> MoveRecord:
        """The move lasts until the old pod is gone."""
        return replace(record, expires=record.expires + move.pod.spec.grace_period)


EVICT = Evict()


def budget_to_respect(pod: Pod, policy: Policy, snapshot: Snapshot) -> Block | None:
    """Under `auto`, a budget that allows nothing forbids a move, although a surge would open it."""
    return EVICT.budget_refusal(pod, snapshot) if policy.rebalance.method is MoveMethod.AUTO else None
