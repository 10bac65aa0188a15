"""The leader's access to the ledger, and the `Context` that each of its decisions is made in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from podspread.policies.eviction.context import Context
from podspread.policies.eviction.outage import Outage, latest_outage
from podspread.policies.model import OwnerRef
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.record import MoveRecord
from podspread.policies.reasons import Block
from podspread.webhook.cluster.release.ledger_store import LedgerStore
from podspread.webhook.reconciler.cache import ClusterCache
from podspread.webhook.reconciler.environment import Environment


class LeaderLedger:
    """Writes only while this replica leads, and counts moves that have started but are not yet stored."""

    def __init__(self, store: LedgerStore, leading: Callable[[], bool]) -> None:
        self.store, self._leading = store, leading
        self.unrecorded: dict[str, MoveRecord] = {}

    def current(self) -> Ledger:
        unrecorded = self.unrecorded.copy()  # First, as a move leaves this only after it is stored.
        ledger = self.store.ledger
        for identifier in unrecorded.keys() - ledger.moves.keys():
            ledger = ledger.with_move(unrecorded[identifier])
        return ledger

    def is_stored(self, move: MoveRecord) -> bool:
        return move.id in self.store.ledger.moves

    def write(self, change: Callable[[Ledger], Ledger]) -> None:
        self.store.change(change, allowed=self._leading)


class ContextSource:
    def __init__(self, env: Environment, cache: ClusterCache, ledger: LeaderLedger) -> None:
        self._env, self.cache, self.ledger = env, cache, ledger
        self.surge_refused: dict[OwnerRef, Block] = {}
        self.drain_began: dict[str, float] = {}
        self.evicting: dict[tuple[str, str], float] = {}
        self._outage: Outage | None = None

    @contextmanager
    def locked(self) -> Iterator[Context]:
        """The context as of now. The cache stands still meanwhile, so do not wait for the network in it."""
        cache = self.cache
        with cache.locked():
            yield Context(
                snapshot=cache.snapshot,
                config=self._env.config,
                now=self._env.runtime.now(),
                ledger=self.ledger.current(),
                outage=self._latest_outage(),
                zones=cache.zones,
                node_losses=cache.node_losses,
                home=self._env.installation.namespace,
                lost_pod_at=cache.lost_pod_at,
                surge_refused=self.surge_refused,
                drain_began=self.drain_began,
                evicting=self.evicting,
            )

    def _latest_outage(self) -> Outage | None:
        cache = self.cache
        if cache.outage_may_differ:
            hold = self._env.config.reconciler.outage_hold
            self._outage = latest_outage(cache.snapshot.nodes, hold, cache.node_changed_at)
            cache.outage_may_differ = False
        return self._outage
