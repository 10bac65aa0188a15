"""The reconciler's look at some top owners: the decisions on their groups, and the moves that start now."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from podspread.policies.eviction.context import Context
from podspread.policies.eviction.rate_limits import rate_limit_waits
from podspread.policies.model import OwnerRef, Pod
from podspread.policies.moves.past_moves import LastMove
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.decide import Decision, decide, needs_a_move
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.records import record_of
from podspread.policies.planner.reservations import reserved
from podspread.policies.planner.results.status import WorkloadStatus, by_owner, workload_status
from podspread.policies.planner.upkeep.deletion_costs import cost_changes
from podspread.policies.reasons import Block, not_settled
from podspread.policies.skew.groups import SiblingGroup, groups_of, label_mistakes
from podspread.policies.skew.layout import layout_of
from podspread.policies.skew.pools import Pool, pools_of
from podspread.policies.workloads.owners import controllers_under

Refusals = Callable[[SiblingGroup], Block | None]  # What stopped a workload's last attempt, if anything did.


@dataclass
class Survey:
    statuses: dict[OwnerRef, WorkloadStatus | None]  # None: the owner has no pod under a policy any more.
    moves: list[MoveRecord] = field(default_factory=list)
    undone: list[LastMove] = field(default_factory=list)
    costs: list[tuple[Pod, int | None]] = field(default_factory=list)
    label_mistakes: dict[OwnerRef, str] = field(default_factory=dict)
    errors: list[Exception] = field(default_factory=list)
    pools: dict[OwnerRef, list[Pool]] = field(default_factory=dict)


def survey(
    tops: Iterable[OwnerRef], context: Context, refusal: Refusals = lambda group: None, *, upkeep: bool = True
) -> Survey:
    """Without `upkeep` it finds no `costs` and no `pools`, which only a running reconciler uses."""
    snapshot, found = context.snapshot, Survey(dict.fromkeys(tops))
    controllers = []
    for top in found.statuses:
        for controller in controllers_under(top, snapshot):
            controllers.append(controller)
            for mistake in label_mistakes(controller, context):
                found.label_mistakes[top] = mistake

    even: list[Decision] = []
    skewed: list[Decision] = []
    for group in groups_of(controllers, context):
        layout = layout_of(group, snapshot)
        if upkeep:
            found.costs += cost_changes(group, layout, context)
        (skewed if needs_a_move(group, layout, context) else even).append(Decision(group, layout))
    if skewed:
        with reserved(context) as reservations:
            # A workload whose moves keep being refused must not hold the room that another could use.
            others: list[Decision] = []
            refused: list[Decision] = []
            for each in skewed:
                (refused if refusal(each.group) else others).append(each)
            skewed = decide(others, context, reservations) + decide(refused, context, reservations)
            found.errors = [*reservations.errors, *(each.error for each in skewed if each.error)]
        found.undone = [each.undone for each in skewed if each.undone]
        skewed = _start(skewed, context, refusal, found.moves)
    for top, decisions in by_owner([*even, *skewed]).items():
        found.statuses[top] = workload_status(top, decisions, context)
        if upkeep:
            found.pools[top] = [pool for each in decisions for pool in pools_of(each.group, snapshot)]
    return found


def _start(
    decisions: list[Decision], context: Context, refusal_of: Refusals, started: list[MoveRecord]
) -> list[Decision]:
    """Adds a record for each move that may start. Returns the decisions, with what the others wait for."""
    result = []
    for decision in decisions:
        group, move, blocks = decision.group, decision.move, decision.blocks
        refusal = refusal_of(group)
        too_soon = bool(move and refusal and refusal.until and refusal.until > context.now)
        if move and not blocks and not too_soon and not (blocks := _queued_behind(group, move, context)):
            started.append(record_of(move, group, decision.layout, context))
            context = replace(context, ledger=context.ledger.with_move(started[-1]))
        # Keep reporting the last refusal during a retry, so that the metric does not flap.
        if refusal and (too_soon or any(map(context.ledger.move_of, group.owners))):
            blocks += (refusal,)
        result.append(replace(decision, blocks=blocks))
    return result


def _queued_behind(group: SiblingGroup, move: Move, context: Context) -> tuple[Block, ...]:
    """What the moves that start before this one, in the same round, make it wait for."""
    if any(map(context.ledger.move_of, group.owners)):
        return (not_settled("a move is under way"),)
    limits = rate_limit_waits(group, context, move.purpose.need)
    return (*limits, *move.method.waits(move, context))
