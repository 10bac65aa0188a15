"""The next move of each sibling group, or why there is none. The reconciler and `plan` both ask here."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import msgspec
from msgspec.structs import replace

from podspread.policies.config.schema import Mode, Policy
from podspread.policies.config.windows import next_open
from podspread.policies.eviction import holds
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.drains import blocking_since
from podspread.policies.model import Pod
from podspread.policies.model.steering import Pin
from podspread.policies.moves.facts import Need
from podspread.policies.moves.past_moves import LastMove
from podspread.policies.planner.evacuation import (
    best_evacuation,
    must_evacuate,
    next_to_leave,
    pods_to_evacuate,
    room_kept_for_drains,
    will_block_a_drain,
)
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.new_nodes.wanted import (
    Request,
)
from podspread.policies.planner.next_move import ask_for_room, is_uneven, next_move
from podspread.policies.planner.purposes.evacuation import EVACUATION
from podspread.policies.planner.reservations import Reservations, reserved
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.planner.timing import settling, stops_of, undone_before, waits_of
from podspread.policies.planner.transfers import transfers_wanted
from podspread.policies.reasons import Block, failed_with
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import Layout, layout_of
from podspread.policies.skew.split import has_unreadable_minimum, may_have_splits, splits_of
from podspread.policies.workloads.protections import protection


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
    if is_uneven(group, layout) or must_evacuate(group, context.snapshot):
        return True
    if not may_have_splits(group, context.snapshot):
        return False
    splits = splits_of(group, context).values()
    return bool(transfers_wanted(group, splits)) or has_unreadable_minimum(group, context.snapshot)


def needs_another_move(occupancy: Occupancy, reservations: Reservations) -> bool:
    """Like `needs_a_move`, without looking at every pod."""
    group = occupancy.group
    if is_uneven(group, occupancy.layout) or any(pods_to_evacuate(occupancy)):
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
        else stops_of(group, context, Need.OPTIONAL)
    ):
        return replace(subject, blocks=stops)
    occupancy = subject.occupancy or Occupancy(group, subject.layout, context.snapshot)
    if isinstance(found := find(occupancy), list):
        return replace(subject, blocks=tuple(found))
    waits = () if subject.simulated else (*settling(group, found, context), *waits_of(group, found, context))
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
    if not subject.simulated and (stops := stops_of(group, context, Need.FORCED)):
        return replace(subject, blocks=stops)
    found = best_evacuation(occupancy, context, reservations)
    if isinstance(found, list):
        pods = next_to_leave(occupancy, context)
        movable = (pod for pod in pods if not protection(pod, group.policy, context.snapshot, context.now))
        requests = (Request(pod, "another node", Pin(), EVACUATION) for pod in islice(movable, 1))
        found = ask_for_room(found, requests, occupancy, context, reservations)
    if isinstance(found, list):
        return replace(subject, blocks=tuple(found))
    if subject.simulated:
        return replace(subject, move=found)
    kept = room_kept_for_drains(found, context, reservations)
    return replace(subject, move=found, blocks=(kept,) if kept else waits_of(group, found, context))


def _rebalance(
    subject: Decision, occupancy: Occupancy, context: Context, reservations: Reservations
) -> Decision:
    group = subject.group
    is_mistyped = not subject.simulated and has_unreadable_minimum(group, context.snapshot)
    subject = replace(subject, optional=not (is_mistyped or _needs_repair(subject, reservations)))
    need = Need.OPTIONAL if subject.optional else Need.REPAIR
    if not subject.simulated and (stops := stops_of(group, context, need)):
        return replace(subject, blocks=stops)
    # The moves that were simulated so far may have been evacuations, which a pause can spare.
    if (
        subject.simulated
        and group.policy.rebalance.evacuate
        and (stops := tuple(holds.pauses(group, context, evacuation=False)))
    ):
        return replace(subject, blocks=stops)
    found, blocks = next_move(occupancy, context, reservations)
    if not found:
        return replace(subject, blocks=blocks)
    need = found.purpose.need
    subject = replace(subject, unmet=blocks, optional=need is Need.OPTIONAL)
    if subject.simulated:
        return replace(subject, move=found)
    if last := undone_before(found, group, subject.layout, context):
        context = replace(context, ledger=context.ledger.with_last_move(last))
        if stops := stops_of(group, context, need):
            return replace(subject, blocks=stops, undone=last)
    waits = (*settling(group, found, context), *waits_of(group, found, context))
    return replace(subject, move=found, blocks=waits, undone=last)


def _needs_repair(subject: Decision, reservations: Reservations) -> bool:
    group = subject.group
    return is_uneven(group, subject.layout) or any(split.short for split in reservations.spot.splits(group))
