"""Runs the leader's drills on a thread of their own, so that one which fails or hangs stops nothing else."""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from podspread.policies.eviction.context import Context
from podspread.policies.findings import Findings, find_risks
from podspread.webhook.logs import log
from podspread.webhook.reconciler.drills.exported import Exported, exported
from podspread.webhook.reconciler.drills.source import DrillSource
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.reconciler.sweep import Sweep

_SHARE = 0.04  # Of a core. The rest of 0.05 is for the drills' watches and series.
_LOOK_EVERY = 1.0  # Nobody wakes the thread when the Lease changes hands, or a watch recovers.
_RETRY_AFTER = 30.0
_FORGET_EVERY = 600.0


class _LeaseLost(BaseException):
    """Not an Exception, which the simulation would take for a plugin's failure."""


@contextmanager
def one_full_collection() -> Iterator[None]:
    """Puts off full garbage collections until the end. Each walks the whole cache, and stops every thread.

    The one at the end is needed: a snapshot and its filters refer to each other.
    """
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, old * 100)  # Not off, as a drill may hang.
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)
        gc.collect()


class Driller:
    def __init__(
        self,
        env: Environment,
        source: DrillSource,
        *,
        drilled: Callable[[Findings], None],
        failed: Callable[[str, Exception], None],
    ) -> None:
        """`drilled` is called after each whole drill, and `failed` after any other."""
        self._env, self._source, self._drilled, self._failed = env, source, drilled, failed
        self._settings = env.config.reconciler.drill
        self._pace = Sweep(share=_SHARE, least_pause=0)
        self._last = Exported()
        self._due_at = self._forget_at = -math.inf
        self._told_of_wait = False
        self._warnings: tuple[str, ...] = ()

    def start(self) -> None:
        self._env.runtime.repeat("drills", self._work)

    def exported(self) -> Exported | None:
        """None unless this replica leads. That holds even while a drill hangs."""
        return self._last if self._env.leading() else None

    def _work(self) -> float:
        now = self._env.runtime.monotonic()
        try:
            self._forget_if_due(now)
            self._end_unless_leading()
            self._drill_if_due(now)
        except _LeaseLost:
            self._last, self._due_at = Exported(), -math.inf
        except Exception as error:
            self._due_at = min(self._due_at, now + _RETRY_AFTER)
            self._failed("drill failed", error)
        return _LOOK_EVERY

    def _forget_if_due(self, now: float) -> None:
        if now >= self._forget_at:
            self._forget_at = now + _FORGET_EVERY
            self._source.forget_old_programs()

    def _drill_if_due(self, now: float) -> None:
        self._pace.wanted = now >= self._due_at and self._has_whole_cluster()
        if not self._pace.begin(now):
            return
        runtime, self._due_at = self._env.runtime, now + self._settings.interval
        before = runtime.cpu_time()
        try:
            with one_full_collection():
                findings = self._drill()
        finally:
            self._pace.end(now, took := runtime.cpu_time() - before)
        self._last = exported(findings, at=runtime.now())
        seconds = round(runtime.monotonic() - now, 2)
        log("drilled", risks=len(findings.at_risk), seconds=seconds, cpuSeconds=round(took, 2))
        for each in findings.warnings:
            if each not in self._warnings:
                log("drill warns", level="warning", warning=each)
        self._warnings = findings.warnings
        self._drilled(findings)

    def _has_whole_cluster(self) -> bool:
        current = self._source.current
        if not (current or self._told_of_wait):
            log("drill waits until every kind is listed and watched")
        self._told_of_wait = not current
        return current

    def _drill(self) -> Findings:
        env = self._env
        snapshot, home = self._source.copy(), env.installation.namespace
        context = Context(snapshot=snapshot, config=env.config, now=env.runtime.now(), home=home)
        return find_risks(context, self._settings.lose, pause=self._pause)

    def _pause(self) -> None:
        self._source.give_way()
        self._end_unless_leading()

    def _end_unless_leading(self) -> None:
        if not self._env.leading():
            raise _LeaseLost
