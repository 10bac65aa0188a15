"""Copies finished moves from the ledger to the history, on a thread of its own.

The write that ends a move also lists it in the ledger as finished, and it leaves that list only once the
history has it. So a crash at any point neither loses a move nor doubles it.
"""

import math
from collections.abc import Callable

from podspread.policies.backoff import Backoff
from podspread.policies.errors import InputError
from podspread.policies.moves.history import FinishedMove
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.errors import ClusterError
from podspread.webhook.cluster.release.history_store import add_to_history
from podspread.webhook.installation import Installation
from podspread.webhook.logs import log
from podspread.webhook.reconciler.state import LeaderLedger
from podspread.webhook.runtime import Runtime

_PAUSE = 1.0  # The whole history is written each time, so let moves that end together share a write.
_RETRY = Backoff(first=1, longest=60)


class HistoryWriter:
    def __init__(
        self,
        api: Api,
        installation: Installation,
        ledger: LeaderLedger,
        may_write: Callable[[], bool],
        runtime: Runtime,
    ) -> None:
        self._api, self._installation, self._ledger = api, installation, ledger
        self._may_write, self._runtime = may_write, runtime
        self._failures, self._not_before = 0, -math.inf
        self._wake = runtime.repeat("history", self._work)

    @property
    def idle(self) -> bool:
        """Nobody waits for a history that cannot be written."""
        return bool(self._failures) or not self._waiting()

    def review(self) -> None:
        if self._waiting():
            self._wake()

    def _waiting(self) -> tuple[FinishedMove, ...]:
        return self._ledger.current().finished if self._may_write() else ()

    def _work(self) -> float:
        if not (moves := self._waiting()):
            return math.inf
        if (wait := self._not_before - self._runtime.monotonic()) > 0:
            return wait
        pause = _PAUSE
        try:
            add_to_history(self._api, self._installation, moves)
            self._ledger.write(lambda ledger: ledger.without_finished(moves))
            self._failures = 0
        except (ClusterError, InputError) as error:
            self._failures += 1
            pause = _RETRY.after(self._failures)
            if self._failures == 1:
                log("history not written", level="warning", name=self._installation.history, error=str(error))
        self._not_before = self._runtime.monotonic() + pause
        return pause
