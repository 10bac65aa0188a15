"""Puts the reconciler's parts together, and takes one turn at a time as the leader or as a standby."""

import math
from collections.abc import Callable

from podspread.policies.config.schema import Config, Mode
from podspread.policies.model import Pod
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.events import EventWriter
from podspread.webhook.cluster.release.ledger_store import LedgerStore
from podspread.webhook.installation import Installation
from podspread.webhook.logs import log
from podspread.webhook.reconciler.cache import ClusterCache
from podspread.webhook.reconciler.events import Reporter
from podspread.webhook.reconciler.evictor import Evictor
from podspread.webhook.reconciler.leader import Leader, Writers
from podspread.webhook.reconciler.metrics import Metrics
from podspread.webhook.reconciler.moves.executor import Executor
from podspread.webhook.reconciler.moves.history_writer import HistoryWriter
from podspread.webhook.reconciler.moves.tracker import Tracker
from podspread.webhook.reconciler.moves.webhook_check import AskWebhook, WebhookCheck, ask_over_http
from podspread.webhook.reconciler.pods.annotations import Annotator
from podspread.webhook.reconciler.pods.leftovers import Leftovers, overdue
from podspread.webhook.reconciler.pods.scheduling_gates import AffinityGates, SteeringGates, gated_since
from podspread.webhook.reconciler.pods.stranded import StrandedPods
from podspread.webhook.reconciler.preflight import Preflight
from podspread.webhook.reconciler.state import ContextSource, LeaderLedger
from podspread.webhook.runtime import Runtime

_STANDBY_REMEMBERS_FOR = 600


class Controller:
    """The caller feeds `cache` and `store` from watches, and calls `turn` after `wake`, or when it is due."""

    def __init__(
        self,
        api: Api,
        installation: Installation,
        config: Config,
        *,
        snapshot: Snapshot,
        leading: Callable[[], bool] | None,
        wake: Callable[[], None],
        runtime: Runtime,
        ask_webhook: AskWebhook = ask_over_http,
    ) -> None:
        """`leading` says whether the Lease is ours right now. None makes a dry run, which writes nothing."""
        self._installation, self._home, self._runtime = installation, installation.namespace, runtime
        self._leading = leading or (lambda: True)
        self.metrics = Metrics()
        self.cache = ClusterCache(snapshot, runtime, changed=wake, pod_seen=self._pod_seen)
        self.store = LedgerStore(api, installation)
        ledger = LeaderLedger(self.store, self._leading)
        self._contexts = ContextSource(self.cache, ledger, config, self._home, runtime)
        self._reporter = Reporter(self.cache, self.metrics, EventWriter(api, runtime) if leading else None)
        webhooks = WebhookCheck(api, installation, ask_webhook, runtime)
        self._writers = self._make_writers(api, config, ledger, webhooks, wake) if leading else None
        steers = leading and config.mode is not Mode.OBSERVE
        self._steering_gates = SteeringGates(api, self.store, runtime) if steers else None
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
            if self._leading():
                self._lead(start_moves=start_moves)
            else:
                self._stand_by()
        except Exception as error:
            self._reporter.failed("turn failed", error)
            if self.leader:
                self.leader.queue.look_at_everything()  # The changes that this turn took are lost.
            return False
        return True

    def _make_writers(
        self, api: Api, config: Config, ledger: LeaderLedger, webhooks: WebhookCheck, wake: Callable[[], None]
    ) -> Writers:
        cache, contexts, reporter, runtime = self.cache, self._contexts, self._reporter, self._runtime
        preflight = Preflight(api, cache, contexts, runtime)
        evictor = Evictor(api, self._home, self._leading, runtime)
        executor = Executor(
            api=api, cache=cache, ledger=ledger, webhooks=webhooks, preflight=preflight, evictor=evictor
        )
        enforces = config.mode is Mode.ENFORCE  # The chart grants the history to no other mode.
        return Writers(
            ledger,
            Tracker(
                ledger=ledger,
                contexts=contexts,
                executor=executor,
                reporter=reporter,
                runtime=runtime,
                wake=wake,
            ),
            Annotator(api, config, self._leading, runtime),
            AffinityGates(api, self._leading, runtime),
            StrandedPods(
                ledger=ledger, preflight=preflight, evictor=evictor, reporter=reporter, runtime=runtime
            ),
            Leftovers(api, contexts, self._leading, runtime),
            HistoryWriter(api, self._installation, ledger, lambda: enforces and self._leading(), runtime),
        )

    def _lead(self, *, start_moves: bool) -> None:
        if self.store.outdated or not self.leader:
            self.store.load()
        problem = self.store.problem  # A write may have found it, since the last turn.
        if problem and problem != self._logged_problem:
            log("state unreadable", level="error", error=problem)
        self._logged_problem = problem
        self.leader = self.leader or Leader(
            cache=self.cache,
            store=self.store,
            contexts=self._contexts,
            reporter=self._reporter,
            writers=self._writers,
            runtime=self._runtime,
        )
        self._publish()
        self.leader.follow()
        if start_moves:
            self.leader.look()

    def _stand_by(self) -> None:
        self.leader = None
        with self.cache.locked():
            self.cache.take_changes()
            self.cache.forget_lost_pods(before=self._runtime.now() - _STANDBY_REMEMBERS_FOR)
        self._publish()

    def _publish(self) -> None:
        metrics, leader, ledger = self.metrics, self.leader, self.store.ledger
        with self._contexts.locked() as context:
            home = self.cache.snapshot.namespace(self._home)
            metrics.overdue = overdue(self.cache.surged.values(), context) if leader else []
            metrics.gated_since = gated_since(self.cache.snapshot) if leader else {}
        metrics.statuses = leader.queue.statuses if leader else {}
        metrics.leader.set(bool(leader and self._writers))
        metrics.open.set(len(ledger.moves) if leader else 0)
        metrics.halted.set(bool(leader and (self.store.problem or self._runtime.now() < ledger.halted_until)))
        metrics.paused.set(bool(home and home.paused))

    def _pod_seen(self, pod: Pod) -> None:
        if self._steering_gates and pod.gates:
            self._steering_gates.consider(pod)
        if self._writers and self._leading():
            self._writers.annotator.mark(pod)
