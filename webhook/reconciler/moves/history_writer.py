"""Copies finished moves from the ledger to the history, on a thread of its own.

The write that ends a move also lists it in the ledger as finished, and it leaves that list only once the
history has it. So a crash at any point neither loses a move nor doubles it.
"""

import math

from podspread.policies.backoff import Backoff
from podspread.policies.config.schema import Mode
from podspread.policies.errors import InputError
from podspread.policies.moves import history
from podspread.policies.moves.history import FinishedMove
from podspread.webhook.cluster.errors import ClusterError
from podspread.webhook.cluster.kinds import CONFIG_MAP
from podspread.webhook.cluster.objects import ConfigMap, read_as
from podspread.webhook.cluster.ownership import ours
from podspread.webhook.installation import HISTORY_KEY
from podspread.webhook.logs import log
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.reconciler.state import LeaderLedger

_PAUSE = 1.0  # The whole history is written each time, so let moves that end together share a write.
_RETRY = Backoff(first=1, longest=60)


class HistoryWriter:
    def __init__(self, env: Environment, ledger: LeaderLedger) -> None:
        self._env, self._ledger = env, ledger
        self._failures, self._not_before = 0, -math.inf
        self._wake = env.runtime.repeat("history", self._work)

    @property
    def idle(self) -> bool:
        """Nobody waits for a history that cannot be written."""
        return bool(self._failures) or not self._waiting()

    def review(self) -> None:
        if self._waiting():
            self._wake()

    def _waiting(self) -> tuple[FinishedMove, ...]:
        enforces = self._env.config.mode is Mode.ENFORCE  # The chart grants the history to no other mode.
        return self._ledger.current().finished if enforces and self._env.leading() else ()

    def _work(self) -> float:
        if not (moves := self._waiting()):
            return math.inf
        if (wait := self._not_before - self._env.runtime.monotonic()) > 0:
            return wait
        pause = _PAUSE
        try:
            self._add(moves)
            self._ledger.write(lambda ledger: ledger.without_finished(moves))
            self._failures = 0
        except (ClusterError, InputError) as error:
            self._failures += 1
            pause = _RETRY.after(self._failures)
            if self._failures == 1:
                name = self._env.installation.history
                log("history not written", level="warning", name=name, error=str(error))
        self._not_before = self._env.runtime.monotonic() + pause
        return pause

    def _add(self, moves: tuple[FinishedMove, ...]) -> None:
        """Safe to repeat. InputError if the history is unreadable; ApiError 409 if someone else wrote."""
        api, name, namespace = self._env.api, self._env.installation.history, self._env.installation.namespace
        found = read_as(ConfigMap, ours(CONFIG_MAP, api.ensure(CONFIG_MAP, name, namespace=namespace)))
        stored = history.loads(found.data.get(HISTORY_KEY, ""))
        if (merged := history.merged(stored, moves)) != stored:
            unchanged = {"resourceVersion": found.metadata.resource_version}
            patch = {"metadata": unchanged, "data": {HISTORY_KEY: history.dumps(merged)}}
            api.patch(CONFIG_MAP, name, patch, namespace=namespace)
