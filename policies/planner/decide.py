"""The next move of each sibling group, or why there is none. The reconciler and `plan` both ask here."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import msgspec
from msgspec.structs import replace

from podspread.policies import kinds
from podspread.policies.config.schema import Mode, Policy
from podspread.policies.config.windows import next_open
from podspread.policies.eviction import holds
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.drains import blocking_since
from podspread.policies.eviction.protections import protection
from podspread.policies.eviction.readiness import ready_since, why_not_ready
from podspread.policies.eviction.unlisted import unlisted
from podspread.policies.model import Pod
from podspread.policies.model.steering import Pin
from podspread.policies.moves.back_off import marked, undone
from podspread.policies.moves.facts import Need
from podspread.policies.moves.ledger import LastMove
from podspread.policies.moves.observation import generation_of
from podspread.policies.planner.best_move import best_move
from podspread.policies.planner.evacuation import (
    best_evacuation,
    must_evacuate,
    next_to_leave,
    pods_to_evacuate,
    room_kept_for_drains,
    will_block_a_drain,
)
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.new_nodes.trial import move_to_new_node
from podspread.policies.planner.new_nodes.wanted import (
    Request,
    requests_for_floor,
    requests_for_spread,
    shares_one_node,
)
from podspread.policies.planner.purposes.evacuation import EVACUATION
from podspread.policies.planner.purposes.floor import FLOOR
from podspread.policies.planner.reservations import Reservations, reserved
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.planner.transfers import best_transfer, serving_both, transfers_wanted
from podspread.policies.reasons import Block, Reason, clock_time, failed_with, not_settled
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import Layout, layout_of
from podspread.policies.skew.split import may_have_splits, splits_of
from podspread.policies.workloads.owners import top_owner

_FOR_ANY_MOVE = (kinds.NAMESPACE, kinds.DISRUPTION_BUDGET, *kinds.FOR_MOVES)  # A namespace may be paused.


class Decision(msgspec.Struct, frozen=True, gc=False):
    """A sibling group and its layout. `decide` fills in the rest: what to do about it."""

    group: SiblingGroup
    layout: Layout
    move: Move | None = None  # The next move that would help.
    blocks: tuple[Block, ...] = ()  # Why there is none, or what it waits for.
    unmet: tuple[Block, ...] = ()  # Why there is no move for a purpose that comes before this move's.
    optional: bool = False  # The move, or the one that the `blocks` prevent, is no repair.
    undone: LastMove | None = None  # To be stored, if the workload's last move has been undone.
    error: Exception | None = None  # To be logged.
    simulated: bool = False  # The layout comes from simulated moves, which are taken to have settled.
    occupancy: Occupancy | None = None  # `plan` carries it from round to round.


def needs_a_move(group: SiblingGroup, layout: Layout, context: Context) -> bool:
    """Only such groups are passed to `decide`."""
    if _is_uneven(group, layout) or must_evacuate(group, context.snapshot):
        return True
    splits = may_have_splits(group, context.snapshot) and splits_of(group, context)
    return bool(splits and transfers_wanted(group, splits.values()))


def needs_another_move(occupancy: Occupancy, reservations: Reservations) -> bool:
    """Like `needs_a_move`, without looking at every pod."""
    group = occupancy.group
    if _is_uneven(group, occupancy.layout) or any(pods_to_evacuate(occupancy)):
        return True
    return bool(transfers_wanted(group, reservations.spot.splits(group)))


def decide(subjects: Iterable[Decision], context: Context, reservations: Reservations) -> list[Decision]:
    """One round, most urgent group first. Each move that is found takes its room from the later ones.

    Nothing changes but the reservations.
    """
    spent = context.ledger.spent_by_namespace(context.now)

    def order(each: Decision) -> tuple[object, ...]:
        group = each.group
        pods = () if each.simulated else group.pods  # Reading them all in each round would slow `plan` down.
        reported, *rest = urgency(group.policy, pods, context)
        can_wait = not (
            _needs_repair(each, reservations) or (pods and must_evacuate(group, context.snapshot))
        )
        return reported, can_wait, rest, spent[group.namespace], group.owners

    return [_guarded(each, context, reservations) for each in sorted(subjects, key=order)]


def consider(
    subject: Decision, find: Callable[[Occupancy], Move | list[Block]], context: Context
) -> Decision:
    """The optional move that `find` gives, under the same stops and waits as any other. It holds no room."""
    group = subject.group
    # The moves that were simulated so far may have been evacuations, which a pause can spare.
    if stops := (
        tuple(holds.pauses(group, context, evacuation=False))
        if subject.simulated
        else _stops(group, context, Need.OPTIONAL)
    ):
        return replace(subject, blocks=stops)
    occupancy = subject.occupancy or Occupancy(group, subject.layout, context.snapshot)
    if isinstance(found := find(occupancy), list):
        return replace(subject, blocks=tuple(found))
    waits = () if subject.simulated else (*_settling(group, found, context), *_waits(group, found, context))
    return replace(subject, move=found, blocks=waits, occupancy=occupancy)


def why_not_evacuate(group: SiblingGroup, context: Context) -> tuple[Block, ...]:
    """What keeps the next of its pods from leaving a cordoned node, if anything does. Nothing changes."""
    subject = Decision(group, layout_of(group, context.snapshot))
    with reserved(context) as reservations:
        occupancy = Occupancy(group, subject.layout, context.snapshot)
        return _evacuate(subject, occupancy, context, reservations).blocks


def urgency(policy: Policy, pods: Sequence[Pod], context: Context) -> tuple[float, ...]:
    """Enforced groups sort first, then those that block a drain, earliest drain first, then those in a
    window, then those that a `match` chose, then those that a drain will have to wait for.
    """
    to_evacuate = pods if policy.rebalance.evacuate else ()
    since = blocking_since(to_evacuate, context)
    return (
        policy.mode is not Mode.ENFORCE,
        since,
        since == math.inf and next_open(policy.rebalance.windows, context.now) > context.now,
        not policy.match,
        not (to_evacuate and will_block_a_drain(to_evacuate, context.snapshot)),
    )


def _guarded(subject: Decision, context: Context, reservations: Reservations) -> Decision:
    try:
        decision = _decide_one(subject, context, reservations)
        if move := decision.move:
            reservations.hold(move.pod, move.replacement, move.target, subject.group)
        return decision
    except Exception as error:  # A bug that one group brings out, in a plugin too, must not stop the rest.
        return replace(subject, blocks=(failed_with(error, "simulating the move", context.now),), error=error)


def _decide_one(subject: Decision, context: Context, reservations: Reservations) -> Decision:
    """An evacuation comes first. Where there can be none, another repair may still be possible."""
    occupancy = subject.occupancy or Occupancy(subject.group, subject.layout, context.snapshot)
    if not any(pods_to_evacuate(occupancy)):
        return _rebalance(subject, occupancy, context, reservations)
    decision = _evacuate(subject, occupancy, context, reservations)
    if decision.move or not _needs_repair(subject, reservations):
        return decision
    other = _rebalance(subject, occupancy, context, reservations)
    if other.move:
        return decision if other.optional else other
    return replace(other, blocks=(*decision.blocks, *other.blocks))


def _evacuate(
    subject: Decision, occupancy: Occupancy, context: Context, reservations: Reservations
) -> Decision:
    group = subject.group
    if not subject.simulated and (stops := _stops(group, context, Need.FORCED)):
        return replace(subject, blocks=stops)
    found = best_evacuation(occupancy, context, reservations)
    if isinstance(found, list):
        pods = next_to_leave(occupancy, context)
        movable = (pod for pod in pods if not protection(pod, group.policy, context.snapshot, context.now))
        requests = (Request(pod, "another node", Pin(), EVACUATION) for pod in islice(movable, 1))
        found = _ask_for_room(found, requests, occupancy, context, reservations)
    if isinstance(found, list):
        return replace(subject, blocks=tuple(found))
    if subject.simulated:
        return replace(subject, move=found)
    kept = room_kept_for_drains(found, context, reservations)
    return replace(subject, move=found, blocks=(kept,) if kept else _waits(group, found, context))


def _rebalance(
    subject: Decision, occupancy: Occupancy, context: Context, reservations: Reservations
) -> Decision:
    group, subject = subject.group, replace(subject, optional=not _needs_repair(subject, reservations))
    need = Need.OPTIONAL if subject.optional else Need.REPAIR
    if not subject.simulated and (stops := _stops(group, context, need)):
        return replace(subject, blocks=stops)
    # The moves that were simulated so far may have been evacuations, which a pause can spare.
    if (
        subject.simulated
        and group.policy.rebalance.evacuate
        and (stops := tuple(holds.pauses(group, context, evacuation=False)))
    ):
        return replace(subject, blocks=stops)
    found, blocks = _next_move(occupancy, context, reservations)
    if not found:
        return replace(subject, blocks=blocks)
    need = found.purpose.need
    subject = replace(subject, unmet=blocks, optional=need is Need.OPTIONAL)
    if subject.simulated:
        return replace(subject, move=found)
    if last := _undone(found, subject, context):
        context = replace(context, ledger=context.ledger.with_last_move(last))
        if stops := _stops(group, context, need):
            return replace(subject, blocks=stops, undone=last)
    waits = (*_settling(group, found, context), *_waits(group, found, context))
    return replace(subject, move=found, blocks=waits, undone=last)


def _needs_repair(subject: Decision, reservations: Reservations) -> bool:
    group = subject.group
    return _is_uneven(group, subject.layout) or any(split.short for split in reservations.spot.splits(group))


def _next_move(
    occupancy: Occupancy, context: Context, reservations: Reservations
) -> tuple[Move | None, tuple[Block, ...]]:
    """The spread comes first, then the floor, then the way back. The blocks are those of earlier purposes.

    No move worsens what comes before its own purpose, so every plan ends.
    """
    group, blocks = occupancy.group, list[Block]()
    if _is_uneven(group, occupancy.layout):
        if isinstance(found := _move_for_spread(occupancy, context, reservations), Move):
            return found, ()
        blocks += found
    for purpose in transfers_wanted(group, reservations.spot.splits(group)):
        found = best_transfer(purpose, occupancy, context, reservations)
        if purpose is FLOOR and isinstance(found, list):
            requests = requests_for_floor(occupancy, context, reservations.spot)
            found = _ask_for_room(found, requests, occupancy, context, reservations)
        if isinstance(found, Move):
            return found, tuple(blocks)
        if purpose.need is Need.REPAIR or not blocks:
            blocks += found
    return None, tuple(blocks)


def _move_for_spread(
    occupancy: Occupancy, context: Context, reservations: Reservations
) -> Move | list[Block]:
    def ask(blocks: list[Block]) -> Move | list[Block]:
        return _ask_for_room(
            blocks,
            requests_for_spread(occupancy, context, reservations.spot),
            occupancy,
            context,
            reservations,
        )

    # Once `plan` has had to ask for a node, the next move most likely needs one too. That spares the search.
    if occupancy.new_nodes and isinstance(found := ask([]), Move):
        return found
    found = best_move(occupancy, context, reservations)
    return ask(found) if isinstance(found, list) else serving_both(found, occupancy, context, reservations)


def _ask_for_room(
    blocks: list[Block],
    requests: Iterable[Request],
    occupancy: Occupancy,
    context: Context,
    reservations: Reservations,
) -> Move | list[Block]:
    """Finds a move to a new node. If there is none, it adds the reasons to `blocks`."""
    reasons = {block.reason for block in blocks} or {Reason.NO_ROOM}
    for request in requests if occupancy.group.policy.rebalance.request_room else ():
        # The on-demand nodes that there are may all be in the wrong places.
        if Reason.NO_ROOM in reasons or (request.purpose is FLOOR and Reason.WOULD_WORSEN in reasons):
            if isinstance(found := move_to_new_node(request, occupancy, context, reservations), Move):
                return found
            blocks = [*blocks, found] if found else blocks
    return blocks


def _is_uneven(group: SiblingGroup, layout: Layout) -> bool:
    return layout.skewed or (group.policy.rebalance.request_room and shares_one_node(layout))


def _stops(group: SiblingGroup, context: Context, need: Need = Need.REPAIR) -> tuple[Block, ...]:
    return (
        *holds.stops(group, context, need),
        *filter(None, [why_not_ready(group, context, evacuating=need is Need.FORCED)]),
        *filter(None, [unlisted(_FOR_ANY_MOVE, context.snapshot)]),
    )


def _waits(group: SiblingGroup, move: Move, context: Context) -> tuple[Block, ...]:
    waits = holds.waits(group, context, move.purpose.need)
    return waits or tuple(move.method.waits(move, context))


def _undone(move: Move, subject: Decision, context: Context) -> LastMove | None:
    if not (context.ledger.last_moves and (controller := move.pod.controller)):
        return None
    top = top_owner(controller, context.snapshot)
    purpose, ledger = move.purpose, context.ledger
    since = controller if purpose.outlasts_scaling else generation_of(top, controller, context.snapshot)
    stored = marked(ledger, top, purpose.name, since=since, now=context.now)
    if stored and purpose.is_undone(stored, purpose.mark(top, subject.group, subject.layout, context)):
        return undone(ledger, top, purpose.need, context.now)
    return None


def _settling(group: SiblingGroup, move: Move, context: Context) -> Iterator[Block]:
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
