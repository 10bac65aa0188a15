"""Notices when the zones are out of balance, and then looks for moves, a few workloads in each turn."""

import math
from collections.abc import Iterable

from podspread.policies.eviction.context import Context
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.balance.holds import repairs_first, why_not_balance
from podspread.policies.planner.balance.search import Search
from podspread.policies.planner.balance.starting import Refusals, moves_to_start, new_search, why_no_more
from podspread.policies.planner.outlook.zones import shares_after_open_moves
from podspread.policies.planner.results.status import WorkloadStatus
from podspread.policies.planner.results.zones import why_uneven
from podspread.policies.reasons import Block
from podspread.webhook.logs import log
from podspread.webhook.reconciler.events import Reporter
from podspread.webhook.reconciler.sweep import Sweep
from podspread.webhook.runtime import Runtime

_SLICE = 200  # Workloads.
_REST = 30  # After a pass that found no move, changes start no other for so many seconds.


class Balancer:
    """While the zones are even, a look reads only the tally."""

    def __init__(self, runtime: Runtime, reporter: Reporter, refusal: Refusals) -> None:
        self._runtime, self._reporter, self._refusal = runtime, reporter, refusal
        self._pace = Sweep(share=0.02, least_pause=0.5, burst=3)
        self._search: Search | None = None
        self._changed = True  # Since the search began.
        self._alarm, self._rests_until = -math.inf, -math.inf
        # None while the zones are even. A new leader takes them to have been uneven for long.
        self._uneven_since: float | None = -math.inf
        self._logged: object = ([], set())
        self.searching = False  # A pass is under way, and nothing holds it up.

    @property
    def due_at(self) -> float:
        return self._pace.due_at if self._pace.wanted else self._alarm

    def note_change(self, now: float) -> None:
        self._changed, self._alarm = True, min(self._alarm, max(now, self._rests_until))

    def look(self, context: Context, unsettled: Iterable[WorkloadStatus]) -> list[MoveRecord]:
        """`unsettled` are the workloads that are blocked, or have a move to make."""
        self._pace.wanted |= context.now >= self._alarm
        if not self._pace.begin(context.now):
            return []
        began, self._alarm, self.searching = self._runtime.cpu_time(), math.inf, False
        moves = self._moves(context, unsettled)
        self._pace.end(context.now, self._runtime.cpu_time() - began)
        return moves

    def _moves(self, context: Context, unsettled: Iterable[WorkloadStatus]) -> list[MoveRecord]:
        if not shares_after_open_moves(context).routes(context.config.reconciler.zone_balance.tolerance):
            self._search = self._uneven_since = None
            self._log(context, ())
            return []
        if self._uneven_since is None:
            self._uneven_since = context.now
        if context.now < (until := self._uneven_since + context.config.reconciler.settle):
            self._alarm = until  # Pods that are being replaced tip the shares for a moment.
            return []
        if block := why_not_balance(context) or repairs_first(unsettled, context):
            self._alarm = block.until or math.inf
            self._log(context, (block,))
            return []
        if block := why_no_more(context):
            self._alarm = block.until or math.inf
            return []
        if not (search := self._search):
            self._search = search = new_search(context)
            self._changed = False
        # Each turn places the Pending pods anew, and that must not become most of the work.
        most = max(_SLICE, len(context.snapshot.pods.pending()))
        moves = moves_to_start(search, context, self._refusal, most=most)
        if search.errors:
            self._reporter.failed("simulation failed", search.errors[0], errors=len(search.errors))
            search.errors.clear()
        if search.is_over:
            self._end(search, context)
        else:
            self._alarm, self.searching = context.now, not moves
        return moves

    def _end(self, search: Search, context: Context) -> None:
        self._search, self._rests_until = None, context.now + (0 if search.moved else _REST)
        self._alarm = min(search.obstacles.retry_at, self._rests_until if self._changed else math.inf)
        if not search.moved:
            self._log(context, search.obstacles.blocks())

    def _log(self, context: Context, found: tuple[Block, ...]) -> None:
        """One line whenever the zones outside the tolerance, or the reasons, change."""
        shares, tolerance = shares_after_open_moves(context), context.config.reconciler.zone_balance.tolerance
        outside, blocks = sorted(shares.outside(tolerance)), why_uneven(shares, tolerance, found)
        if (summary := (outside, {block.reason for block in blocks})) != self._logged:
            self._logged = summary
            log("zone balance", outside=outside, blocked={it.reason.value: it.message for it in blocks})
