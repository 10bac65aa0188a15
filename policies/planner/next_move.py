"""A sibling group's next move, by the order of the purposes. `timing` says when it may be made."""

from collections.abc import Iterable

from podspread.policies.eviction.context import Context
from podspread.policies.moves.facts import Need
from podspread.policies.planner.best_move import best_move
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.new_nodes.trial import move_to_new_node
from podspread.policies.planner.new_nodes.wanted import (
    Request,
    requests_for_floor,
    requests_for_spread,
    shares_one_node,
)
from podspread.policies.planner.purposes.floor import FLOOR
from podspread.policies.planner.reservations import Reservations
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.planner.transfers import best_transfer, serving_both, transfers_wanted
from podspread.policies.reasons import Block, Reason
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import Layout


def is_uneven(group: SiblingGroup, layout: Layout) -> bool:
    """Whether the spread calls for a move, or for a second node."""
    return layout.skewed or (group.policy.rebalance.request_room and shares_one_node(layout))


def next_move(
    occupancy: Occupancy, context: Context, reservations: Reservations
) -> tuple[Move | None, tuple[Block, ...]]:
    """The spread comes first, then the floor, then the way back. The blocks are those of earlier purposes.

    No move worsens what comes before its own purpose, so every plan ends.
    """
    group, blocks = occupancy.group, list[Block]()
    if is_uneven(group, occupancy.layout):
        if isinstance(found := _move_for_spread(occupancy, context, reservations), Move):
            return found, ()
        blocks += found
    for purpose in transfers_wanted(group, reservations.spot.splits(group)):
        found = best_transfer(purpose, occupancy, context, reservations)
        if purpose is FLOOR and isinstance(found, list):
            requests = requests_for_floor(occupancy, context, reservations.spot)
            found = ask_for_room(found, requests, occupancy, context, reservations)
        if isinstance(found, Move):
            return found, tuple(blocks)
        if purpose.need is Need.REPAIR or not blocks:
            blocks += found
    return None, tuple(blocks)


def _move_for_spread(
    occupancy: Occupancy, context: Context, reservations: Reservations
) -> Move | list[Block]:
    def ask(blocks: list[Block]) -> Move | list[Block]:
        return ask_for_room(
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


def ask_for_room(
    blocks: list[Block],
    requests: Iterable[Request],
    occupancy: Occupancy,
    context: Context,
    reservations: Reservations,
) -> Move | list[Block]:
    """Finds a move to a new node. If there is none, it adds the reasons to `blocks`."""
    reasons = {block.reason for block in blocks} or {Reason.NO_ROOM}
    refusals: dict[Reason, Block] = {}
    for request in requests if occupancy.group.policy.rebalance.request_room else ():
        # The on-demand nodes that there are may all be in the wrong places.
        if Reason.NO_ROOM in reasons or (request.purpose is FLOOR and Reason.WOULD_WORSEN in reasons):
            if isinstance(found := move_to_new_node(request, occupancy, context, reservations), Move):
                return found
            if found:
                refusals.setdefault(found.reason, found)
    return [*blocks, *refusals.values()]
