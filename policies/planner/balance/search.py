"""One pass over the workloads for moves that improve the balance. `plan` and the reconciler both use it."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from podspread.policies.config.schema import Mode
from podspread.policies.eviction.context import Context
from podspread.policies.model import OwnerRef
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.balance.holds import left_alone
from podspread.policies.planner.balance.one_move import decide_on_route, record_on_route
from podspread.policies.planner.decide import Decision
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.reservations import Reservations
from podspread.policies.planner.results.zones import Obstacles
from podspread.policies.reasons import Block, failed_with
from podspread.policies.skew.zones.shares import Route, Shares
from podspread.policies.workloads.workload import is_job

Subjects = Callable[[OwnerRef], Iterable[Decision]]  # A top owner's sibling groups, as they are now.


class Takes(Enum):
    """Which moves a pass takes. The reconciler makes only the first kind, and `plan` each in turn."""

    READY = auto()
    WAITING = auto()  # Also those that wait for `settle`, a window or a limit.
    NOT_ENFORCED = auto()


class Found(NamedTuple):
    decision: Decision
    move: Move
    route: Route
    record: MoveRecord | None  # If it was asked for.


class Search:
    """Each route goes through the workloads once, so that a pass does not slow down with each move.

    It keeps only names, and so may go on after the cluster has changed.
    """

    def __init__(self, tops: Iterable[OwnerRef], context: Context, takes: Takes = Takes.READY) -> None:
        def order(top: OwnerRef) -> tuple[bool, OwnerRef]:
            """Lone replicas come last, as no sibling serves beside them."""
            owner = context.snapshot.owner(top)
            return not owner or owner.replicas < 2, top

        ordered = sorted((top for top in set(tops) if not is_job(top)), key=order)
        self._untried: defaultdict[Route, deque[OwnerRef]] = defaultdict(lambda: deque(ordered))
        self._second_turns: defaultdict[Route, deque[OwnerRef]] = defaultdict(deque)
        self._takes, self._left_alone = takes, left_alone(context)
        self._shares = Shares()
        self._routes: list[Route] = []
        self.moved: set[OwnerRef] = set()
        self.obstacles = Obstacles()
        self.errors: list[Exception] = []
        self.tries = 0
        self.is_over = False

    def next_move(
        self,
        subjects: Subjects,
        context: Context,
        reservations: Reservations,
        *,
        most_tries: float = math.inf,
        record: bool = False,
    ) -> Found | None:
        """On the best route that has one, with its room held. None also after `most_tries`."""
        tolerance = context.config.reconciler.zone_balance.tolerance
        if (shares := reservations.zones.shares) != self._shares:
            self._shares, self._routes = shares, shares.routes(tolerance)
        for route in self._routes:
            while self.tries < most_tries and (top := self._next_on(route)):
                self.tries += 1
                try:
                    if decision := self._try(top, route, subjects, context, reservations):
                        found = _held(decision, route, context, reservations, record=record)
                        self.moved.add(top)
                        return found
                except Exception as error:  # A bug that one workload brings out must not stop the rest.
                    self.errors.append(error)
                    self.obstacles.add(top, [failed_with(error, "simulating the move", context.now)])
        self.is_over = self.tries < most_tries
        return None

    def offer_again(self, found: Found) -> None:
        """For a move that has been simulated to its end, so that its workload may make another."""
        self._second_turns[found.route].append(found.decision.group.owners[0])

    def _next_on(self, route: Route) -> OwnerRef | None:
        """Those that have not moved yet come first."""
        untried, second_turns = self._untried[route], self._second_turns[route]
        while untried and untried[0] in self.moved:
            second_turns.append(untried.popleft())
        return (untried or second_turns).popleft() if untried or second_turns else None

    def _try(
        self, top: OwnerRef, route: Route, subjects: Subjects, context: Context, reservations: Reservations
    ) -> Decision | None:
        for subject in subjects(top):
            if (subject.group.policy.mode is Mode.ENFORCE) == (self._takes is Takes.NOT_ENFORCED):
                continue
            decision = decide_on_route(subject, route, context, reservations)
            blocks = self._why_not(top, decision) if decision.move else decision.blocks
            if decision.move and not blocks:
                return decision
            self.obstacles.add(top, blocks)
        return None

    def _why_not(self, top: OwnerRef, decision: Decision) -> tuple[Block, ...]:
        if block := self._left_alone.get(top):
            return (block,)
        return decision.blocks if self._takes is Takes.READY else ()


def _held(
    decision: Decision, route: Route, context: Context, reservations: Reservations, *, record: bool
) -> Found:
    """The record is made first, while the snapshot does not have the replacement yet."""
    move = decision.move
    assert move
    found = Found(decision, move, route, record_on_route(decision, route, context) if record else None)
    reservations.hold(move.pod, move.replacement, move.target, decision.group)
    return found
