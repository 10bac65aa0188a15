"""The moves for the balance that start now, and the last look at one before it does."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from podspread.policies.eviction.context import Context
from podspread.policies.eviction.rate_limits import namespace_waits
from podspread.policies.model import OwnerRef
from podspread.policies.moves.facts import Need
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.balance.holds import why_not_balance
from podspread.policies.planner.balance.one_move import decide_on_route
from podspread.policies.planner.balance.search import Search, Takes
from podspread.policies.planner.decide import Decision
from podspread.policies.planner.reservations import Reservations, reserved
from podspread.policies.reasons import Block
from podspread.policies.skew.groups import SiblingGroup, groups_of
from podspread.policies.skew.layout import layout_of
from podspread.policies.skew.zones.shares import Route
from podspread.policies.workloads.owners import controllers_under, top_owner

Refusals = Callable[[SiblingGroup], Block | None]  # What stopped a workload's last attempt, if anything did.


def new_search(context: Context, takes: Takes = Takes.READY) -> Search:
    snapshot = context.snapshot
    return Search((top_owner(each, snapshot) for each in snapshot.pods.controllers()), context, takes)


def why_no_more(context: Context) -> Block | None:
    """The cluster's rate limit that lets no further move for the balance start."""
    return next(namespace_waits("", context, need=Need.OPTIONAL), None)


def moves_to_start(search: Search, context: Context, refusal: Refusals, *, most: int) -> list[MoveRecord]:
    """Goes on with the search, for at most so many workloads, until the rate limits are reached."""

    def subjects(top: OwnerRef) -> Iterator[Decision]:
        for each in _subjects(top, context):
            if (block := refusal(each.group)) and (block.until or 0) > context.now:
                search.obstacles.add(top, [block])
            else:
                yield each

    records, most_tries = [], search.tries + most
    with reserved(context) as reservations:
        while not why_no_more(context):
            found = search.next_move(subjects, context, reservations, most_tries=most_tries, record=True)
            if not (found and found.record):
                break
            records.append(found.record)
            context = replace(context, ledger=context.ledger.with_move(found.record))
    return records


def first_moves(context: Context) -> list[Decision]:
    """For a dry run: one move for each workload that `plan` would move, with what it waits for."""
    decisions, subjects = [], partial(_subjects, context=context)
    with reserved(context) as reservations:
        for takes in Takes:
            search = new_search(context, takes)
            while (found := search.next_move(subjects, context, reservations, record=True)) and found.record:
                decisions.append(found.decision)
                context = replace(context, ledger=context.ledger.with_move(found.record))
    return decisions


def decide_again(
    move: MoveRecord, subject: Decision, context: Context, reservations: Reservations
) -> Decision:
    """The context lacks this move. The other open ones count as made, so that they cannot overshoot."""
    assert move.zones
    settings, route = context.config.reconciler.zone_balance, Route(move.zones.source, move.zones.target)
    if not (settings.enabled and route in reservations.zones.shares.routes(settings.tolerance)):
        return subject
    if block := why_not_balance(context):
        return replace(subject, blocks=(block,))
    return decide_on_route(subject, route, context, reservations)


def _subjects(top: OwnerRef, context: Context) -> Iterator[Decision]:
    for group in groups_of(controllers_under(top, context.snapshot), context):
        yield Decision(group, layout_of(group, context.snapshot))
