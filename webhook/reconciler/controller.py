"""Puts the reconciler's parts together, and takes one turn at a time as the leader or as a standby."""

import math
from collections.abc import Callable

from podspread.policies.config.schema import Mode
from podspread.policies.model import Pod
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.zones.shares import Shares
from podspread.webhook.cluster.events import EventWriter
from podspread.webhook.cluster.release.ledger_store import LedgerStore
from podspread.webhook.logs import log
from podspread.webhook.reconciler.cache import ClusterCache
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.reconciler.events import Reporter
from podspread.webhook.reconciler.leader import Leader, Writers
from podspread.webhook.reconciler.metrics import Metrics
from podspread.webhook.reconciler.moves.webhook_check import (
    AskEvictions,
    AskWebhook,
    WebhookCheck,
    ask_over_http,
    evictions_over_http,
)
from podspread.webhook.reconciler.pods.leftovers import overdue
from podspread.webhook.reconciler.pods.scheduling_gates import SteeringGates, gated_since
from podspread.webhook.reconciler.state import ContextSource, LeaderLedger

_STANDBY_REMEMBERS_FOR = 600


class Controller:
    """The caller feeds `cache` and `store` from watches, and calls `turn` after `wake`, or when it is due."""

    def __init__(
        self,
        env: Environment,
        *,
        snapshot: Snapshot,
        wake: Callable[[], None],
        ask_webhook: AskWebhook = ask_over_http,
        ask_evictions: AskEvictions = evictions_over_http,
    ) -> None:
        self._env = env
        self.metrics = Metrics()
        self.cache = ClusterCache(snapshot, env.config, env.runtime, changed=wake, pod_seen=self._pod_seen)
        self.store = LedgerStore(env.api, env.installation)
        self._contexts = ContextSource(env, self.cache, LeaderLedger(self.store, env.leading))
        events = None if env.dry_run else EventWriter(env.api, env.runtime)
        self._reporter = Reporter(self.cache, self.metrics, events)
        self.failed = self._reporter.failed  # Logs and counts an error.
        webhooks = WebhookCheck(env, ask_webhook, ask_evictions)
        self._writers = None if env.dry_run else Writers(env, self._contexts, self._reporter, webhooks, wake)
        steers = not env.dry_run and env.config.mode is not Mode.OBSERVE
        self._steering_gates = SteeringGates(env, self.store) if steers else None
        self._logged_problem = ""
        self.leader: Leader | None = None

    @property
    def due_at(self) -> float:
        return self.leader.due_at if self.leader else math.inf

    @property
    def idle(self) -> bool:
        """No move is open, and everything has been written."""
        return (
            (not self._writers or self._writers.idle) and not self.store.ledger.moves and self._reporter.idle
        )

    def turn(self, *, start_moves: bool = True) -> bool:
        """Returns whether it went well. Otherwise the error has been logged and counted."""
        try:
            if self._env.leading():
                self._lead(start_moves=start_moves)
            else:
                self._stand_by()
        except Exception as error:
            self._reporter.failed("turn failed", error)
            if self.leader:
                self.leader.queue.look_at_everything()  # The changes that this turn took are lost.
            return False
        return True

    def _lead(self, *, start_moves: bool) -> None:
        if self.store.outdated or not self.leader:
            self.store.load()
        problem = self.store.problem  # A write may have found it, since the last turn.
        if problem and problem != self._logged_problem:
            log("state unreadable", level="error", error=problem)
        self._logged_problem = problem
        self.leader = self.leader or Leader(self._env, self._contexts, self._reporter, self._writers)
        self._publish()
        self.leader.follow()
        if start_moves:
            self.leader.look()

    def _stand_by(self) -> None:
        self.leader = None
        with self.cache.locked():
            self.cache.take_changes()
            self.cache.forget_lost_pods(before=self._env.runtime.now() - _STANDBY_REMEMBERS_FOR)
        self._publish()

    def _publish(self) -> None:
        metrics, leader, ledger = self.metrics, self.leader, self.store.ledger
        with self._contexts.locked() as context:
            home = self.cache.snapshot.namespace(self._env.installation.namespace)
            metrics.overdue = overdue(self.cache.surged.values(), context) if leader else []
            metrics.gated_since = gated_since(self.cache.snapshot) if leader else {}
            metrics.zones = self.cache.zones.shares if leader else Shares()
        metrics.statuses = leader.queue.statuses if leader else {}
        metrics.leader.set(bool(leader and self._writers))
        metrics.open.set(len(ledger.moves) if leader else 0)
        metrics.halted.set(bool(leader and (self.store.problem or context.now < ledger.halted_until)))
        pause = home.paused if home else None
        metrics.paused.set(bool(pause))
        metrics.evacuation_paused.set(bool(pause and pause.stops_evacuation))

    def _pod_seen(self, pod: Pod) -> None:
        if self._steering_gates and pod.gates:
            self._steering_gates.consider(pod)
        if self._writers and self._env.leading():
            self._writers.annotator.mark(pod)
