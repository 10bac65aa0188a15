"""All the moves for the balance, for `plan`."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping

from podspread.policies.eviction.context import Context
from podspread.policies.model import OwnerRef
from podspread.policies.planner.balance.holds import why_not_balance
from podspread.policies.planner.balance.search import Search, Takes
from podspread.policies.planner.decide import Decision
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.outlook.zones import shares_after_open_moves
from podspread.policies.planner.reservations import Reservations
from podspread.policies.planner.results.zones import Obstacles, ZoneReport, why_uneven


class BalancePlanner:
    def __init__(self, groups: Iterable[Decision], context: Context) -> None:
        """Make it before anything is simulated."""
        self._context, self._settings = context, context.config.reconciler.zone_balance
        self._planned = shares_after_open_moves(context)
        self._hold = why_not_balance(context) if self._settings.enabled else None
        self._by_owner: defaultdict[OwnerRef, list[Decision]] = defaultdict(list)
        for each in groups if self._settings.enabled and not self._hold else ():
            for owner in each.group.owners:
                self._by_owner[owner].append(each)
        # Of the last pass, by whether it was for enforced groups.
        self._obstacles: dict[bool, Obstacles] = {}

    def moves(
        self, moved: Mapping[Hashable, Decision], reservations: Reservations, *, enforced: bool
    ) -> Iterator[tuple[Decision, Move]]:
        """One pass. The caller completes each move, and notes its group in `moved`, before the next."""
        context = self._context

        def subjects(top: OwnerRef) -> Iterator[Decision]:
            return (
                moved.get(it.group.identity) or Decision(it.group, it.layout) for it in self._by_owner[top]
            )

        for takes in (Takes.READY, Takes.WAITING) if enforced else (Takes.NOT_ENFORCED,):
            if not (self._by_owner and reservations.zones.shares.routes(self._settings.tolerance)):
                break
            search = Search(self._by_owner, context, takes)
            self._obstacles[enforced] = search.obstacles
            while found := search.next_move(subjects, context, reservations):
                yield found.decision, found.move
                search.offer_again(found)
        self._planned = reservations.zones.shares

    def report(self) -> ZoneReport:
        assert self._context.zones
        obstacles = Obstacles()
        for each in self._obstacles.values():
            obstacles.update(each)
        found = (self._hold,) if self._hold else obstacles.blocks()
        blocks = why_uneven(self._planned, self._settings.tolerance, found) if self._settings.enabled else ()
        return ZoneReport(self._settings, self._context.zones.shares, self._planned, blocks)
