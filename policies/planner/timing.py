"""When a move may be made: what stops the search for one, and what delays one that was found."""

from collections.abc import Iterator

from podspread.policies import kinds
from podspread.policies.eviction import holds
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.readiness import ready_since, why_not_ready
from podspread.policies.eviction.unlisted import unlisted
from podspread.policies.moves.back_off import marked, undone
from podspread.policies.moves.facts import Need
from podspread.policies.moves.observation import generation_of
from podspread.policies.moves.past_moves import LastMove
from podspread.policies.planner.methods.evict import EVICT
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.purposes.floor import FLOOR
from podspread.policies.reasons import Block, clock_time, not_settled
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import Layout
from podspread.policies.workloads.owners import top_owner

_FOR_ANY_MOVE = (kinds.NAMESPACE, kinds.DISRUPTION_BUDGET, *kinds.FOR_MOVES)  # A namespace may be paused.


def stops_of(group: SiblingGroup, context: Context, need: Need = Need.REPAIR) -> tuple[Block, ...]:
    """What keeps any move of this need from being looked for."""
    return (
        *holds.stops(group, context, need),
        *filter(None, [why_not_ready(group, context, evacuating=need is Need.FORCED)]),
        *filter(None, [unlisted(_FOR_ANY_MOVE, context.snapshot)]),
    )


def waits_of(group: SiblingGroup, move: Move, context: Context) -> tuple[Block, ...]:
    """The mode, window or rate limit that delays a move which has been found."""
    waits = holds.waits(group, context, move.purpose.need)
    return waits or tuple(move.method.waits(move, context))


def settling(group: SiblingGroup, move: Move, context: Context) -> Iterator[Block]:
    """The wait until the replicas and both nodes have been Ready for `settle`."""
    settle, target = group.policy.rebalance.settle, move.target
    if move.places and target.ready_changed > context.now - settle:
        target = min(move.places, key=lambda node: node.ready_changed)
    since, who = max(
        (ready_since(group, context), "all replicas"),
        (move.source.ready_changed, f"node {move.source.name}"),
        (target.ready_changed, f"node {target.name}"),
    )
    if context.now < (until := since + settle):
        message = f"{who} must be Ready for {settle:g}s (settle) first; no move until {clock_time(until)}"
        yield not_settled(message, until)


def undone_before(move: Move, group: SiblingGroup, layout: Layout, context: Context) -> LastMove | None:
    """What to store, if this move is needed because something has undone the workload's last one."""
    if not (context.ledger.last_moves and (controller := move.pod.controller)):
        return None
    top = top_owner(controller, context.snapshot)
    purpose, ledger = move.purpose, context.ledger
    since = controller if purpose.outlasts_scaling else generation_of(top, controller, context.snapshot)
    stored = marked(ledger, top, purpose.name, since=since, now=context.now)
    if stored and purpose.is_undone(stored, purpose.mark(top, group, layout, context)):
        # The replacement of an evicted pod has no pin, so consolidation can take it back to spot each time.
        in_vain = purpose is FLOOR and move.method is EVICT
        return undone(ledger, top, purpose.need, context.now, in_vain=in_vain)
    return None
