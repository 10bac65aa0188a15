"""Runs the state machine of every open move, whichever leader began it.

A move has a thread only while it has something to do, so one that waits for the network holds no other up.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from podspread.policies.backoff import Backoff
from podspread.policies.eviction.context import Context
from podspread.policies.model import OwnerRef
from podspread.policies.moves.back_off import with_step
from podspread.policies.moves.facts import Action, ActionResult, Fact, Result
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.record import MoveRecord, Phase
from podspread.policies.moves.state_machine import Step
from podspread.policies.planner.methods.next_step import method_of, next_step
from podspread.policies.reasons import Block, degraded, failed_with, not_settled
from podspread.webhook.cluster.errors import ClusterError
from podspread.webhook.logs import log
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.reconciler.events import Reporter
from podspread.webhook.reconciler.moves.executor import Executor
from podspread.webhook.reconciler.moves.refusals import Refusals
from podspread.webhook.reconciler.state import ContextSource

_RETRY = Backoff(first=0.25, longest=5)
_NO_RESULT = ActionResult()


class _Repeat(NamedTuple):
    """A step that a move took last, and when it may take the same one again. Any other may come at once."""

    kind: Action | Phase | Result
    times: int
    not_before: float


class Tracker:
    def __init__(
        self,
        env: Environment,
        contexts: ContextSource,
        executor: Executor,
        reporter: Reporter,
        wake: Callable[[], None],
    ) -> None:
        self._ledger, self._contexts, self._executor = contexts.ledger, contexts, executor
        self._reporter, self._runtime, self._wake = reporter, env.runtime, wake
        self.refusals = Refusals(contexts.surge_refused)
        self._lock = threading.Lock()
        self._running: set[str] = set()
        self._repeats: dict[str, _Repeat] = {}
        self._finished: set[OwnerRef] = set()

    @property
    def idle(self) -> bool:
        return not self._running

    def take_finished(self) -> set[OwnerRef]:
        """The top owners whose moves' threads have ended since the last call."""
        with self._lock:
            finished, self._finished = self._finished, set()
            return finished

    def start(self, move: MoveRecord) -> None:
        self._ledger.unrecorded[move.id] = move
        self._spawn(move, self._begin)

    def follow(self) -> None:
        """Gives a thread to each open move that has a step to take."""
        with self._lock:
            busy = set(self._running)
        # In this order: a move that had no thread above has written all that it will.
        with self._contexts.locked() as context:
            moves = context.ledger.moves
            steps = [(it, next_step(it, _NO_RESULT, context)) for it in moves.values() if it.id not in busy]
        self._repeats = {key: each for key, each in self._repeats.items() if key in moves}
        for move, step in steps:
            if step and self._is_due(step, context.now):
                self._spawn(move, self._resume)

    def _is_due(self, step: Step, now: float) -> bool:
        """Notes that it is taken, if so."""
        before = self._repeats.get(step.record.id)
        kind = step.action or (step.ending.result if step.ending else step.record.phase)
        again = before and before.kind == kind
        if before and again and now < before.not_before:
            return False
        times = before.times + 1 if before and again else 1
        self._repeats[step.record.id] = _Repeat(kind, times, now + _RETRY.after(times))
        return True

    def _spawn(self, move: MoveRecord, job: Callable[[MoveRecord], None]) -> None:
        def run() -> None:
            try:
                job(move)
            finally:
                self._ledger.unrecorded.pop(move.id, None)
                with self._lock:
                    self._running.remove(move.id)
                    self._finished.add(move.workload)
                self._wake()

        with self._lock:
            self._running.add(move.id)
        self._runtime.spawn(f"move {move.id}", run)

    def _begin(self, move: MoveRecord) -> None:
        self.refusals.note(move.workload, self._guarded(self._record_and_run, move), self._runtime.now())

    def _resume(self, move: MoveRecord) -> None:
        if block := self._guarded(partial(self._run, last=_NO_RESULT), move):
            log("move not followed", level="warning", move=move.id, error=block.message)

    def _guarded(self, job: Callable[[MoveRecord], Block | None], move: MoveRecord) -> Block | None:
        """After an error the record stays as it is, and `follow` finds out how the last action went."""
        try:
            return job(move)
        except ClusterError as error:
            return degraded(str(error))
        except Exception as error:
            self._reporter.failed("move crashed", error, move=move.id)
            return failed_with(error, "the move", self._runtime.now())

    def _record_and_run(self, move: MoveRecord) -> Block | None:
        # While the webhook is starting or a refusal lasts, finding that out should cost no write.
        if block := self._executor.perform(method_of(move).dry_run, move).block:
            return block
        self._ledger.write(lambda ledger: _with_new_move(ledger, move))
        del self._ledger.unrecorded[move.id]
        if not self._ledger.is_stored(move):
            return not_settled("another move is under way")
        return self._run(move, ActionResult(Fact.JUST_RECORDED))

    def _run(self, move: MoveRecord, last: ActionResult) -> Block | None:
        """Takes steps until the move ends or must wait. Returns why its last action did not work."""
        while True:
            with self._contexts.locked() as context:
                step = next_step(move, last, context)
            if step is None:
                return last.block
            if step.action:
                last = self._executor.perform(step.action, move)
                if step.action is Action.EVICT_SURGED and last.fact is Fact.EVICTED:
                    self._reporter.surged_pod_evicted(move)
                continue
            self._store(move, step, context)
            if self._ledger.current().moves.get(move.id) != step.record or step.ending:
                return last.block
            move, last = step.record, _NO_RESULT

    def _store(self, move: MoveRecord, step: Step, context: Context) -> None:
        self._ledger.write(lambda ledger: with_step(ledger, move, step, context.config, context.now))
        if step.ending and self._ledger.is_stored(move):  # Another leader has taken it further meanwhile.
            return
        if step.record.replacement != move.replacement:
            self._reporter.replacement_seen(step.record)
        if step.ending:
            self._reporter.ended(move, step.ending)
        elif move.phase is Phase.RECORDED:
            self._reporter.began(move)
        elif step.record.request != move.request:
            self._reporter.waiting(step.record)


def _with_new_move(ledger: Ledger, move: MoveRecord) -> Ledger:
    return ledger if ledger.move_of(move.workload) else ledger.with_move(move)
