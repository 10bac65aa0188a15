"""A reconciler process: starts the watches, competes for the Lease, and keeps the controller turning."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from podspread.policies.backoff import Backoff
from podspread.policies.config.schema import Config
from podspread.policies.errors import InputError
from podspread.policies.moves.record import MoveRecord
from podspread.policies.reasons import Reason
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.errors import ApiError, ClusterError
from podspread.webhook.cluster.pods.patching import get_pod
from podspread.webhook.cluster.pods.surged_pods import dry_run_put_back
from podspread.webhook.cluster.release.lease import LeaseHolder
from podspread.webhook.installation import Installation
from podspread.webhook.logs import log
from podspread.webhook.reconciler.controller import Controller
from podspread.webhook.reconciler.drills.driller import Driller
from podspread.webhook.reconciler.drills.report_writer import ReportWriter
from podspread.webhook.reconciler.drills.source import DrillSource
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.reconciler.moves.denials import MissingRight, why_refused
from podspread.webhook.runtime import Runtime

_SHORTEST_PAUSE = 0.05  # Lets a burst of changes become one turn.
_LONGEST_PAUSE = 0.5  # Moves expire, and replacements become available, by the clock alone.
_AFTER_FAILURE = Backoff(longest=5)
_STUCK_AFTER = 600
_LEASE_TIMEOUT = 20
_STATE_TIMEOUT = 2
_RIGHTS_CHANGE_WITHIN = 10  # Helm changes our Deployment first, and the admission policies after it.
_FINISH_WITHIN = 90  # The chart's grace period outlasts these two, so the Lease is still released.


class Reconciler:
    """A dry run holds no Lease and writes nothing. It logs what it would do, and serves the same metrics."""

    def __init__(self, api: Api, installation: Installation, config: Config, *, dry_run: bool) -> None:
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._lease = None if dry_run else LeaseHolder(api, installation, changed=self._woken.set)
        leading = self._lease.held if self._lease else lambda: True
        self._env = Environment(api, installation, config, Runtime(), leading, dry_run)
        self._controller = Controller(self._env, snapshot=Snapshot(), wake=self._woken.set)
        self.metrics = self._controller.metrics
        self._turned_at = time.monotonic()

    def ready(self) -> bool:
        return self._controller.cache.watches.synced

    def healthy(self) -> bool:
        return time.monotonic() < self._turned_at + _STUCK_AFTER

    def stop(self) -> None:
        self._stopping.set()
        self._woken.set()

    def run(self, *, once: bool = False) -> None:
        """`once` looks at every workload, and follows the moves that it then starts to their end.

        It runs no drill, whose result nobody could read.
        """
        cache, state = self._controller.cache, self._controller.store.watch(self._woken.set)
        state.start()
        state.synced.wait(_STATE_TIMEOUT)  # A gate that is lifted before its move is known has no nominee.
        drills = None if once else self._start_drills()
        cache.start(self._env.api, self._env.config)
        try:
            # The webhook takes a held Lease to mean that gates get lifted, so first be able to lift them.
            self._repeat(lambda: True, until=self.ready)
            if self._lease and not self._stopping.is_set():
                self._lease.start()
            if once:
                self._run_once()
            else:
                self._repeat(self._controller.turn, until=lambda: False)
                self._finish_surges()
        finally:
            state.stop()
            cache.watches.stop()
            if drills:
                drills.watches.stop()
            if self._lease:
                self._lease.stop()

    def _start_drills(self) -> DrillSource | None:
        env, controller = self._env, self._controller
        # Without drills too, to remove what earlier ones left.
        reports = ReportWriter(env, count_error=self.metrics.errors.inc)
        if not env.config.reconciler.drill.enabled:
            return None
        source = DrillSource(controller.cache, env.config)
        driller = Driller(env, source, drilled=reports.publish, failed=controller.failed)
        self.metrics.drill = driller.exported
        if self._lease:
            self._lease.drilled_at = lambda: last.at if (last := driller.exported()) else 0
        source.start(env.api)
        driller.start()
        return source

    def _finish_surges(self) -> None:
        """Leaves open surges to the next leader, unless that could not undo them.

        `helm rollback` runs no hook of the revision that it leaves, and may take away the right to put a pod
        back. A surge can then end only by evicting its old pod, once the replacement serves.
        """
        self._stopping.clear()  # A second signal stops it at once.
        self._follow_surges(seconds=_RIGHTS_CHANGE_WITHIN)
        if any(map(self._lacks_right_to_undo, self._open_surges())):
            log("finishing surges before stopping, as their pods may not be put back", level="warning")
            self._follow_surges(seconds=_FINISH_WITHIN)

    def _follow_surges(self, *, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._repeat(
            partial(self._controller.turn, start_moves=False),
            until=lambda: not self._open_surges() or time.monotonic() > deadline,
        )

    def _open_surges(self) -> list[MoveRecord]:
        return self._controller.store.ledger.surges() if self._lease and self._lease.held() else []

    def _lacks_right_to_undo(self, move: MoveRecord) -> bool:
        api = self._env.api.within(_STATE_TIMEOUT)
        with suppress(ClusterError, InputError):  # Then the next leader is no worse off.
            try:
                if old := get_pod(api, move.workload.namespace, move.pod, uid=move.uid):
                    dry_run_put_back(api, old)
            except ApiError as error:
                return isinstance(why_refused(error, move.pod, Reason.CANNOT_SURGE), MissingRight)
        return False

    def _run_once(self) -> None:
        controller, deadline = self._controller, time.monotonic() + _LEASE_TIMEOUT
        missed = False

        def look() -> bool:
            nonlocal missed
            went_well = controller.turn()
            missed |= bool(controller.leader) and not went_well
            return went_well

        self._repeat(look, until=lambda: bool(controller.leader) or time.monotonic() > deadline)
        if not controller.leader:
            where = self._env.installation
            raise ClusterError(
                f"the Lease {where.namespace}/{where.lease} is another reconciler's, or cannot be written. "
                "Stop that one, check --namespace and --name, or add --dry-run"
            )
        self._repeat(look, until=lambda: not (controller.leader and controller.leader.sweeping))
        missed |= not controller.leader
        self._repeat(
            partial(controller.turn, start_moves=False),
            until=lambda: controller.idle or not controller.leader,
        )
        if missed:
            raise ClusterError(
                "some workloads may not have been looked at, as an error occurred or the Lease was lost. "
                "The log has the cause"
            )

    def _repeat(self, turn: Callable[[], bool], *, until: Callable[[], bool]) -> None:
        failures = 0
        while not (self._stopping.is_set() or until()):
            self._woken.clear()
            self._turned_at = time.monotonic()
            failures = 0 if turn() else failures + 1
            self._stopping.wait(_AFTER_FAILURE.after(failures) if failures else _SHORTEST_PAUSE)
            self._woken.wait(min(self._controller.due_at - time.time(), _LONGEST_PAUSE))
